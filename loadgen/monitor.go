package loadgen

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/results"
)

const (
	// sampleInterval is how often the backlog and memory are looked at.
	sampleInterval = 20 * time.Millisecond

	// linger keeps consumers listening after the last message, for a repeat of it.
	linger = 100 * time.Millisecond
)

// ending is why a run stopped.
type ending int

const (
	running     ending = iota
	drained            // everything sent was confirmed and consumed
	stalled            // something was outstanding, and nothing moved for the scenario's patience
	outOfTime          // the drain was still moving at the scenario's limit
	limited            // the backlog or the errors reached the scenario's limit
	failed             // a producer or a consumer got an error
	interrupted        // the caller's context ended
)

// reading is the run's counters at one moment.
type reading struct {
	at             time.Duration
	sent, accepted int64
	refused        int64 // by a failed confirm
	foreign        int64
	backlog        *int64 // nil if it is not known
	received       int64  // deliveries, repeats included
	consumed       int64  // distinct messages, by the slowest subscriber
	lastReceipt    time.Duration
}

func (r *run) read() reading {
	// Consumers come first, so that the backlog errs on the high side.
	now := reading{at: r.clock.now(), consumed: r.consumedByAll(), foreign: r.foreign.Load()}
	for _, l := range r.ledgers {
		t := l.read()
		now.received += t.received
		now.lastReceipt = max(now.lastReceipt, t.lastReceipt)
	}
	for _, p := range r.producers {
		now.accepted += p.accepted()
		now.refused += p.failed.Load()
		now.sent += p.sent.Load()
	}
	if now.backlog = r.brokerBacklog.latest.Load(); len(r.ledgers) > 0 {
		now.backlog = new(max(now.accepted-now.consumed, 0))
	}
	return now
}

func (now reading) unanswered() int64 { return now.sent - now.accepted - now.refused }

// moves grows whenever the target does anything.
func (now reading) moves() int64 {
	return now.sent + now.accepted + now.refused + now.consumed + now.foreign
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

// monitor samples a run and decides when it is over.
type monitor struct {
	*run
	progress               func(results.Progress)
	brokerMeter, selfMeter *meter
	recorder               recorder

	ending      ending
	last        reading
	warm        reading   // at the end of the warm-up
	stageEnds   []reading // of the stages that are over
	sendingEnd  time.Duration
	silence     time.Duration // for which nothing has moved, after the stages
	peakBacklog *int64
}

func newMonitor(r *run, progress func(results.Progress)) *monitor {
	pids := r.target.pids
	if r.info.PID != 0 {
		pids = []int{r.info.PID}
	}
	m := &monitor{
		run:         r,
		progress:    progress,
		brokerMeter: newMeter(pids...),
		selfMeter:   newMeter(os.Getpid()),
	}
	m.startRecording()
	return m
}

func (m *monitor) watch(ctx context.Context, sendingEnded <-chan time.Duration) {
	for m.ending == running {
		select {
		case <-time.After(m.nextSample() - m.clock.now()):
		case m.sendingEnd = <-sendingEnded:
		case <-ctx.Done():
		}
		m.sample()
		if m.ending = m.judge(); ctx.Err() != nil {
			m.ending = failed
		}
	}
	m.brokerMeter.stop()
	m.selfMeter.stop()
	if m.ending == drained {
		time.Sleep(linger)
		if m.scenario.Consumers == 0 {
			m.askBacklog(ctx)
		}
	}
}

// sending reports whether a stage is under way.
func (m *monitor) sending() bool { return len(m.stageEnds) < len(m.phases) && m.sendingEnd == 0 }

func (m *monitor) nextSample() time.Duration {
	next := m.last.at + sampleInterval
	if m.sending() {
		next = min(next, m.phases[len(m.stageEnds)].end)
	}
	if m.last.at < m.scenario.Warmup {
		next = min(next, m.scenario.Warmup)
	}
	return next
}

func (m *monitor) sample() {
	now, stage := m.read(), drainStage
	if m.sending() {
		stage = m.phases[len(m.stageEnds)].Name
	}
	// A long gap between samples is this process's own pause, not the target's.
	m.silence += min(now.at-m.last.at, 2*sampleInterval)
	if m.sending() || now.moves() != m.last.moves() || m.scenario.Outage.left(now.at) > 0 {
		m.silence = 0
	}
	if warmup := m.scenario.Warmup; m.last.at < warmup && now.at >= warmup && m.sending() {
		m.warm = now
	}
	for next := len(m.stageEnds); next < len(m.phases); next++ {
		ph := m.phases[next]
		cutShort := m.sendingEnd > ph.end-ph.Duration // by the scenario's count of messages
		if !cutShort && (m.sendingEnd > 0 || now.at < ph.end) {
			break
		}
		m.stageEnds = append(m.stageEnds, now)
	}
	m.notePeak(now.backlog)
	m.last = now
	m.brokerMeter.sample()
	m.selfMeter.sample()
	m.record(now)

	if m.progress != nil {
		m.progress(results.Progress{
			Target: m.target.Name, Stage: stage, Elapsed: now.at,
			Sent: now.sent, Received: now.received, Backlog: orZero(now.backlog), BacklogUnknown: now.backlog == nil,
			NoConsumers: m.scenario.Consumers == 0,
		})
	}
}

func (m *monitor) notePeak(backlog *int64) {
	if m.peakBacklog == nil || orZero(backlog) > *m.peakBacklog {
		m.peakBacklog = backlog
	}
}

// reached describes the limit that a run has reached, if any.
func (l Limits) reached(now reading) string {
	switch {
	case l.Backlog > 0 && orZero(now.backlog) >= l.Backlog:
		return fmt.Sprintf("aborted at a backlog of %s, as the limit is %s", humanize.Comma(*now.backlog), humanize.Comma(l.Backlog))
	case l.Errors > 0 && now.refused >= l.Errors:
		return fmt.Sprintf("aborted at %s refused, as the limit on errors is %s", humanize.Comma(now.refused), humanize.Comma(l.Errors))
	}
	return ""
}

func (m *monitor) judge() ending {
	now, s := m.last, &m.scenario
	switch {
	case s.Limits.reached(now) != "":
		return limited
	case m.sending():
		return running
	case m.sendingEnd > 0 && now.unanswered() <= 0 && (s.Consumers == 0 || now.consumed >= now.accepted):
		return drained
	case m.silence > s.Patience+m.consumerPause():
		return stalled
	case now.at-cmp.Or(m.sendingEnd, m.scheduleEnd) > s.DrainLimit:
		return outOfTime
	}
	return running
}

// consumerPause is the longest that the consumers' own limit and work can keep them
// still: until each has paid for one stretch.
func (m *monitor) consumerPause() time.Duration {
	s := &m.scenario
	if s.ConsumerRate == Max {
		return s.ConsumerWork
	}
	return s.ConsumerWork + time.Duration(m.stretch()*int64(s.Consumers))*time.Second/time.Duration(s.ConsumerRate)
}
