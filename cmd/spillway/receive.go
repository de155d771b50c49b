package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway-mq/spillway/client"
)

type receiveCmd struct {
	Broker      brokerFlag     `embed:""`
	Destination anyDestination `arg:"" name:"dest" help:"${dest} Between dots, * is any one part and > the rest."`
	readFlags
	Timeout  time.Duration `placeholder:"2s" help:"Stop, with status 0, when no message comes for this long (default: never)."`
	Durable  string        `placeholder:"NAME" help:"Use a subscription to a topic that keeps messages while nobody receives."`
	Shared   string        `placeholder:"NAME" help:"Share a subscription's messages with its other consumers. For a durable one, give both flags the same name."`
	ClientID string        `name:"client-id" placeholder:"ID" help:"Part of a subscription's name. Only one connection may have it at a time."`
}

func (*receiveCmd) Help() string {
	return `A message is acknowledged only after it has been printed. Whatever a pipe has taken counts as printed, so use --count and not head. On a terminal, control characters are shown as escapes.

Examples:

	spillway receive orders --count 1
	spillway receive orders --timeout 2s > orders.txt
	spillway receive orders --json --selector "region = 'eu'"
	spillway receive 'topic://prices.>' --durable audit`
}

func (c *receiveCmd) Validate() error {
	switch {
	case c.Timeout < 0:
		return errors.New("--timeout cannot be negative")
	case c.Durable+c.Shared != "" && !c.Destination.Kind.IsTopic():
		return fmt.Errorf("--durable and --shared need a topic, such as topic://%s", c.Destination.Name)
	case c.Durable != "" && c.Shared != "" && c.Durable != c.Shared:
		return errors.New("--durable and --shared must name the same subscription")
	}
	return nil
}

func (c *receiveCmd) options() []client.ConsumerOption {
	options := []client.ConsumerOption{client.Borrow(), client.Selector(c.Selector)}
	switch {
	case c.Durable != "" && c.Shared != "":
		return append(options, client.SharedDurable(c.Durable))
	case c.Durable != "":
		return append(options, client.Durable(c.Durable))
	case c.Shared != "":
		return append(options, client.Shared(c.Shared))
	}
	return options
}

func (c *receiveCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		session := conn.Session(client.ClientAck())
		consumer, err := session.Consumer(ctx, client.Destination(c.Destination), c.options()...)
		if err != nil {
			return err
		}
		p := newPrinter(std.out, c.JSON)
		for n := count(0); c.wants(n); n++ {
			if consumer.Buffered() == 0 || p.unflushed >= flushEvery {
				if err := acknowledgePrinted(ctx, p, session); err != nil {
					return err
				}
			}
			m, err := c.next(ctx, consumer)
			if ctx.Err() != nil && m == nil || errors.Is(err, context.DeadlineExceeded) {
				break
			} else if err != nil {
				_ = acknowledgePrinted(ctx, p, session)
				return err
			}
			p.print(m)
		}
		return acknowledgePrinted(ctx, p, session)
	}, client.ClientID(c.ClientID))
}

func (c *receiveCmd) next(ctx context.Context, consumer *client.Consumer) (*client.Message, error) {
	if c.Timeout > 0 && consumer.Buffered() == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	return consumer.Receive(ctx)
}

// acknowledgePrinted does so even after an interrupt.
func acknowledgePrinted(ctx context.Context, p *printer, session *client.Session) error {
	if p.unflushed == 0 {
		return nil
	}
	if err := p.flush(); err != nil {
		return err
	}
	return session.Acknowledge(context.WithoutCancel(ctx))
}
