package results

import (
	"fmt"
	"io"
	"slices"
)

// Summary holds the medians of one target's runs, leaving out those that were
// interrupted or ended by an error.
type Summary struct {
	Target     string   `json:"target"`
	Runs       int      `json:"runs"`
	Throughput *float64 `json:"throughput"`
	P50        *float64 `json:"p50_us"`
	P99        *float64 `json:"p99_us"`
	P999       *float64 `json:"p999_us"`
	ConfirmP99 *float64 `json:"confirm_p99_us"`
	BrokerCPU  *float64 `json:"broker_cpu_ns_per_message"` // per message received
	BrokerRSS  *float64 `json:"broker_peak_rss_bytes"`
}

// figures are the rows of a comparison.
var figures = []struct {
	name    string
	of      func(*Run) *float64
	summary func(*Summary) **float64
	format  func(float64) string
}{
	{"throughput", func(r *Run) *float64 { return r.Throughput },
		func(s *Summary) **float64 { return &s.Throughput }, perSecond},
	{"latency p50", func(r *Run) *float64 { return part(r.Latency, func(l Latency) float64 { return l.P50 }) },
		func(s *Summary) **float64 { return &s.P50 }, Micros},
	{"latency p99", func(r *Run) *float64 { return part(r.Latency, func(l Latency) float64 { return l.P99 }) },
		func(s *Summary) **float64 { return &s.P99 }, Micros},
	{"latency p99.9", func(r *Run) *float64 { return part(r.Latency, func(l Latency) float64 { return l.P999 }) },
		func(s *Summary) **float64 { return &s.P999 }, Micros},
	{"confirm p99", func(r *Run) *float64 { return part(r.Confirm, func(l Latency) float64 { return l.P99 }) },
		func(s *Summary) **float64 { return &s.ConfirmP99 }, Micros},
	{"broker CPU per message", (*Run).brokerNanosPerMessage,
		func(s *Summary) **float64 { return &s.BrokerCPU }, func(ns float64) string { return threeDigits(ns) + " ns" }},
	{"broker peak RSS", func(r *Run) *float64 { return part(r.Broker, func(u Usage) float64 { return float64(u.PeakRSS) }) },
		func(s *Summary) **float64 { return &s.BrokerRSS }, func(n float64) string { return byteCount(int64(n)) }},
}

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

// byTarget groups runs, in the order in which their targets first appear.
func byTarget(runs []Run) (groups [][]*Run) {
	for i := range runs {
		run := &runs[i]
		if g := slices.IndexFunc(groups, func(g []*Run) bool { return g[0].Target == run.Target }); g >= 0 {
			groups[g] = append(groups[g], run)
		} else {
			groups = append(groups, []*Run{run})
		}
	}
	return groups
}

func summarize(runs []Run) (summaries []Summary) {
	for _, group := range byTarget(runs) {
		s := Summary{Target: group[0].Target}
		whole := slices.DeleteFunc(group, func(r *Run) bool { return r.Interrupted || r.Error != "" })
		s.Runs = len(whole)
		for _, figure := range figures {
			var values []float64
			for _, run := range whole {
				if value := figure.of(run); value != nil {
					values = append(values, *value)
				}
			}
			*figure.summary(&s) = median(values)
		}
		summaries = append(summaries, s)
	}
	return summaries
}

func median(values []float64) *float64 {
	n := len(values)
	if n == 0 {
		return nil
	}
	slices.Sort(values)
	return new((values[(n-1)/2] + values[n/2]) / 2)
}

// WriteComparison writes each target's medians, the ratio of the first target
// to each other, and how every run ended. The report holds at least one run.
func (r Report) WriteComparison(w io.Writer) error {
	return writePage(w, func(p page) {
		r.Runs[0].writeHeading(p, "compared")
		r.writeMedians(p)
		for _, group := range byTarget(r.Runs) {
			p.row()
			p.row(group[0].Target)
			var rounds, warnings []string
			for _, run := range group {
				rounds = append(rounds, ifMeasured(run.Throughput, perSecond)+"   "+run.Verdict())
				warnings = append(warnings, run.Warnings...)
			}
			p.list("rounds", rounds)
			group[0].writeSettings(p)
			slices.Sort(warnings)
			p.list("warning", slices.Compact(warnings))
		}
	})
}

func (r Report) writeMedians(p page) {
	first, heading := r.Summaries[0], []string{"median"}
	for _, s := range r.Summaries {
		heading = append(heading, s.Target)
	}
	for _, s := range r.Summaries[1:] {
		heading = append(heading, fmt.Sprintf("%s / %s", first.Target, s.Target))
	}
	p.row(heading...)
	for _, figure := range figures {
		cells := []string{figure.name}
		for _, s := range r.Summaries {
			cells = append(cells, ifMeasured(*figure.summary(&s), figure.format))
		}
		for _, s := range r.Summaries[1:] {
			cells = append(cells, ratio(*figure.summary(&first), *figure.summary(&s)))
		}
		p.row(cells...)
	}
}

func ratio(a, b *float64) string {
	if a == nil || b == nil || *b == 0 {
		return "-"
	}
	return threeDigits(*a / *b) + "x"
}
