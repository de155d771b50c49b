package results

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Summary holds the medians of one target's sound runs.
type Summary struct {
	Target       string   `json:"target"`
	Runs         int      `json:"runs"` // that count
	Throughput   *float64 `json:"throughput"`
	Slowest      *float64 `json:"throughput_min"`
	Fastest      *float64 `json:"throughput_max"`
	PeakAccepted *float64 `json:"peak_accepted"`
	P50          *float64 `json:"p50_us"`
	P99          *float64 `json:"p99_us"`
	P999         *float64 `json:"p999_us"`
	ConfirmP99   *float64 `json:"confirm_p99_us"`
	BrokerCPU    *float64 `json:"broker_cpu_ns_per_message"` // per message received
	BrokerRSS    *float64 `json:"broker_peak_rss_bytes"`
	Flags        []string `json:"flags,omitempty"` // what must be read beside the figures
}

// figure is one number by which runs are compared.
type figure struct {
	name   string
	of     func(*Run) *float64
	format func(float64) string
}

var (
	throughput  = figure{"throughput", func(r *Run) *float64 { return r.Throughput }, perSecond}
	latencyP50  = figure{"p50", func(r *Run) *float64 { return part(r.Latency, func(l Latency) float64 { return l.P50 }) }, Micros}
	latencyP99  = figure{"p99", func(r *Run) *float64 { return part(r.Latency, p99) }, Micros}
	latencyP999 = figure{"p99.9", func(r *Run) *float64 { return part(r.Latency, func(l Latency) float64 { return l.P999 }) }, Micros}
	confirmP99  = figure{"confirm p99", func(r *Run) *float64 { return part(r.Confirm, p99) }, Micros}
	brokerCPU   = figure{"broker CPU per message", (*Run).brokerNanosPerMessage, nanos}
	brokerRSS   = figure{"broker peak RSS", func(r *Run) *float64 { return part(r.Broker, func(u Usage) float64 { return float64(u.PeakRSS) }) }, size}
)

var peakAccepted = figure{"peak accepted", (*Run).peakAccepted, perSecond}

// peakAccepted is the highest mean rate of a stage.
func (r *Run) peakAccepted() (peak *float64) {
	for _, s := range r.Stages {
		if s.Accepted != nil && (peak == nil || *s.Accepted > *peak) {
			peak = s.Accepted
		}
	}
	return peak
}

// intakeDecides reports whether the scenario, and not the target, sets the rate of consuming.
func (r *Run) intakeDecides() bool {
	return r.Workload.ConsumerRate > 0 || r.Workload.Consumers == 0 && r.Workload.Producers > 0
}

// headline is the rate that tells targets apart.
func (r *Run) headline() figure {
	if r.intakeDecides() {
		return peakAccepted
	}
	return throughput
}

func p99(l Latency) float64 { return l.P99 }

func part[T any](whole *T, pick func(T) float64) *float64 {
	if whole == nil {
		return nil
	}
	return new(pick(*whole))
}

func (r *Run) brokerNanosPerMessage() *float64 {
	if r.Broker == nil || r.Received == 0 {
		return nil
	}
	return new(r.Broker.CPUSeconds * 1e9 / float64(r.Received))
}

// sound reports whether a run did the whole job, so that its figures count. One
// that only broke a threshold does: leaving it out would flatter the target.
func (r *Run) sound() bool {
	some := func(n *int64) bool { return n != nil && *n > 0 }
	return r.Error == "" && !r.Interrupted && !r.Unfinished && r.Corrupt == 0 &&
		!some(r.Lost) && !some(r.Duplicated) && !some(r.Reordered)
}

// rounds is the runs of one target: at least one.
type rounds []*Run

// byTarget groups runs, in the order in which their targets first appear.
func byTarget(runs []Run) (groups []rounds) {
	for i := range runs {
		run := &runs[i]
		if g := slices.IndexFunc(groups, func(g rounds) bool { return g[0].Target == run.Target }); g >= 0 {
			groups[g] = append(groups[g], run)
		} else {
			groups = append(groups, rounds{run})
		}
	}
	return groups
}

