// Payments feeds each payment event to independent subscribers. Their
// subscriptions are durable, so one that is down misses nothing and delays nobody.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

type payment struct {
	Order string
	Cents int
}

var payments = client.Topic("payments")

type service struct{ name, selector string }

var services = []service{
	{name: "shipping"},
	{name: "loyalty"},
	{name: "fraud", selector: "cents >= 100000"},
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	broker, err := spillway.Start(spillway.Config{InMemory: true}) // DataDir would keep it all across restarts
	if err != nil {
		return err
	}
	defer broker.Close()
	conn, err := broker.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	// The first visit creates each subscription. From then on it collects events.
	if err := visitAll(ctx, conn); err != nil {
		return err
	}
	if err := publish(ctx, conn, payment{"A-1", 1999}, payment{"A-2", 250000}); err != nil {
		return err
	}
	return visitAll(ctx, conn)
}

func publish(ctx context.Context, conn *client.Connection, events ...payment) error {
	producer, err := conn.Session().Producer(ctx, payments)
	if err != nil {
		return err
	}
	defer producer.Close()
	for _, event := range events {
		m, err := client.Object(event)
		if err != nil {
			return err
		}
		m.Properties.Set("cents", event.Cents) // selectors see properties, not the body
		if err := producer.Send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func visitAll(ctx context.Context, conn *client.Connection) error {
	for _, s := range services {
		if err := s.catchUp(ctx, conn); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// catchUp handles what the service has missed, and goes offline again.
func (s service) catchUp(ctx context.Context, conn *client.Connection) error {
	session := conn.Session(client.ClientAck())
	defer session.Close()
	consumer, err := session.Consumer(ctx, payments, client.SharedDurable(s.name), client.Selector(s.selector))
	if err != nil {
		return err
	}
	for {
		m, err := consumer.ReceiveNoWait(ctx)
		if err != nil {
			return err
		}
		if m == nil {
			return session.Acknowledge(ctx)
		}
		var event payment
		if err := m.Object(&event); err != nil {
			return err
		}
		fmt.Printf("%s: order %s paid %d cents\n", s.name, event.Order, event.Cents)
	}
}
