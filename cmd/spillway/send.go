package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/client"
)

type sendCmd struct {
	Broker      brokerFlag         `embed:""`
	Destination client.Destination `arg:"" name:"dest" help:"queue://NAME, topic://NAME, or a queue's bare name."`
	Bodies      []string           `arg:"" name:"body" optional:"" sep:"none" help:"One message each. With none, one message per line of standard input."`
	Persistent  bool               `default:"true" help:"Keep the messages across a restart of the broker (default: true)."`
}

func (*sendCmd) Help() string {
	return `A line loses its LF or CRLF, and an empty line is an empty message. After a failure, the count of confirmed messages says where to resume. Put -- before the bodies if one starts with a dash.

Examples:

	spillway send orders '{"sku": 7}'
	seq 100000 | spillway send orders
	spillway send topic://prices.eur --persistent=false 1.09`
}

func (c *sendCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		var confirmed atomic.Uint64
		producer, err := conn.Session().Producer(ctx, c.Destination, client.OnConfirm(confirmed.Store))
		if err != nil {
			return err
		}
		// A read of standard input cannot be interrupted, so it is left behind.
		sent := make(chan error, 1)
		go func() {
			sent <- c.eachBody(std.in, conn.MaxBodySize(), func(body []byte) error {
				m := client.Message{Body: body, NonPersistent: !c.Persistent}
				if utf8.Valid(body) {
					m.Kind = client.TextBody
				}
				return producer.SendAsync(ctx, &m)
			})
		}()
		select {
		case err = <-sent:
		case <-conn.Done():
			err = conn.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted before the end of the input")
		}
		if err == nil {
			_ = producer.Flush(ctx) // it has no time limit; Close has the verdict
		}
		if closeErr := producer.Close(); closeErr != nil {
			err = closeErr // it says how many messages are in doubt
		}
		if err != nil {
			return fmt.Errorf("%w (messages confirmed: %d)", err, confirmed.Load())
		}
		return nil
	})
}

// eachBody stops at the first error, and says how far it got.
func (c *sendCmd) eachBody(in io.Reader, maxSize int, send func([]byte) error) error {
	for i, body := range c.Bodies {
		if err := send([]byte(body)); err != nil {
			return fmt.Errorf("stopped at message %d: %w", i+1, err)
		}
	}
	if len(c.Bodies) > 0 {
		return nil
	}
	lines := newLineReader(in, maxSize)
	for number := 1; ; number++ {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = send(line)
		}
		if err != nil {
			return fmt.Errorf("stopped at line %d: %w", number, err)
		}
	}
}
