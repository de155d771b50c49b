package loadgen

import (
	"context"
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
	claimed  int64    // messages of the schedule handed out; belongs to whoever has the turn
}

func newPhases(stages []Stage) []*phase {
	phases := make([]*phase, len(stages))
	var start time.Duration
	for i, stage := range stages {
		phases[i] = &phase{Stage: stage, end: start + stage.Duration}
		if stage.From != Max {
			phases[i].schedule = newSchedule(stage, start)
		}
		start += stage.Duration
	}
	return phases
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

// claim is the next count messages of a schedule, starting at first.
type claim struct {
	first, count int64
	at           time.Duration
}

func newPacer(c *clock) (*pacer, error) {
	t, err := newTimer()
	return &pacer{clock: c, turn: make(chan struct{}, 1), timer: t, woke: -tick}, err
}

// next waits until messages are due, and claims up to limit of them. It claims
// none once the phase has ended and all are handed out.
func (p *pacer) next(ctx context.Context, ph *phase, limit int64) (claim, error) {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()

	if ph.claimed == ph.schedule.total {
		_, err := p.sleepUntil(ctx, ph.end)
		return claim{}, err
	}
	due := ph.schedule.dueAt(ph.claimed)
	if due > p.woke { // otherwise it is left over from the last tick
		due = max(due, p.woke+tick)
	}
	now, err := p.sleepUntil(ctx, due)
	if err != nil {
		return claim{}, err
	}
	c := claim{first: ph.claimed, count: min(max(ph.schedule.dueBy(now)-ph.claimed, 1), limit), at: now}
	ph.claimed += c.count
	return c, nil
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
