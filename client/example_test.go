package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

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
	check(producer.Send(ctx, &client.Message{Body: []byte("two tickets"), Properties: client.PropertiesOf(map[string]any{"row": 7})}))

	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	m := must(consumer.Receive(ctx))
	row, _ := m.Properties.Int("row")
	fmt.Printf("%s in row %d\n", m.Body, row)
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
			fmt.Println("the database is down")
			return errors.New("no database") // the message comes again
		}
		fmt.Printf("stored the %s\n", m.Body)
		cancel()
		return nil
	}
	fmt.Println(consumer.Listen(ctx, handle))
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

// connect returns a connection to a broker of its own.
func connect(options ...client.ConnectionOption) (conn *client.Connection, stop func()) {
	url, stopBroker := serve()
	conn = must(client.Dial(context.Background(), url, options...))
	return conn, func() { check(conn.Close()); stopBroker() }
}

func ExampleTransacted() {
	conn, stop := connect()
	defer stop()
	ctx := context.Background()
	check(must(conn.Session().Producer(ctx, client.Queue("orders"))).Send(ctx, client.Text("two tickets")))

	session := conn.Session(client.Transacted())
	orders, invoices := must(session.Consumer(ctx, client.Queue("orders"))), must(session.Producer(ctx, client.Queue("invoices")))
	for {
		order := must(orders.Receive(ctx))
		check(invoices.Send(ctx, client.Text("invoice for "+must(order.Text()))))
		// The order goes and its invoice appears together, or the order comes again.
		if err := session.Commit(ctx); !errors.Is(err, client.ErrRolledBack) {
			check(err)
			break
		}
	}

	for m, err := range conn.Browse(ctx, client.Queue("invoices")) {
		check(err)
		fmt.Println(must(m.Text()))
	}
	// Output: invoice for two tickets
}

func ExampleDurable() {
	conn, stop := connect(client.ClientID("audit"))
	defer stop()
	ctx, session := context.Background(), conn.Session()
	subscribe := func() *client.Consumer {
		return must(session.Consumer(ctx, client.Topic("payments.>"), client.Durable("large"), client.Selector("amount >= 1000")))
	}
	check(subscribe().Close()) // the subscription stays

	producer := must(session.Producer(ctx, client.Topic("payments.eur")))
	for _, amount := range []int{20, 5000} {
		m := client.Text(fmt.Sprint("paid ", amount))
		m.Properties.Set("amount", amount)
		check(producer.Send(ctx, m))
	}

	m := must(subscribe().Receive(ctx))
	fmt.Println(must(m.Text()), "on", m.Destination)
	// Output: paid 5000 on topic://payments.eur
}

func ExampleConnection_Request() {
	conn, stop := connect()
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	server := must(conn.Session().Consumer(ctx, client.Queue("stock")))
	go func() {
		_ = server.Listen(ctx, func(request *client.Message) error {
			return conn.Reply(ctx, request, client.Text(string(request.Body)+": 12 left"))
		})
	}()

	reply := must(conn.Request(ctx, client.Queue("stock"), client.Text("tickets")))
	fmt.Println(must(reply.Text()))
	// Output: tickets: 12 left
}

func ExampleConsumer_DeadLetter() {
	conn, stop := connect()
	defer stop()
	ctx, session := context.Background(), conn.Session(client.IndividualAck())
	check(must(session.Producer(ctx, client.Queue("orders"))).Send(ctx, client.Text("-1 tickets")))

	consumer := must(session.Consumer(ctx, client.Queue("orders")))
	check(consumer.DeadLetter(ctx, must(consumer.Receive(ctx)), "not a quantity"))

	dead := must(must(session.Consumer(ctx, client.Queue("DLQ"))).Receive(ctx))
	origin, _ := dead.Properties.Text(client.PropertyOriginalDestination)
	fmt.Println(must(dead.Text()), "from", origin)
	// Output: -1 tickets from queue://orders
}

func ExampleObject() {
	type order struct {
		Guest string
		Seats []int
	}
	m := must(client.Object(order{"Zoë", []int{7, 8}}))

	var got order
	check(m.Object(&got))
	fmt.Println(got)
	// Output: {Zoë [7 8]}
}
