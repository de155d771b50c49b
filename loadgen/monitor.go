package loadgen

import (
	"cmp"
	"context"
	"os"
	"time"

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
	failed             // a producer or a consumer got an error
	interrupted        // the caller's context ended
)

// reading is the run's counters at one moment.
type reading struct {
	at             time.Duration
	sent, accepted int64
	received       int64 // deliveries, repeats included
	consumed       int64 // distinct messages, by the slowest subscriber
	lastReceipt    time.Duration
}

func (r *run) read() reading {
	// Consumers come first, so that the backlog errs on the high side.
	now := reading{at: r.clock.now(), consumed: r.consumedByAll()}
	for _, l := range r.ledgers {
		t := l.read()
		now.received += t.received
		now.lastReceipt = max(now.lastReceipt, t.lastReceipt)
	}
	for _, p := range r.producers {
		now.accepted += p.accepted()
		now.sent += p.sent.Load()
	}
	return now
}

func (now reading) backlog() int64 { return max(now.accepted-now.consumed, 0) }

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
	peakBacklog int64
}

func newMonitor(r *run, progress func(results.Progress)) *monitor {
	m := &monitor{
		run:         r,
		progress:    progress,
		brokerMeter: newMeter(cmp.Or(r.info.PID, r.target.pid)),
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
	if m.sending() || now.sent != m.last.sent || now.accepted != m.last.accepted || now.consumed != m.last.consumed {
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
	m.peakBacklog = max(m.peakBacklog, now.backlog())
	m.last = now
	m.brokerMeter.sample()
	m.selfMeter.sample()
	m.record(now)

	if m.progress != nil {
		m.progress(results.Progress{
			Target: m.target.Name, Stage: stage, Elapsed: now.at,
			Sent: now.sent, Received: now.received, Backlog: now.backlog(),
		})
	}
}

func (m *monitor) judge() ending {
	now, s := m.last, &m.scenario
	if m.sending() {
		return running
	}
	switch {
	case m.sendingEnd > 0 && now.accepted >= now.sent && (s.Consumers == 0 || now.consumed >= now.sent):
		return drained
	case m.silence > s.Patience+m.consumerPause():
		return stalled
	case now.at-cmp.Or(m.sendingEnd, m.scheduleEnd) > s.DrainLimit:
		return outOfTime
	}
	return running
}

// consumerPause is the longest that the consumers' own limit can keep them
// still: until each has paid for one stretch.
func (m *monitor) consumerPause() time.Duration {
	s := &m.scenario
	if s.ConsumerRate == Max {
		return 0
	}
	stretch := min(messagesPerReading(s.Size), burst(s.ConsumerRate))
	return time.Duration(stretch*int64(s.Consumers)) * time.Second / time.Duration(s.ConsumerRate)
}
