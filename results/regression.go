package results

import (
	"fmt"
	"io"
	"slices"
)

// Changes is how a report differs from an earlier one of the same scenario.
type Changes struct {
	Regressions []string
	rows        [][]string
}

// Against finds the medians that are worse than the baseline's by more than a
// tolerance, in percent. A figure or a target that has gone is a regression too.
// Targets are paired by name, unless each report has only one.
func (r Report) Against(baseline Report, tolerance float64) (c Changes, err error) {
	if was, is := baseline.lead(), r.lead(); !is.NotStarted && was.job() != is.job() {
		return c, fmt.Errorf("the runs did different jobs: %q and %q", was.job(), is.job())
	}
	olds, news := byTarget(baseline.Runs), byTarget(r.Runs)
	for _, before := range olds {
		i := slices.IndexFunc(news, func(g rounds) bool { return g[0].Target == before[0].Target || len(olds)+len(news) == 2 })
		if i < 0 {
			c.Regressions = append(c.Regressions, before[0].Target+" was not run")
			continue
		}
		c.compare(before, news[i], tolerance)
	}
	if len(c.rows)+len(c.Regressions) == 0 {
		return c, fmt.Errorf("the baseline has no sound run of %s to compare with", baseline.lead().Scenario)
	}
	return c, nil
}

// job is what must be the same for two runs' figures to be compared.
func (r *Run) job() string { return r.Scenario + ": " + r.Workload.describe() }

func (c *Changes) compare(before, after rounds, tolerance float64) {
	target := after[0].Target
	if failed := after.where(func(r *Run) bool { return !r.passed() }); len(failed) > 0 && !slices.ContainsFunc(before, func(r *Run) bool { return !r.passed() }) {
		c.Regressions = append(c.Regressions, target+" passed before, and now: "+failed[0].Verdict())
	}
	rate := before.typical().headline()
	for _, f := range []figure{rate, latencyP50, latencyP99, confirmP99} {
		was, is := before.median(f), after.median(f)
		if was == nil || *was == 0 {
			continue
		}
		change, regressed := "-", true
		if is != nil {
			percent := 100 * (*is - *was) / *was
			change, regressed = fmt.Sprintf("%+.1f%%", percent), percent > tolerance
			if f.name == rate.name {
				regressed = -percent > tolerance
			}
		}
		verdict := "ok"
		if regressed {
			verdict = "REGRESSED"
			c.Regressions = append(c.Regressions, fmt.Sprintf("%s: %s went from %s to %s", target, f.name, f.format(*was), ifMeasured(is, f.format)))
		}
		c.rows = append(c.rows, []string{target, f.name, f.format(*was), before.spread(f), ifMeasured(is, f.format), after.spread(f), change, verdict})
	}
}

// WriteTable writes each figure before and after.
func (c Changes) WriteTable(w io.Writer) error {
	return writePage(w, func(p page) {
		p.row("target", "median", "baseline", "spread", "now", "spread", "change", "verdict")
		for _, row := range c.rows {
			p.row(row...)
		}
	})
}
