package results

import (
	"fmt"
	"io"
	"slices"
	"strconv"
)

const soundRuns = "Medians of sound runs: a run that failed its audit, stalled, was interrupted or met an error is left out. " +
	"Spread is the range of those runs over their median. A ratio is the first target's figure over this one's."

// WriteComparison writes each target's medians, the ratio of the first target
// to each other, and how every run ended. The report holds at least one run.
func (r Report) WriteComparison(w io.Writer) error {
	return writePage(w, func(p page) {
		r.lead().writeHeading(p, "compared")
		r.writeMedians(p)
		p.row()
		p.row(soundRuns)
		for _, g := range byTarget(r.Runs) {
			p.row()
			p.row(g[0].Target)
			var lines []string
			for _, run := range g {
				lines = append(lines, ifMeasured(r.lead().headline().of(run), perSecond)+"   "+run.Verdict())
			}
			p.list("rounds", lines)
			g.typical().writeSettings(p)
			p.list("warning", g.warnings())
		}
	})
}

// WriteText writes the table of a single run, or else the comparison.
func (r Report) WriteText(w io.Writer) error {
	if len(r.Runs) == 1 {
		return r.Runs[0].WriteTable(w)
	}
	return r.WriteComparison(w)
}

// lead is the run that describes the scenario: the first that started.
func (r Report) lead() *Run {
	return &r.Runs[max(slices.IndexFunc(r.Runs, func(run Run) bool { return !run.NotStarted }), 0)]
}

func (r Report) writeMedians(p page) {
	rate := r.lead().headline()
	p.row("target", rate.name, "note", "spread", "ratio", "p50", "p99", "p99 spread", "p99 ratio", "p99.9", "confirm p99", "broker CPU/msg", "broker RSS")
	groups := byTarget(r.Runs)
	for _, g := range groups {
		median := func(f figure) string { return ifMeasured(g.median(f), f.format) }
		ratioOf := func(f figure) string { return ratio(groups[0].median(f), g.median(f)) }
		p.row(g[0].Target, median(rate), g.note(), g.spread(rate), ratioOf(rate),
			median(latencyP50), median(latencyP99), g.spread(latencyP99), ratioOf(latencyP99),
			median(latencyP999), median(confirmP99), median(brokerCPU), median(brokerRSS))
	}
}

func (g rounds) writeRounds(p page) {
	rate := g.typical().headline()
	p.row("round", rate.name, "p99", "counted", "verdict")
	for i, run := range g {
		counted := "yes"
		if !run.sound() {
			counted = "no"
		}
		p.row(strconv.Itoa(i+1), ifMeasured(rate.of(run), perSecond), ifMeasured(latencyP99.of(run), Micros), counted, run.Verdict())
	}
}

func (g rounds) warnings() (warnings []string) {
	for _, run := range g {
		warnings = append(warnings, run.Warnings...)
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func (g rounds) spread(f figure) string {
	values := g.values(f)
	if len(values) < 2 || *g.median(f) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*(values[len(values)-1]-values[0]) / *g.median(f))
}

func ratio(a, b *float64) string {
	if a == nil || b == nil || *b == 0 {
		return "-"
	}
	return threeDigits(*a / *b) + "x"
}