func (g rounds) where(keep func(*Run) bool) rounds {
	return slices.DeleteFunc(slices.Clone(g), func(r *Run) bool { return !keep(r) })
}

// values gives a figure of each sound run, from the least.
func (g rounds) values(f figure) (values []float64) {
	for _, run := range g.where((*Run).sound) {
		if value := f.of(run); value != nil {
			values = append(values, *value)
		}
	}
	slices.Sort(values)
	return values
}

func (g rounds) median(f figure) *float64 {
	values := g.values(f)
	n := len(values)
	if n == 0 {
		return nil
	}
	return new((values[(n-1)/2] + values[n/2]) / 2)
}

// typical is the run to draw: the sound one of median throughput, or else the first that started.
func (g rounds) typical() *Run {
	values := g.values(throughput)
	median := g.where(func(r *Run) bool {
		return r.sound() && (len(values) == 0 || r.Throughput != nil && *r.Throughput == values[len(values)/2])
	})
	return slices.Concat(median, g.where(func(r *Run) bool { return !r.NotStarted }), g)[0]
}

func (g rounds) flags() (flags []string) {
	sound := g.where((*Run).sound)
	switch {
	case g.typical().NotStarted:
		return []string{"did not start"}
	case len(sound) == 0:
		flags = append(flags, "no sound run")
	case len(sound) < len(g):
		flags = append(flags, fmt.Sprintf("%d of %d runs left out", len(g)-len(sound), len(g)))
	}
	if slices.ContainsFunc(sound, func(r *Run) bool { return len(r.Failures) > 0 }) {
		flags = append(flags, "failed a check")
	}
	if slices.ContainsFunc(sound, func(r *Run) bool { return r.Unsent > 0 }) {
		flags = append(flags, "fell behind")
	}
	if slices.ContainsFunc(g, func(r *Run) bool { return len(r.lessThanAsked()) > 0 }) {
		flags = append(flags, givesLess+" than asked")
	}
	return flags
}

// note is what stands beside a target's figures.
func (g rounds) note() string {
	notes := g.flags()
	if slices.ContainsFunc(g.typical().Shortfalls, givesMore.MatchString) {
		notes = append(notes, "gives more than asked")
	}
	if g.generatorBound() {
		notes = append(notes, "generator-bound")
	}
	return strings.Join(notes, ", ")
}

// BottleneckWarning begins the warning of a run that the generator limited.
const BottleneckWarning = "the generator was a bottleneck"

// generatorBound reports whether the generator limited enough of the sound runs to touch the median.
func (g rounds) generatorBound() bool {
	sound := g.where((*Run).sound)
	bound := sound.where(func(r *Run) bool {
		return slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.HasPrefix(w, BottleneckWarning) })
	})
	return len(bound) > 0 && 2*len(bound) >= len(sound)
}

const givesLess = "gives less"

// givesMore matches the shortfall of a target that cannot give as little as the scenario asks.
var givesMore = regexp.MustCompile(`more than (was )?asked`)

func (r *Run) lessThanAsked() []string {
	return slices.DeleteFunc(slices.Clone(r.Shortfalls), givesMore.MatchString)
}

func summarize(runs []Run) (summaries []Summary) {
	for _, g := range byTarget(runs) {
		s := Summary{
			Target: g[0].Target, Runs: len(g.where((*Run).sound)), Flags: g.flags(), PeakAccepted: g.median(peakAccepted),
			Throughput: g.median(throughput), P50: g.median(latencyP50), P99: g.median(latencyP99), P999: g.median(latencyP999),
			ConfirmP99: g.median(confirmP99), BrokerCPU: g.median(brokerCPU), BrokerRSS: g.median(brokerRSS),
		}
		if rates := g.values(throughput); len(rates) > 0 {
			s.Slowest, s.Fastest = &rates[0], &rates[len(rates)-1]
		}
		summaries = append(summaries, s)
	}
	return summaries
}
