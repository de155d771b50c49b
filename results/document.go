package results

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// section is what HTML and Markdown say about one result file.
type section struct {
	Title, Description, Workload string

	Verdict string
	Tone    string     // good, mixed or bad
	Caveats []string   // that qualify the verdict
	Figures [][]string // the main ones of a single run, as name and value
	Medians [][]string // of several runs
	Method  string
	Targets []targetPart
	Setup   [][]string
	Command string

	Charts func() [][]byte
}

// targetPart is a target's rounds, and its typical run in full.
type targetPart struct {
	Name, Flags, Shown string

	Rounds, Stages, Latencies, Facts [][]string

	Charts func() [][]byte
}

func (r Report) title() string {
	lead := r.lead()
	if lead.NotStarted {
		return lead.Scenario
	}
	return fmt.Sprintf("%s, %s B, %s", lead.Scenario, humanize.Comma(lead.Workload.Size), lead.Workload.Durability)
}

func (r Report) section() section {
	lead := r.lead()
	s := section{Title: r.title(), Description: lead.Workload.Description, Command: r.Command, Charts: r.charts}
	s.Setup = rowsOf(func(p page) {
		p.row("generator's host", r.Host.describe())
		p.row("generator", "spillway "+r.Generator+", "+r.Host.GoVersion)
		if !lead.NotStarted {
			s.Workload = lead.Workload.describe()
			p.row("started", lead.Started.UTC().Format("2 January 2006, 15:04 MST"))
		}
	})
	s.Verdict, s.Tone = r.verdict()
	for _, g := range byTarget(r.Runs) {
		s.Targets = append(s.Targets, g.part())
		for _, shortfall := range g.typical().lessThanAsked() {
			s.Caveats = append(s.Caveats, fmt.Sprintf("%s %s than asked: %s", g[0].Target, givesLess, shortfall))
		}
		if len(r.Runs) > 1 {
			s.Caveats = append(s.Caveats, g.handicaps()...)
		}
		if failed := g.where(func(r *Run) bool { return !r.passed() }); len(failed) > 0 && len(r.Runs) > 1 {
			s.Caveats = append(s.Caveats, fmt.Sprintf("%s, in %d of %s: %s", g[0].Target, len(failed), plural(len(g), "run"), failed[0].Verdict()))
		}
	}
	if len(r.Runs) > 1 {
		s.Medians, s.Method = rowsOf(r.writeMedians), soundRuns
		return s
	}
	s.Title += " on " + lead.Target
	s.Caveats = append(s.Caveats, lead.Warnings...)
	s.Figures = [][]string{
		{lead.headline().name, ifMeasured(lead.headline().of(lead), perSecond)},
		{"end-to-end p99", ifMeasured(latencyP99.of(lead), Micros)},
		{"confirm p99", ifMeasured(confirmP99.of(lead), Micros)},
		{"peak backlog", ifMeasured(lead.PeakBacklog, humanize.Comma)},
		{"time to drain", ifMeasured(lead.DrainSeconds, seconds)},
		{"lost", ifMeasured(lead.Lost, humanize.Comma)},
	}
	if lead.HighestRate > 0 {
		s.Figures[0] = []string{"highest rate that held", perSecond(float64(lead.HighestRate))}
	}
	return s
}

// handicaps is why a target may do better than its figures say.
func (g rounds) handicaps() (caveats []string) {
	for _, shortfall := range g.typical().Shortfalls {
		if givesMore.MatchString(shortfall) {
			caveats = append(caveats, g[0].Target+": "+shortfall)
		}
	}
	if g.generatorBound() {
		caveats = append(caveats, g[0].Target+" may do better than this: "+BottleneckWarning)
	}
	return caveats
}

func (r Report) verdict() (text, tone string) {
	passed, tone := 0, "good"
	for _, run := range r.Runs {
		if run.passed() {
			passed++
		}
		if !run.passed() || !run.sound() || run.Lost == nil || len(run.lessThanAsked()) > 0 {
			tone = "mixed"
		}
	}
	if passed == 0 {
		tone = "bad"
	}
	if len(r.Runs) == 1 {
		return r.Runs[0].Verdict(), tone
	}
	return fmt.Sprintf("%d of %d runs passed.", passed, len(r.Runs)) + r.leaders(), tone
}

// leaders names the best of the targets that did what the scenario asks. Where
// the scenario sets the rate, throughput tells little, and latency decides.
func (r Report) leaders() string {
	f, best, sign := latencyP99, "lowest p99", -1.0
	if r.lead().intakeDecides() {
		f, best = confirmP99, "lowest confirm p99"
	}
	for _, stage := range r.lead().Stages {
		if stage.Offered == nil {
			f = r.lead().headline()
			best, sign = "highest "+f.name, 1
		}
	}
	var leader rounds
	groups, among := byTarget(r.Runs), ""
	for _, g := range groups {
		if len(g.flags()) > 0 {
			among = " of the unflagged targets"
		} else if g.median(f) != nil && (leader == nil || sign**g.median(f) > sign**leader.median(f)) {
			leader = g
		}
	}
	if leader == nil || len(groups) == 1 {
		return ""
	}
	text, lead := fmt.Sprintf(" %s had the %s%s: %s.", leader[0].Target, best, among, f.format(*leader.median(f))), leader.values(f)
	for _, g := range groups {
		if v := g.values(f); g[0] != leader[0] && len(g.flags()) == 0 && len(v) > 0 && v[0] <= lead[len(lead)-1] && lead[0] <= v[len(v)-1] {
			text += fmt.Sprintf(" Its runs overlap those of %s.", g[0].Target)
		}
	}
	return text
}

func (g rounds) part() targetPart {
	run := g.typical()
	t := targetPart{Name: run.Target, Flags: g.note(), Rounds: rowsOf(g.writeRounds), Charts: run.charts}
	if run.NotStarted {
		return t
	}
	if len(g) > 1 {
		t.Shown = fmt.Sprintf("What follows is round %d.", run.Round)
	}
	t.Stages, t.Latencies = rowsOf(run.writeStages), rowsOf(run.writeLatencies)
	t.Facts = rowsOf(func(p page) {
		run.writeTotals(p)
		run.writeSettings(p)
		p.list("warning", g.warnings())
	})
	return t
}
