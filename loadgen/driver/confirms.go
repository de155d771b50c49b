package driver

import (
	"context"
	"sync"
)

// Confirms turns answers that come in any order into what [Broker.Producer]
// reports. Messages are numbered from 0 as they are sent. It is safe for
// concurrent use.
type Confirms struct {
	report func(total, failed uint64)

	mu            sync.Mutex
	total, failed uint64
	early         map[uint64]answer // by first message
	grown         chan struct{}     // while somebody waits
}

type answer struct{ count, failed uint64 }

// NewConfirms returns a Confirms that calls report.
func NewConfirms(report func(total, failed uint64)) *Confirms {
	return &Confirms{report: report, early: map[uint64]answer{}}
}

// Answer takes the outcome of count messages from first on, of which some have failed.
func (c *Confirms) Answer(first, count, failed uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first != c.total {
		c.early[first] = answer{count, failed}
		return
	}
	for next, ok := (answer{count, failed}), true; ok; next, ok = c.early[c.total] {
		delete(c.early, c.total)
		c.total, c.failed = c.total+next.count, c.failed+next.failed
	}
	c.report(c.total, c.failed)
	if c.grown != nil {
		close(c.grown)
		c.grown = nil
	}
}

// Wait returns once the first n messages have been answered.
func (c *Confirms) Wait(ctx context.Context, n uint64) error {
	for {
		c.mu.Lock()
		if c.total >= n {
			c.mu.Unlock()
			return nil
		}
		if c.grown == nil {
			c.grown = make(chan struct{})
		}
		grown := c.grown
		c.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
