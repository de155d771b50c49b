package main

func Example() {
	main()
	// Output:
	// shipping: order A-1 paid 1999 cents
	// shipping: order A-2 paid 250000 cents
	// loyalty: order A-1 paid 1999 cents
	// loyalty: order A-2 paid 250000 cents
	// fraud: order A-2 paid 250000 cents
}
