package main

func Example() {
	main()
	// Output:
	// sent to ok@example.com on attempt 1
	// sent to busy@example.com on attempt 3
	// gave up on gone@example.com from queue://mail: it failed 4 times, the last because 550 no such mailbox
}
