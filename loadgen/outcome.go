package loadgen

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/results"
)

const (
	drainStage = "drain"

	// shortestDrain is the least drain whose rates are worth a row of their own.
	shortestDrain = 100 * time.Millisecond

	// maxRows is the most stages that are listed one by one.
	maxRows = 24
)

// result is called once the producers and consumers have stopped.
func (m *monitor) result() results.Run {
	s, end := &m.scenario, m.read()
	end.at = m.last.at
	m.notePeak(end.backlog)
	lost := m.lost()
	if m.ending == stalled && m.sendingEnd > 0 && end.unanswered() <= 0 && lost > 0 && s.Thresholds.Loss.allows(lost, end.accepted*int64(len(m.ledgers))) {
		m.ending = drained // of all that was to come
	}
	out := results.Run{
		Target:        m.target.Name,
		BrokerVersion: m.info.Version,
		Scenario:      s.Name,
		Workload:      m.workload(),
		Settings:      m.info.Settings,
		Shortfalls:    m.info.Shortfalls,
		Started:       m.clock.start.UTC(),
		Seconds:       end.at.Seconds(),
		Interrupted:   m.ending == interrupted,
		Sent:          end.sent,
		Refused:       m.refused.Load(),
		Received:      end.received,
		Corrupt:       m.corrupt.Load(),
		PeakBacklog:   m.peakBacklog,
		Foreign:       m.foreign.Load(),
		Stages:        m.stages(end),
		Latency:       m.latency.summary(),
		Confirm:       m.confirmLatency.summary(),
		SendLag:       m.sendLag.summary(),
		TimerLateness: m.pacer.lateness.summary(),
		Broker:        m.brokerMeter.result(),
		Generator:     m.selfMeter.result(),
	}
	if m.info.Confirms {
		out.Confirmed = &end.accepted
	}
	if until := max(end.lastReceipt, m.sendingEnd); s.Consumers > 0 && until > m.warm.at {
		out.Throughput = new(float64(end.received-m.warm.received) / (until - m.warm.at).Seconds())
	}
	if m.ending == drained && s.Consumers > 0 {
		out.DrainSeconds = new(max(end.lastReceipt-m.sendingEnd, 0).Seconds())
	}
	m.finishRecording(&out, end)
	m.audit(&out, lost)
	out.Unsent = m.unsent()
	out.Failures = append(m.auditFailures(&out, end), s.Thresholds.broken(&out)...)
	out.Warnings = m.warnings(&out, end)
	return out
}

func (m *monitor) lost() (lost int64) {
	for _, l := range m.ledgers {
		for _, p := range m.producers {
			lost += p.lost(l)
		}
	}
	return lost
}

// unsent is how many scheduled messages were given up because sending fell behind.
func (m *monitor) unsent() int64 {
	if m.quotaSpent() || m.ending == interrupted || m.ending == failed || m.ending == limited {
		return 0
	}
	if lag := m.sendLag.summary(); lag != nil {
		return max(m.scheduled()-lag.Count, 0)
	}
	return m.scheduled()
}

func (m *monitor) audit(out *results.Run, lost int64) {
	if len(m.ledgers) == 0 {
		return
	}
	var duplicated, reordered int64
	for _, l := range m.ledgers {
		t := l.read()
		duplicated += t.duplicated
		reordered += t.reordered
	}
	if out.Duplicated = &duplicated; !m.info.Unordered {
		out.Reordered = &reordered
	}
	if m.ending == drained || m.ending == stalled { // otherwise the rest may have been on its way
		out.Lost = &lost
	}
}

func (m *monitor) auditFailures(out *results.Run, end reading) (failures []string) {
	count := func(n *int64, what string) {
		if n != nil && *n > 0 {
			failures = append(failures, humanize.Comma(*n)+" "+what)
		}
	}
	allowed := m.scenario.Thresholds
	if !allowed.Loss.allows(orZero(out.Lost), end.accepted*int64(len(m.ledgers))) {
		count(out.Lost, "lost")
	}
	if !allowed.Refused.allows(end.refused, end.sent) {
		count(&end.refused, "refused")
	}
	count(out.Duplicated, "duplicated")
	count(out.Reordered, "reordered")
	count(&out.Corrupt, "corrupt")
	switch m.ending {
	case drained:
		if end.sent == 0 {
			failures = append(failures, "no message was sent, so nothing was measured: raise the rate or the duration")
		}
	case stalled:
		count(new(end.unanswered()), "never confirmed")
		failures = append(failures, fmt.Sprintf("nothing more came from the target for %v", m.scenario.Patience))
	case limited:
		failures = append(failures, m.scenario.Limits.reached(m.last))
	case outOfTime:
		failures = append(failures, fmt.Sprintf("not drained within drain_limit (%v)", m.scenario.DrainLimit))
	}
	return failures
}

