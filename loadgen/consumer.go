package loadgen

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// consumer receives on one connection, from one goroutine.
//
// It reads the clock after a stretch of messages and not after each. A stretch
// holds only messages that had already arrived when it began, so the reading is
// never early, and late only by the time it takes to step through them.
type consumer struct {
	size    int
	nextID  messageID // the id that would extend the open cohort
	open    cohort    // its count is filled in when it closes
	left    int64     // messages until the stretch ends
	closed  []cohort
	stretch int64 // the longest stretch

	run     *run
	conn    driver.Consumer
	ledger  *ledger
	highest []int64         // by producer: one above the highest sequence seen here
	limiter *rate.Limiter   // nil at Max; shared by the consumers of a queue
	ctx     context.Context // of consume, for the handler
}

func newConsumer(r *run, conn driver.Consumer, l *ledger, limiter *rate.Limiter) *consumer {
	c := &consumer{
		size:    int(r.scenario.Size),
		stretch: messagesPerReading(r.scenario.Size),
		run:     r,
		conn:    conn,
		ledger:  l,
		highest: make([]int64, r.scenario.Producers),
		limiter: limiter,
	}
	if limiter != nil {
		c.stretch = min(c.stretch, int64(limiter.Burst()))
	}
	return c
}

// burst is 20 ms of a rate, so that coarse sleeps cost a limited consumer nothing.
func burst(r Rate) int64 { return int64(max(r/50, 1)) }

func newLimiter(r Rate) *rate.Limiter {
	if r == Max {
		return nil
	}
	return rate.NewLimiter(rate.Limit(r), int(burst(r)))
}

func (c *consumer) consume(ctx context.Context) error {
	c.ctx = ctx
	defer c.settle()
	return c.conn.Listen(ctx, c.handle)
}

func (c *consumer) handle(body []byte) {
	if len(body) == c.size {
		id, due := readHeader(body)
		if id != c.nextID || due != c.open.due {
			c.startCohort(id, due)
		}
		c.nextID++
	} else {
		c.run.corrupt.Add(1)
	}
	if c.left--; c.left <= 0 {
		c.endStretch()
	}
}

func (c *consumer) startCohort(id messageID, due time.Duration) {
	c.open.count = int64(c.nextID - c.open.first)
	if c.open.first.producer() >= len(c.highest) {
		c.run.corrupt.Add(c.open.count)
	} else if c.open.count > 0 {
		c.closed = append(c.closed, c.open)
	}
	c.open, c.nextID = cohort{first: id, due: due}, id
}

func (c *consumer) endStretch() {
	count := c.settle()
	if c.limiter != nil {
		_ = c.limiter.WaitN(c.ctx, int(count)) // it fails only when the run is over
	}
	c.left = min(int64(c.conn.Buffered()), c.stretch)
}

// settle times and audits the messages since the last call, and returns their number.
func (c *consumer) settle() int64 {
	c.startCohort(c.nextID, c.open.due)
	if len(c.closed) == 0 {
		return 0
	}
	now := c.run.clock.now()
	c.run.latency.record(now, c.closed)
	count := c.ledger.enter(c.closed, c.highest, now)
	c.closed = c.closed[:0]
	return count
}
