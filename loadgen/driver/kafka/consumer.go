package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const commitInterval = 100 * time.Millisecond // the client's shortest, which keeps the lag current

type consumer struct {
	*broker
	client  *kgo.Client
	pending [][]*kgo.Record // fetched and not yet handled, by partition
	left    int             // how many those are
	markDue atomic.Bool     // a slow consumer acknowledges part of a fetch
}

func (c *consumer) Buffered() int { return c.left }

func (c *consumer) Listen(ctx context.Context, handle func(body []byte)) error {
	defer c.commit(ctx)
	timer := time.AfterFunc(commitInterval/2, func() { c.markDue.Store(true) })
	defer timer.Stop()
	for ctx.Err() == nil {
		if len(c.pending) == 0 {
			if err := c.fetch(ctx); err != nil {
				return err
			}
			continue
		}
		records, handled := c.pending[0], 0
		for due := false; !due && handled < len(records); due = c.markDue.Load() || ctx.Err() != nil {
			c.left--
			handle(records[handled].Value)
			handled++
		}
		c.client.MarkCommitRecords(records[handled-1])
		if c.markDue.Swap(false) {
			timer.Reset(commitInterval / 2)
		}
		if c.pending[0] = records[handled:]; handled == len(records) {
			c.pending = c.pending[1:]
		}
	}
	return nil
}

// fetch waits for records. Partitions change hands only here, between fetches,
// so that no two consumers handle the same record.
func (c *consumer) fetch(ctx context.Context) (err error) {
	c.client.AllowRebalance()
	fetches := c.client.PollFetches(ctx)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		_, rejoining := errors.AsType[*kgo.ErrGroupSession](p.Err)
		switch {
		case errors.Is(p.Err, kgo.ErrClientClosed):
			err = errClosed
		case permanent(p.Err) && !rejoining:
			err = fmt.Errorf("reading topic %q: %w", p.Topic, p.Err)
		case len(p.Records) > 0:
			c.pending, c.left = append(c.pending, p.Records), c.left+len(p.Records)
		}
	})
	if c.life.Err() != nil {
		return errClosed
	}
	return err
}

// commit acknowledges what was handled since the last periodic commit.
func (c *consumer) commit(ctx context.Context) {
	defer c.client.AllowRebalance()
	if c.spec.Acked {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		_ = c.client.CommitMarkedOffsets(ctx) // leaving the group commits again
	}
}
