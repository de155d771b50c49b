package loadgen

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/results"
)

const (
	clockWarning = "the target is not on loopback, so it may be another host with another clock. " +
		"Sends and receipts are both timed on this host's clock: latency includes the network both ways, " +
		"and cannot be compared with times taken on that host"

	// A stage has a shortfall if it lacks this share of its messages, and more
	// than can simply be on their way when it ends.
	leastShortfall   = 0.05
	onTheirWay       = 0.05 // seconds' worth
	onTheirWayAtMost = 2    // messages, however slow the stage

	busyShare   = 0.9  // of the cores
	leastLateBy = 1000 // microseconds
)

func (m *monitor) warnings(out *results.Run, end reading) []string {
	s := &m.scenario
	warnings := slices.Clone(s.Notes)
	warn := func(applies bool, format string, args ...any) {
		if applies {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	behind, busy := shortfall(out.Stages), bottleneck(out, runtime.GOMAXPROCS(0))
	warn(behind != "" && !m.quotaSpent(), "%s", behind)
	warn(out.Unsent > 0, "sending fell so far behind that %s of %s scheduled messages were never sent; latency leaves them out",
		humanize.Comma(out.Unsent), humanize.Comma(m.scheduled()))
	warn(busy != "", "%s, so the target may do better than this: %s", results.BottleneckWarning, busy)
	warn(m.heldBack.Load() && (s.ConsumerRate != Max || s.ConsumerWork > 0 || s.Outage.Duration > 0),
		"in_flight held the producers to the slowed consumers, so the sent and accepted rates are not the target's limit: "+
			"give a number as the rate, or raise in_flight")
	warn(s.Outage.Duration > 0 && s.Outage.At > end.at && m.ending == drained, "the run was over before consumer_outage began")
	warn(out.Foreign > 0, "the consumers took and discarded %s messages that this run did not send", humanize.Comma(out.Foreign))
	warn(s.usesExisting() && orZero(out.Lost) > 0, "a message that another program's consumer took from an existing destination counts as lost")
	left := end.accepted - end.consumed
	warn(left > 0 && s.usesExisting(), "up to %s of the run's messages remain in %.200s",
		humanize.Comma(left), strings.Join(m.destinations, ", "))
	warn(m.target.remote, "%s", clockWarning)
	return warnings
}

// shortfall describes the stage in which the target fell furthest behind, if any.
func shortfall(stages []results.Stage) (text string) {
	var worst float64
	for _, s := range stages {
		if s.Offered == nil {
			continue
		}
		taken := s.Sent
		if s.Accepted != nil {
			taken = *s.Accepted
		}
		offered := *s.Offered
		if lacking := (offered - taken) * s.Seconds; lacking > max(worst, offered*s.Seconds*leastShortfall, offered*onTheirWay, onTheirWayAtMost) {
			worst, text = lacking, fmt.Sprintf("in %q the target took %s/s of the %s/s offered, a shortfall of %.0f%%",
				s.Name, humanize.Comma(int64(taken)), humanize.Comma(int64(offered)), 100*(1-taken/offered))
		}
	}
	return text
}

// bottleneck says how the generator limited a run, if it did.
func bottleneck(out *results.Run, cores int) string {
	if self := out.Generator; self != nil && out.Seconds >= 1 { // CPU time is too coarse for less
		all, used := float64(cores)*out.Seconds, self.CPUSeconds
		switch broker := out.Broker; {
		case used >= busyShare*all:
			return fmt.Sprintf("its process used %.0f%% of its %d cores", 100*used/all, cores)
		case broker != nil && used > broker.CPUSeconds && used+broker.CPUSeconds >= busyShare*all:
			return fmt.Sprintf("it shared %d busy cores with the broker, and used more of them (%.0f%%)", cores, 100*used/all)
		}
	}
	latency := out.Latency
	if latency == nil {
		latency = out.Confirm
	}
	if late := out.TimerLateness; late != nil && latency != nil && late.P99 >= max(leastLateBy, latency.P99/2) {
		return fmt.Sprintf("it woke %s late at p99, against a latency of %s", results.Micros(late.P99), results.Micros(latency.P99))
	}
	return ""
}
