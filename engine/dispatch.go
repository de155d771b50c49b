package engine

import (
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Delivery is messages of one batch, for one consumer. Messages stays valid
// until the Hold is released.
type Delivery struct {
	codec.Delivery
	Hold Hold
}

// Sink takes deliveries.
type Sink interface {
	// Full reports that the sink wants no more for now. Its owner calls
	// [Consumer.Dispatch] again when it does.
	Full() bool
	Deliver(Delivery)
}

// Grant adds to the consumer's credit. The last delivery may overdraw the
// bytes, so that a message of any size gets through.
func (c *Consumer) Grant(messages, bytes int64) {
	const most = 1<<62 - 1
	c.credit = min(c.credit+messages, most)
	c.creditBytes = min(c.creditBytes+bytes, most)
}

// Revoke takes back the credit for messages.
func (c *Consumer) Revoke() { c.credit = 0 }

// NextTag returns the tag of the next delivery.
func (c *Consumer) NextTag() uint64 { return c.nextTag }

func (c *Consumer) wants(sink Sink) bool {
	return c.credit > 0 && c.creditBytes > 0 && len(c.unacked) < maxUnackedRuns && c.gateIsOpen() && !sink.Full()
}

// Dispatch gives sink what the consumer may have now. Its owner also calls it
// after any other method. After an error the consumer can only be closed.
func (c *Consumer) Dispatch(sink Sink) error {
	if err := c.err.Load(); err != nil {
		return err
	}
	turns, stirred := len(c.rota), 0
	if c.anyStirs.Load() {
		c.mu.Lock()
		c.rota, stirred = append(c.rota, c.stirred...), len(c.stirred)
		clear(c.stirred)
		c.stirred = c.stirred[:0]
		c.anyStirs.Store(false)
		c.mu.Unlock()
	}
	// Each has a turn and goes to the back. Once the consumer is sated, only
	// those that were woken need one, to pass it on.
	c.yielded = false
	for ; turns > 0 && c.wants(sink); turns-- {
		c.takeTurn(0, sink)
	}
	for range stirred {
		c.takeTurn(turns, sink)
	}
	return nil
}

func (c *Consumer) takeTurn(i int, sink Sink) {
	f := c.rota[i]
	if i == 0 && len(c.rota) > 1 {
		c.rota = c.rota[1:]
	} else {
		c.rota = slices.Delete(c.rota, i, i+1)
	}
	if f.dispatch(sink) {
		c.rota = append(c.rota, f)
	}
}

// CaughtUp reports, after Dispatch, that the consumer has been given all that
// it can have now. Nothing wakes its owner when that becomes true.
func (c *Consumer) CaughtUp() bool {
	if cluster := c.engine.cluster; cluster != nil && !cluster.Leased() {
		return false
	}
	if c.credit == 0 || c.creditBytes <= 0 || c.alone || time.Now().Before(c.pausedUntil) {
		return true
	}
	c.mu.Lock()
	feeds, stirred := c.feeds, len(c.stirred) > 0
	c.mu.Unlock()
	return !stirred && !c.yielded && !slices.ContainsFunc(feeds, func(f *feed) bool {
		state := f.state.Load()
		return state == woken || state == parked && f.awaitsDisk()
	})
}
