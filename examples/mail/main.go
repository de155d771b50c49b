// Mail sends mail in the background. The broker retries a failure with
// back-off, and moves what keeps failing to a dead-letter queue.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

var outbox, undeliverable = client.Queue("mail"), client.Queue("mail.dead")

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	broker, err := spillway.Start(spillway.Config{
		InMemory: true, // DataDir would keep the mail, and its count of attempts, across restarts
		Policies: []spillway.Policy{{
			Destination:     outbox,
			MaxDeliveries:   4,
			RedeliveryDelay: 100 * time.Millisecond,
			DeadLetterQueue: undeliverable.Name,
		}},
	})
	if err != nil {
		return err
	}
	defer broker.Close()
	conn, err := broker.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	session := conn.Session()

	// A request handler only queues the mail, and so never waits for the mail server.
	producer, err := session.Producer(ctx, outbox)
	if err != nil {
		return err
	}
	for _, to := range []string{"gone@example.com", "busy@example.com", "ok@example.com"} {
		if err := producer.Send(ctx, client.Text(to)); err != nil {
			return err
		}
	}

	worker, err := session.Consumer(ctx, outbox)
	if err != nil {
		return err
	}
	go func() {
		if err := worker.Listen(ctx, deliver); err != nil {
			log.Print(err)
		}
	}()
	return reportDeadLetter(ctx, session)
}

// deliver stands in for a mail server. Its error asks the broker for a retry.
func deliver(m *client.Message) error {
	to, attempt := string(m.Body), m.Redeliveries+1
	switch {
	case to == "gone@example.com":
		return errors.New("550 no such mailbox")
	case to == "busy@example.com" && attempt < 3:
		return errors.New("451 try again later")
	}
	fmt.Printf("sent to %s on attempt %d\n", to, attempt)
	return nil
}

func reportDeadLetter(ctx context.Context, session *client.Session) error {
	consumer, err := session.Consumer(ctx, undeliverable)
	if err != nil {
		return err
	}
	m, err := consumer.Receive(ctx)
	if err != nil {
		return err
	}
	origin, _ := m.Properties.Text(codec.PropertyOriginalDestination)
	cause, _ := m.Properties.Text(codec.PropertyFailureCause)
	fmt.Printf("gave up on %s from %s: %s\n", m.Body, origin, cause)
	return nil
}