// broken describes each threshold that a run exceeded or could not measure.
func (t Thresholds) broken(out *results.Run) (failures []string) {
	check := func(name string, limit time.Duration, measured bool, value func() float64) {
		if limit == 0 {
			return
		}
		if !measured {
			if !out.Interrupted {
				failures = append(failures, fmt.Sprintf("%s has a threshold of %v, but was not measured", name, limit))
			}
		} else if micros := value(); micros*1e3 > float64(limit) {
			failures = append(failures, fmt.Sprintf("%s is %s, over its threshold of %v", name, results.Micros(micros), limit))
		}
	}
	check("p99", t.P99, out.Latency != nil, func() float64 { return out.Latency.P99 })
	check("p99.9", t.P999, out.Latency != nil, func() float64 { return out.Latency.P999 })
	check("confirm p99", t.ConfirmP99, out.Confirm != nil, func() float64 { return out.Confirm.P99 })
	check("time to drain", t.Drain, out.DrainSeconds != nil, func() float64 { return *out.DrainSeconds * 1e6 })
	if t.Loss != (Allowance{}) && out.Duplicated == nil {
		failures = append(failures, fmt.Sprintf("loss has a threshold of %v, but was not measured", t.Loss))
	}
	if t.Backlog > 0 && out.PeakBacklog == nil {
		failures = append(failures, fmt.Sprintf("backlog has a threshold of %s, but was not measured", humanize.Comma(t.Backlog)))
	} else if t.Backlog > 0 && *out.PeakBacklog > t.Backlog {
		failures = append(failures, fmt.Sprintf("peak backlog is %s, over its threshold of %s",
			humanize.Comma(*out.PeakBacklog), humanize.Comma(t.Backlog)))
	}
	return failures
}

func (m *monitor) stages(end reading) (stages []results.Stage) {
	var from reading
	add := func(name string, offered *float64, to reading) {
		seconds := (to.at - from.at).Seconds()
		if seconds <= 0 {
			return
		}
		stage := results.Stage{Name: name, Seconds: seconds, Offered: offered, Sent: float64(to.sent-from.sent) / seconds, Backlog: to.backlog}
		if m.info.Confirms {
			stage.Accepted = new(float64(to.accepted-from.accepted) / seconds)
		}
		if m.scenario.Consumers > 0 {
			stage.Consumed = new(float64(to.received-from.received) / seconds)
		}
		stages, from = append(stages, stage), to
	}
	ends := m.stageEnds
	if m.sending() {
		ends = append(slices.Clone(ends), end)
	}
	perRow := (len(ends) + maxRows - 1) / maxRows
	for first := 0; first < len(ends); first += perRow {
		last := min(first+perRow, len(ends)) - 1
		phases := m.phases[first : last+1]
		name := phases[0].Name
		if final := m.phases[last].Name; final != name {
			name += " to " + final
		}
		add(name, offeredRate(phases, ends[last].at), ends[last])
	}
	if m.ending == drained {
		end.at = max(end.lastReceipt, m.sendingEnd)
	}
	if end.at-from.at >= shortestDrain {
		add(drainStage, new(0.0), end)
	}
	return stages
}

// offeredRate is the mean over as much of the phases as was played, or nil if any ran at Max.
func offeredRate(phases []*phase, until time.Duration) *float64 {
	var messages, seconds float64
	for _, ph := range phases {
		if ph.floods() {
			return nil
		}
		played := min(max(until-ph.schedule.start, 1), ph.Duration).Seconds()
		messages += (ph.schedule.rate + ph.schedule.slope*played/2) * played
		seconds += played
	}
	return new(messages / seconds)
}

func (m *monitor) workload() results.Workload {
	s := &m.scenario
	w := results.Workload{
		Description:  s.Description,
		Destination:  "queue",
		Size:         m.design.mean,
		Persistent:   s.Durability != driver.Transient,
		Durability:   s.Durability.String(),
		Acked:        s.Acked,
		Details:      s.details(),
		AwaitConfirm: s.AwaitConfirm,
		Producers:    s.Producers,
		Consumers:    s.Consumers,
		ConsumerRate: int64(max(s.ConsumerRate, 0)),
		Warmup:       m.warm.at.Seconds(),
	}
	if s.Topic {
		w.Destination = "topic"
	}
	if slices.ContainsFunc(s.Stages, Stage.floods) {
		w.InFlight = m.inFlightLimit
	}
	return w
}
