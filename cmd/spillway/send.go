package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/jsonline"
)

type sendCmd struct {
	Broker      brokerFlag     `embed:""`
	Destination oneDestination `arg:"" name:"dest" help:"${dest}"`
	Bodies      []string       `arg:"" name:"body" optional:"" sep:"none" help:"One message each. With none, one message per line of standard input."`
	JSON        bool           `name:"json" help:"Each line or argument is a whole message in JSON, as receive --json prints it. Flags give what it leaves out."`
	Headers     headerFlags    `embed:""`
}

func (*sendCmd) Help() string {
	return `A line loses its LF or CRLF, and an empty line is an empty message. After a failure, the count of confirmed messages says where to resume, unless a full queue has refused some: it may have taken later ones. Put -- before the bodies if one starts with a dash.

Examples:

	spillway send orders '{"sku": 7}'
	seq 100000 | spillway send orders
	spillway send topic://prices.eur --persistent=false 1.09
	spillway send orders --priority 9 --ttl 1m -p region=eu -p total:int64=250 hello
	spillway browse orders --json | spillway send orders.copy --json`
}

var errSharedDedupKey = errors.New("--dedup-key is for one message, since the broker would drop the rest; give each its own dedup_key with --json")

func (c *sendCmd) Validate() error {
	if c.Headers.DedupKey != "" && len(c.Bodies) > 1 {
		return errSharedDedupKey
	}
	_, err := c.Headers.template()
	return err
}

func (c *sendCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		var confirmed atomic.Uint64
		producer, err := conn.Session().Producer(ctx, client.Destination(c.Destination), client.OnConfirm(confirmed.Store))
		if err != nil {
			return err
		}
		// A read of standard input cannot be interrupted, so it is left behind.
		sent := make(chan error, 1)
		go func() {
			sent <- c.eachMessage(std.in, conn.MaxBodySize(), func(m *client.Message) error { return producer.SendAsync(ctx, m) })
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
			// Flush has no time limit, and reports a refusal only once. After an
			// interrupt, Close has the verdict.
			if err = producer.Flush(ctx); errors.Is(err, context.Canceled) {
				err = nil
			}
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

// eachMessage reuses the message that it passes to send.
func (c *sendCmd) eachMessage(in io.Reader, maxBodySize int, send func(*client.Message) error) error {
	template, err := c.Headers.template()
	if err != nil {
		return err
	}
	var m client.Message
	var json jsonline.Decoder
	maxSize, first := maxBodySize, true
	if c.JSON {
		maxSize = jsonline.MaxSize(maxBodySize)
	}
	return c.eachInput(in, maxSize, func(input []byte) error {
		m = template
		c.Headers.setTimes(&m)
		switch {
		case !c.JSON:
			if m.Body = input; utf8.Valid(input) {
				m.Kind = client.TextBody
			}
		case len(bytes.TrimSpace(input)) == 0:
			return nil
		default:
			if err := json.Decode(input, &m); err != nil {
				return err
			}
		}
		if !first && template.DedupKey != "" {
			return errSharedDedupKey
		}
		first = false
		return send(&m)
	})
}

// eachInput stops at the first error, and says how far it got.
func (c *sendCmd) eachInput(in io.Reader, maxSize int, send func([]byte) error) error {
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
