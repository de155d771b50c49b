package netio

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Unsent deliveries hold their batches in memory, where the pager cannot reach
// them. Enough stalled readers would stop everyone until their heartbeats ran
// out, so while memory is short, they get only stuckSweeps intervals.
const (
	sweepInterval = 250 * time.Millisecond
	stuckSweeps   = 4
)

var errEvicted = codec.Errorf(codec.CodeTimeout,
	"the client read nothing for a second, and its deliveries held memory that others were waiting for")

func (s *Server) runSweeps() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.closed:
			return
		case <-ticker.C:
		}
		if e := s.engine.Load(); e != nil && e.ShortOfMemory() {
			s.sweep(e.MemoryLimit())
		}
	}
}

// sweep evicts the stuck connections, unless they hold too little to matter.
func (s *Server) sweep(memoryLimit int64) {
	var stuck []*Conn
	var pinned int64
	for _, c := range s.connections() {
		held := c.held.Load()
		if held == 0 {
			continue
		}
		if c.stalledSweeps.Add(1) > stuckSweeps {
			stuck = append(stuck, c)
			pinned += max(held, fullAt) // a few messages hold their whole batch
		}
		c.nudge() // to try a write, which a slow reader may have made room for
	}
	if pinned > memoryLimit/8 {
		for _, c := range stuck {
			c.evicted.Store(errEvicted)
			c.nudge()
		}
	}
}
