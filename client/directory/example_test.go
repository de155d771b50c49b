package directory_test

import (
	"context"
	"fmt"
	"os"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/directory"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	// A deployment provides the broker and the file.
	broker, err := spillway.Start(spillway.Config{InMemory: true, Listen: []string{"127.0.0.1:0"}})
	check(err)
	defer broker.Close()
	file, err := os.CreateTemp("", "client-*.yaml")
	check(err)
	defer os.Remove(file.Name())
	fmt.Fprintf(file, `
connection_factories:
  shop:
    url: %s
destinations:
  orders: queue://orders.eu
`, broker.URLs()[0])
	check(file.Close())

	// The program knows only the names.
	ctx := context.Background()
	names, err := directory.Load(file.Name())
	check(err)
	conn, err := names.Dial(ctx, "shop")
	check(err)
	defer conn.Close()
	orders, err := names.Destination("orders")
	check(err)
	producer, err := conn.Session().Producer(ctx, orders)
	check(err)
	check(producer.Send(ctx, client.Text("one umbrella")))
	fmt.Println("sent to", orders)
	// Output: sent to queue://orders.eu
}
