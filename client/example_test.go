package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// serve stands in for "spillway serve".
func serve() (url string, stop func()) {
	broker := must(spillway.Start(spillway.Config{InMemory: true, Listen: []string{"127.0.0.1:0"}}))
	return broker.URLs()[0], func() { check(broker.Close()) }
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	url, stop := serve()
	defer stop()
	ctx := context.Background()

	conn := must(client.Dial(ctx, url))
	defer conn.Close()
	session := conn.Session()

	producer := must(session.Producer(ctx, client.Queue("orders")))
	check(producer.Send(ctx, &client.Message{Body: []byte("two tickets"), Properties: map[string]any{"row": 7}}))

	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	m := must(consumer.Receive(ctx))
	fmt.Printf("%s in row %d\n", m.Body, m.Properties["row"])
	// Output: two tickets in row 7
}

func ExampleProducer_SendAsync() {
	url, stop := serve()
	defer stop()
	ctx := context.Background()
	conn := must(client.Dial(ctx, url))
	defer conn.Close()

	producer := must(conn.Session().Producer(ctx, client.Queue("orders")))
	for n := range 10_000 {
		check(producer.SendAsync(ctx, &client.Message{Body: fmt.Append(nil, "order ", n)}))
	}
	check(producer.Flush(ctx)) // nil means that the broker has them all

	fmt.Println(must(conn.Destinations(ctx))[0].Backlog)
	// Output: 10000
}

func ExampleConsumer_Listen() {
	url, stop := serve()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	conn := must(client.Dial(ctx, url))
	defer conn.Close()
	session := conn.Session()
	check(must(session.Producer(ctx, client.Queue("orders"))).Send(ctx, &client.Message{Body: []byte("order")}))

	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	handle := func(m *client.Message) error {
		if m.Redeliveries == 0 {
			return errors.New("the database is down")
		}
		fmt.Printf("stored the %s\n", m.Body)
		cancel()
		return nil
	}
	fmt.Println(consumer.Listen(ctx, handle))
	fmt.Println(consumer.Listen(ctx, handle)) // the failed message comes first
	// Output:
	// the database is down
	// stored the order
	// context canceled
}

func ExampleClientAck() {
	url, stop := serve()
	defer stop()
	ctx := context.Background()
	conn := must(client.Dial(ctx, url))
	defer conn.Close()
	session := conn.Session(client.ClientAck())
	check(must(session.Producer(ctx, client.Queue("orders"))).Send(ctx, &client.Message{Body: []byte("order")}))

	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	must(consumer.Receive(ctx))
	fmt.Println("backlog:", must(conn.Destinations(ctx))[0].Backlog)
	check(session.Acknowledge(ctx))
	fmt.Println("backlog:", must(conn.Destinations(ctx))[0].Backlog)
	// Output:
	// backlog: 1
	// backlog: 0
}
