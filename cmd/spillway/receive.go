package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// ackEvery bounds the bytes that are printed and not yet acknowledged.
const ackEvery = 1 << 20

type receiveCmd struct {
	Broker      brokerFlag         `embed:""`
	Destination client.Destination `arg:"" name:"dest" help:"queue://NAME, topic://NAME, or a queue's bare name."`
	Count       *count             `placeholder:"N" help:"Stop after this many messages."`
	Timeout     time.Duration      `placeholder:"2s" help:"Stop, with status 0, when no message comes for this long (default: never)."`
}

func (*receiveCmd) Help() string {
	return `A message is acknowledged only after it has been printed. Whatever a pipe has taken counts as printed, so use --count and not head. On a terminal, control characters are shown as escapes.

Examples:

	spillway receive orders --count 1
	spillway receive orders --timeout 2s > orders.txt
	spillway receive topic://prices.eur`
}

func (c *receiveCmd) Validate() error {
	if c.Timeout < 0 {
		return errors.New("--timeout cannot be negative")
	}
	return nil
}

func (c *receiveCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		session := conn.Session(client.ClientAck())
		consumer, err := session.Consumer(ctx, c.Destination, client.Borrow())
		if err != nil {
			return err
		}
		p := printer{out: bufio.NewWriterSize(std.out, 64<<10), escape: isTerminal(std.out), session: session}
		for n := count(0); c.Count == nil || n < *c.Count; n++ {
			if consumer.Buffered() == 0 || p.unacked >= ackEvery {
				if err := p.commit(ctx); err != nil {
					return err
				}
			}
			m, err := c.next(ctx, consumer)
			if ctx.Err() != nil && m == nil || errors.Is(err, context.DeadlineExceeded) {
				break
			} else if err != nil {
				_ = p.commit(ctx)
				return err
			}
			p.print(m.Body)
		}
		return p.commit(ctx)
	})
}

func (c *receiveCmd) next(ctx context.Context, consumer *client.Consumer) (*client.Message, error) {
	if c.Timeout > 0 && consumer.Buffered() == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	return consumer.Receive(ctx)
}

type printer struct {
	out     *bufio.Writer
	escape  bool
	session *client.Session
	unacked int
}

// print leaves any error for commit, whose Flush repeats it.
func (p *printer) print(body []byte) {
	if p.escape {
		body = []byte(printable(string(body)))
	}
	_, _ = p.out.Write(body)
	_ = p.out.WriteByte('\n')
	p.unacked += len(body) + 1
}

// commit acknowledges what has been printed, even after an interrupt.
func (p *printer) commit(ctx context.Context) error {
	if p.unacked == 0 {
		return nil
	}
	if err := p.out.Flush(); err != nil {
		return fmt.Errorf("cannot print: %w", err)
	}
	p.unacked = 0
	return p.session.Acknowledge(context.WithoutCancel(ctx))
}
