package results

import (
	"strings"
	"testing"
	"time"
)

func TestTheVerdictSaysWhatHeldALoserBack(t *testing.T) {
	slow := steadyRun("b", 100, time.Millisecond)
	slow.Shortfalls, slow.Warnings = []string{"it syncs, which is more than was asked"}, []string{BottleneckWarning + ", and how"}
	report := reportOf(steadyRun("a", 900, time.Millisecond), slow)
	mustContain(t, strings.Join(report.section().Caveats, "\n"), "b: it syncs", "b may do better")
	mustContain(t, written(t, report.WriteComparison), "100/s | gives more than asked, generator-bound")
}

func TestALeadWithinTheSpreadSaysSo(t *testing.T) {
	var runs []Run
	for target, rates := range map[string][]float64{"a": {900, 1100}, "b": {800, 950}, "c": {100, 200}} {
		for _, rate := range rates {
			runs = append(runs, steadyRun(target, rate, time.Millisecond))
		}
	}
	if got := reportOf(runs...).leaders(); got != " a had the highest throughput: 1,000/s. Its runs overlap those of b." {
		t.Errorf("got %q", got)
	}
}

func TestUnlikeGuaranteesAreNotMerged(t *testing.T) {
	a, b := steadyRun("a", 100, time.Millisecond), steadyRun("a", 100, time.Millisecond)
	a.Workload.Durability, b.Workload.Durability, b.Started = "synced", "transient", b.Started.Add(time.Millisecond)
	if _, err := Merge([]Report{reportOf(a), reportOf(b)}); err == nil || !strings.Contains(err.Error(), "different jobs") {
		t.Errorf("got %v", err)
	}
}

func TestProgressGivesNoRateForOtherPeoplesConsumers(t *testing.T) {
	var out strings.Builder
	NewProgressLine(&out).Update(Progress{Elapsed: time.Second, Sent: 5, NoConsumers: true})
	mustContain(t, out.String(), "out not measured")
}
