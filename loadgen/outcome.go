package loadgen

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/results"
)

const (
	drainStage = "drain"

	// shortestDrain is the least drain whose rates are worth a row of their own.
	shortestDrain = 100 * time.Millisecond

	clockWarning = "the target is not on loopback, so it may be another host with another clock. " +
		"Sends and receipts are both timed on this host's clock: latency includes the network both ways, " +
		"and cannot be compared with times taken on that host"
)

// result is called once the producers and consumers have stopped.
func (m *monitor) result() results.Run {
	s, end := &m.scenario, m.read()
	end.at = m.last.at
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
		PeakBacklog:   &m.peakBacklog,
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
	m.audit(&out)
	out.Failures = append(m.auditFailures(&out, end), s.Thresholds.broken(&out)...)
	out.Warnings = m.warnings(end)
	return out
}

func (m *monitor) audit(out *results.Run) {
	if len(m.ledgers) == 0 {
		return
	}
	var lost, duplicated, reordered int64
	for _, l := range m.ledgers {
		t := l.read()
		duplicated += t.duplicated
		reordered += t.reordered
		for i, p := range m.producers {
			lost += l.missing(i, p.accepted())
		}
	}
	out.Duplicated, out.Reordered = &duplicated, &reordered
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
	count(out.Lost, "lost")
	count(out.Duplicated, "duplicated")
	count(out.Reordered, "reordered")
	count(&out.Corrupt, "corrupt")
	switch m.ending {
	case drained:
		if end.sent == 0 {
			failures = append(failures, "no message was sent, so nothing was measured: raise the rate or the duration")
		}
	case stalled:
		count(new(end.sent-end.accepted), "never confirmed")
		failures = append(failures, fmt.Sprintf("nothing more came from the target for %v", m.scenario.Patience))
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
	if t.Backlog > 0 && *out.PeakBacklog > t.Backlog {
		failures = append(failures, fmt.Sprintf("peak backlog is %s, over its threshold of %s",
			humanize.Comma(*out.PeakBacklog), humanize.Comma(t.Backlog)))
	}
	return failures
}

func (m *monitor) warnings(end reading) (warnings []string) {
	var scheduled int64
	for _, ph := range m.phases {
		scheduled += ph.schedule.total
	}
	if limit := m.scenario.Messages; limit > 0 {
		scheduled = min(scheduled, limit)
	}
	var paced int64
	if lag := m.sendLag.summary(); lag != nil {
		paced = lag.Count
	}
	if paced < scheduled && !m.quotaSpent() && m.ending != interrupted && m.ending != failed {
		warnings = append(warnings, fmt.Sprintf("sending fell so far behind that %s of %s scheduled messages were never sent; latency leaves them out",
			humanize.Comma(scheduled-paced), humanize.Comma(scheduled)))
	}
	if m.heldBack.Load() && m.scenario.ConsumerRate != Max {
		warnings = append(warnings, "in_flight held the producers to consumer_rate, so the sent and accepted rates are not the target's limit: "+
			"give a number as the rate, or raise in_flight")
	}
	if left := end.backlog(); left > 0 && m.target.keepsBacklog && !m.scenario.Topic {
		warnings = append(warnings, fmt.Sprintf("up to %s messages remain in the queue %s", humanize.Comma(left), m.destination))
	}
	if m.target.remote {
		warnings = append(warnings, clockWarning)
	}
	return warnings
}

func (m *monitor) stages(end reading) (stages []results.Stage) {
	var from reading
	add := func(name string, offered *float64, to reading) {
		seconds := (to.at - from.at).Seconds()
		if seconds <= 0 {
			return
		}
		stage := results.Stage{Name: name, Seconds: seconds, Offered: offered, Sent: float64(to.sent-from.sent) / seconds, Backlog: new(to.backlog())}
		if m.info.Confirms {
			stage.Accepted = new(float64(to.accepted-from.accepted) / seconds)
		}
		stage.Consumed = new(float64(to.received-from.received) / seconds)
		stages, from = append(stages, stage), to
	}
	ends := m.stageEnds
	if m.sending() {
		ends = append(slices.Clone(ends), end)
	}
	for i, to := range ends {
		ph := m.phases[i]
		var offered *float64
		if ph.From != Max {
			// The mean rate over as much of the stage as was played.
			played := min(to.at-ph.schedule.start, ph.Duration)
			offered = new(ph.schedule.rate + ph.schedule.slope*played.Seconds()/2)
		}
		add(ph.Name, offered, to)
	}
	if m.ending == drained {
		end.at = max(end.lastReceipt, m.sendingEnd)
	}
	if end.at-from.at >= shortestDrain {
		add(drainStage, new(0.0), end)
	}
	return stages
}

func (m *monitor) workload() results.Workload {
	s := &m.scenario
	w := results.Workload{
		Description:  s.Description,
		Destination:  "queue",
		Size:         s.Size,
		Persistent:   s.Persistent,
		AwaitConfirm: s.AwaitConfirm,
		Producers:    s.Producers,
		Consumers:    s.Consumers,
		ConsumerRate: int64(max(s.ConsumerRate, 0)),
		Warmup:       m.warm.at.Seconds(),
	}
	if s.Topic {
		w.Destination = "topic"
	}
	if slices.ContainsFunc(s.Stages, func(stage Stage) bool { return stage.From == Max }) {
		w.InFlight = m.inFlightLimit
	}
	return w
}
