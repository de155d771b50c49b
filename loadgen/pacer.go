package loadgen

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// tick is the least time between two wake-ups. Above 10,000 messages a
	// second, those that fall due within one tick are sent together.
	tick = 100 * time.Microsecond

	// longestSleep bounds how long the pacer takes to notice the end of a run.
	longestSleep = 50 * time.Millisecond
)

// clock reads monotonic time since the start of a run.
type clock struct{ start time.Time }

func (c *clock) now() time.Duration { return time.Since(c.start) }

// phase is a stage placed in a run.
type phase struct {
	Stage
	end      time.Duration
	schedule schedule // unless the stage runs at Max

	// These belong to whoever has the pacer's turn.
	claimed  int64         // messages of the schedule handed out
	due      time.Duration // of the next one
	random   *rand.Rand    // nil for even arrivals
	position float64       // of the next Poisson arrival, in expected messages
}

func newPhases(stages []Stage, poisson bool) []*phase {
	phases, random := make([]*phase, len(stages)), newRandom()
	var start time.Duration
	var expected float64
	for i, stage := range stages {
		ph := &phase{Stage: stage, end: start + stage.Duration, due: start}
		if !stage.floods() {
			ph.schedule = newSchedule(stage, start, expected)
			expected += ph.schedule.expected
		}
		if poisson {
			ph.random = random
			ph.drawArrival()
		}
		phases[i], start = ph, ph.end
	}
	return phases
}

// drawArrival moves on to the earliest of the remaining messages, were those
// scattered uniformly over the rest of the stage. That is a Poisson process given
// its count, so a stage sends as many as it would evenly.
func (ph *phase) drawArrival() {
	if left := ph.schedule.total - ph.claimed; left > 0 {
		ph.position -= (ph.schedule.expected - ph.position) * math.Expm1(-ph.random.ExpFloat64()/float64(left))
		ph.due = ph.schedule.timeOf(ph.position)
	}
}

// take hands out the next cohort, of up to limit messages that are due by now.
func (ph *phase) take(now time.Duration, limit int64) cohort {
	c, until := cohort{due: ph.due}, min(ph.due+grain, now)
	if ph.random == nil {
		c.count = min(max(ph.schedule.dueBy(until)-ph.claimed, 1), limit)
		ph.claimed += c.count
		ph.due = ph.schedule.dueAt(ph.claimed)
		return c
	}
	for ; c.count < limit && ph.claimed < ph.schedule.total && ph.due <= until; ph.drawArrival() {
		c.count++
		ph.claimed++
	}
	return c
}

// pacer hands out the messages of one schedule to all the producers, which
// queue for it like the workers behind a load balancer. So one timer serves any
// number of them, and one that is blocked holds up no message.
type pacer struct {
	clock    *clock
	lateness histogram     // how much longer than asked each sleep took
	turn     chan struct{} // a lock that is granted in order; it guards the rest
	timer    *timer
	woke     time.Duration
}

func newPacer(c *clock) (*pacer, error) {
	t, err := newTimer()
	return &pacer{clock: c, turn: make(chan struct{}, 1), timer: t, woke: -tick}, err
}

// next waits until messages are due, and appends up to limit of them to cohorts.
// It appends none once the phase has ended and all are handed out.
func (p *pacer) next(ctx context.Context, ph *phase, limit int64, cohorts []cohort) (_ []cohort, now time.Duration, err error) {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()

	if ph.claimed == ph.schedule.total {
		now, err = p.sleepUntil(ctx, ph.end)
		return cohorts, now, err
	}
	due := ph.due
	if due > p.woke { // otherwise it is left over from the last tick
		due = max(due, p.woke+tick)
	}
	now, err = p.sleepUntil(ctx, due)
	for err == nil && limit > 0 && ph.claimed < ph.schedule.total && ph.due <= now {
		c := ph.take(now, limit)
		cohorts, limit = append(cohorts, c), limit-c.count
	}
	return cohorts, now, err
}

func (p *pacer) sleepUntil(ctx context.Context, deadline time.Duration) (time.Duration, error) {
	now := p.clock.now()
	if now >= deadline {
		return now, ctx.Err()
	}
	for ; now < deadline; now = p.clock.now() {
		if err := ctx.Err(); err != nil {
			return now, err
		}
		if err := p.timer.sleep(min(deadline-now, longestSleep)); err != nil {
			return now, err
		}
	}
	p.woke = deadline
	p.lateness.record(now, []cohort{{due: deadline, count: 1}})
	return now, nil
}
