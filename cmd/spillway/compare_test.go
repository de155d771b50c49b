package main

import (
	"strings"
	"testing"
)

func TestCompareRunsRoundsAndDiscardsTheWarmUp(t *testing.T) {
	p := startLoad(t, "", strings.Fields("compare durable --messages 5000 --rounds 2 --warmup-rounds 1 --json result.json --target inproc --target local?label=tcp")...)
	p.finish(0)
	report := p.report()
	if len(report.Runs) != 4 || report.Summaries[1].Target != "tcp" || report.Summaries[1].Runs != 2 {
		t.Errorf("got %+v", report)
	}
	if out := p.stdout.String(); !strings.Contains(out, "1.00x") || strings.Count(out, "PASSED") != 4 {
		t.Errorf("printed:\n%s", out)
	}
}

func TestCompareOutlivesATargetThatCannotStart(t *testing.T) {
	p := startLoad(t, "", strings.Fields("compare durable --messages 5000 --rounds 1 --json result.json --target unix:absent.sock --target inproc")...)
	p.finish(exitFailure)
	if s := p.report().Summaries; len(s) != 2 || s[0].Flags[0] != "did not start" || s[1].Throughput == nil {
		t.Errorf("got %+v", s)
	}
}
