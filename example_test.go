package spillway_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func Example() {
	ctx := context.Background()

	broker := must(spillway.Start(spillway.Config{InMemory: true})) // or DataDir, to keep messages
	defer broker.Close()
	conn := must(broker.Connect(ctx))
	defer conn.Close()
	session := conn.Session()

	producer := must(session.Producer(ctx, client.Queue("orders")))
	if err := producer.Send(ctx, &client.Message{Body: []byte("hello")}); err != nil {
		log.Panic(err)
	}
	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	fmt.Printf("%s\n", must(consumer.Receive(ctx)).Body)
	// Output: hello
}

// An embedded broker can serve other programs too.
func ExampleBroker_URLs() {
	broker := must(spillway.Start(spillway.Config{InMemory: true, Listen: []string{"127.0.0.1:0"}}))
	defer broker.Close()

	conn := must(client.Dial(context.Background(), broker.URLs()[0]))
	defer conn.Close()
	fmt.Println(conn.MaxBodySize()>>20, "MiB")
	// Output: 64 MiB
}
