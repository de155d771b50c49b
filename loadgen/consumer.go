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
	size    int       // of a body with the binary header, if all are alike; otherwise -1
	nextID  messageID // the id that would extend the open cohort
	open    cohort    // its count is filled in when it closes
	left    int64     // messages until the stretch ends
	closed  []cohort
	stretch int64 // the longest stretch

	run     *run
	conn    driver.Consumer
	ledger  *ledger
	highest []int64         // by stream: one above the highest sequence seen here
	limiter *rate.Limiter   // nil at Max; shared by the consumers of a queue
	owed    time.Duration   // work not yet done; below zero after a sleep that overran
	ctx     context.Context // of consume, for the handler
}

func newConsumer(r *run, conn driver.Consumer, l *ledger, limiter *rate.Limiter) *consumer {
	c := &consumer{
		size:    -1,
		stretch: r.stretch(),
		run:     r,
		conn:    conn,
		ledger:  l,
		highest: make([]int64, r.scenario.streams()),
		limiter: limiter,
	}
	if d := r.design; d.mark == nil && len(d.sizes) == 1 {
		c.size = d.sizes[0]
	}
	return c
}

// sleepSlack is what a slowed consumer may catch up on, so that coarse sleeps cost it nothing.
const sleepSlack = 20 * time.Millisecond

func burst(r Rate) int64 { return max(int64(r)/int64(time.Second/sleepSlack), 1) }

// stretch is the most messages that a consumer handles between two pauses.
func (r *run) stretch() int64 {
	s, n := &r.scenario, messagesPerReading(r.design.mean)
	if s.ConsumerRate != Max {
		n = min(n, burst(s.ConsumerRate))
	}
	if s.ConsumerWork > 0 {
		n = 1
	}
	return n
}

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
		c.inspect(body)
	}
	if c.left--; c.left <= 0 {
		c.endStretch()
	}
}

// inspect is handle for any other body.
func (c *consumer) inspect(body []byte) {
	switch id, due, ours, intact := c.run.design.read(body); {
	case intact:
		if id != c.nextID || due != c.open.due {
			c.startCohort(id, due)
		}
		c.nextID++
	case !ours && c.run.scenario.usesExisting():
		c.run.foreign.Add(1)
	default:
		c.run.corrupt.Add(1)
	}
}

func (c *consumer) startCohort(id messageID, due time.Duration) {
	c.open.count = int64(c.nextID - c.open.first)
	if c.open.first.stream() >= len(c.highest) {
		c.run.corrupt.Add(c.open.count)
	} else if c.open.count > 0 {
		c.closed = append(c.closed, c.open)
	}
	c.open, c.nextID = cohort{first: id, due: due}, id
}

func (c *consumer) endStretch() {
	s := &c.run.scenario
	if s.Outage.Duration > 0 {
		if left := s.Outage.left(c.run.clock.now()); left > 0 {
			pause(c.ctx, left)
		}
	}
	count := c.settle()
	if c.owed += time.Duration(count) * s.ConsumerWork; c.owed > 0 {
		began := c.run.clock.now()
		pause(c.ctx, c.owed)
		c.owed = max(c.owed-(c.run.clock.now()-began), -sleepSlack)
	}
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
