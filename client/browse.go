package client

import (
	"context"
	"iter"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// Browse yields the messages that wait in a queue, and leaves them there. Of
// the options, [Selector], [Prefetch] and [Borrow] apply. An error, such as a
// lost connection, is the last thing that it yields.
func (c *Connection) Browse(ctx context.Context, queue Destination, options ...ConsumerOption) iter.Seq2[*Message, error] {
	options = append(slices.Clip(options), func(c *Consumer) { c.opening.Browse = true })
	return func(yield func(*Message, error) bool) {
		browser, err := c.internalSession().Consumer(ctx, queue, options...)
		if err != nil {
			yield(nil, err)
			return
		}
		defer browser.Close()
		for {
			m, err := browser.Receive(ctx)
			if err != nil && codec.AsError(err).Code == codec.CodeEnd || !yield(m, err) || err != nil {
				return
			}
		}
	}
}
