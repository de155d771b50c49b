package main

import (
	"strings"
	"testing"
)

func TestCompareRunsRoundsAndPrintsRatios(t *testing.T) {
	p := startLoad(t, "", strings.Fields("compare durable --messages 5000 --rounds 2 --json result.json --target inproc --target local?label=tcp")...)
	p.finish(0)
	report := p.report()
	if len(report.Runs) != 4 || report.Summaries[1].Target != "tcp" || report.Summaries[1].Runs != 2 {
		t.Errorf("got %+v", report)
	}
	if out := p.stdout.String(); !strings.Contains(out, "inproc / tcp") || strings.Count(out, "PASSED") != 4 {
		t.Errorf("printed:\n%s", out)
	}
}
