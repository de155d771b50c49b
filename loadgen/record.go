package loadgen

import (
	"time"

	"github.com/spillway-mq/spillway/results"
)

const (
	// A timeline starts with about usualSamples for the stages. At maxSamples,
	// neighbours are joined, so that it does not grow with the length of a run.
	usualSamples = 40
	maxSamples   = 128
)

// recorder keeps a run's timeline.
type recorder struct {
	width   time.Duration // of an interval
	samples []results.Sample

	// Where the open interval began.
	from               reading
	brokerCPU, selfCPU float64
}

// startRecording is called before any message is sent.
func (m *monitor) startRecording() {
	m.recorder = recorder{
		width:     min(max(m.scheduleEnd/usualSamples, 5*sampleInterval), time.Second).Truncate(sampleInterval),
		brokerCPU: m.brokerMeter.startCPU,
		selfCPU:   m.selfMeter.startCPU,
	}
	m.latency.interval()
	m.confirmLatency.interval()
}

// record closes the open interval if it is over.
func (m *monitor) record(now reading) {
	if r := &m.recorder; now.at/r.width > r.from.at/r.width {
		r.add(m.closeInterval(now))
	}
}

func (r *recorder) add(s results.Sample) {
	if r.samples = append(r.samples, s); len(r.samples) < maxSamples {
		return
	}
	for i := range maxSamples / 2 {
		r.samples[i] = r.samples[2*i].Join(r.samples[2*i+1])
	}
	r.samples = r.samples[:maxSamples/2]
	r.width *= 2
}

// finishRecording closes the last interval, and gives the result its timeline.
func (m *monitor) finishRecording(out *results.Run, end reading) {
	r := &m.recorder
	end.at = max(end.at, r.from.at+time.Microsecond)
	last := m.closeInterval(end)
	// The meters have run on through the clean-up, and the broker may be gone.
	last.BrokerCores, last.BrokerRSS, last.GeneratorCores, last.GeneratorRSS = nil, nil, nil, nil
	if n := len(r.samples); n > 0 && last.Seconds < r.width.Seconds()/2 { // too short for its rates to mean much
		before := r.samples[n-1]
		last.BrokerCores, last.BrokerRSS = before.BrokerCores, before.BrokerRSS
		last.GeneratorCores, last.GeneratorRSS = before.GeneratorCores, before.GeneratorRSS
		last, r.samples = before.Join(last), r.samples[:n-1]
	}
	out.Timeline = results.Compact(append(r.samples, last))
	out.Unfinished = m.ending != drained
}

func (m *monitor) closeInterval(now reading) results.Sample {
	r := &m.recorder
	from, seconds := r.from, (now.at - r.from.at).Seconds()
	rate := func(messages int64) float64 { return float64(messages) / seconds }
	s := results.Sample{
		Start: from.at.Seconds(), Seconds: seconds,
		Sent:    rate(now.sent - from.sent),
		Backlog: now.backlog,
		Latency: m.latency.interval(), Confirm: m.confirmLatency.interval(),
	}
	if due, paced := m.dueBetween(from.at, now.at); paced {
		s.Offered = new(rate(due))
	}
	if m.info.Confirms {
		s.Accepted = new(rate(now.accepted - from.accepted))
	}
	if m.scenario.Consumers > 0 {
		s.Consumed = new(rate(now.received - from.received))
	}
	s.BrokerCores, s.BrokerRSS = m.brokerMeter.since(&r.brokerCPU, seconds)
	s.GeneratorCores, s.GeneratorRSS = m.selfMeter.since(&r.selfCPU, seconds)
	r.from = now
	return s
}

// dueBetween counts the messages scheduled in an interval, unless part of it ran at full speed.
func (m *monitor) dueBetween(from, to time.Duration) (due int64, paced bool) {
	var before, after int64
	for _, ph := range m.phases {
		if ph.From != Max {
			before += ph.schedule.dueBy(from - 1)
			after += ph.schedule.dueBy(to - 1)
		} else if from < ph.end && to > ph.end-ph.Duration {
			return 0, false
		}
	}
	if limit := m.scenario.Messages; limit > 0 {
		before, after = min(before, limit), min(after, limit)
	}
	return after - before, true
}

// since gives the cores used since the CPU time was mark, which it moves on, and
// the memory in use. It leaves the meter as it was, even if the process has gone.
func (m *meter) since(mark *float64, seconds float64) (cores *float64, rss *int64) {
	if used, known := m.cpuSeconds(); known {
		cores, *mark = new((used-*mark)/seconds), used
	}
	if bytes, known := m.rss(); known {
		rss = &bytes
	}
	return cores, rss
}
