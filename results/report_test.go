package results

import (
	"encoding/csv"
	"encoding/xml"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

func latencyOf(d time.Duration, count int64) *Latency {
	h := NewHistogram(3)
	_ = h.RecordValues(int64(d), count)
	return NewLatency(h)
}

// steadyRun is a clean run of four seconds, in which every message took as long.
func steadyRun(target string, rate float64, took time.Duration) Run {
	n, zero := int64(4*rate), new(int64(0))
	run := Run{
		Target: target, Scenario: "steady", Workload: Workload{Size: 100, Producers: 1, Consumers: 1},
		Started: time.Unix(1_800_000_000, 0), Seconds: 4, Sent: n, Confirmed: &n, Received: n, Lost: zero, Duplicated: zero, Reordered: zero,
		Throughput: &rate, Latency: latencyOf(took, n), Stages: []Stage{{Name: "all", Seconds: 4, Sent: rate, Accepted: &rate}},
	}
	for i := range 4 {
		run.Timeline = append(run.Timeline, Sample{
			Start: float64(i), Seconds: 1, Sent: rate, Accepted: new(rate), Consumed: new(rate), Backlog: new(int64(10)), Latency: latencyOf(took, n/4),
		})
	}
	return run
}

func reportOf(runs ...Run) Report { return NewReport("v", runs) }

func as(t *testing.T, write func(io.Writer, []Report) error, reports ...Report) string {
	t.Helper()
	return written(t, func(w io.Writer) error { return write(w, reports) })
}

func near(got, want float64) bool { return math.Abs(got-want) <= want/100 }

func TestOnlySoundRunsCount(t *testing.T) {
	for name, spoil := range map[string]func(*Run){
		"lost":       func(r *Run) { r.Lost = new(int64(1)) },
		"duplicated": func(r *Run) { r.Duplicated = new(int64(1)) },
		"reordered":  func(r *Run) { r.Reordered = new(int64(1)) },
		"corrupt":    func(r *Run) { r.Corrupt = 1 },
		"stalled":    func(r *Run) { r.Unfinished = true },
		"error":      func(r *Run) { r.Error = "reset" },
	} {
		bad := steadyRun("a", 9000, time.Millisecond)
		spoil(&bad)
		if s := reportOf(bad, steadyRun("a", 100, time.Millisecond)).Summaries[0]; *s.Throughput != 100 || s.Flags[0] != "1 of 2 runs left out" {
			t.Errorf("%s: got %+v", name, s)
		}
	}
	slow := steadyRun("a", 100, time.Second)
	slow.Failures, slow.Unsent = []string{"p99 is over its threshold"}, 5
	if s := reportOf(slow).Summaries[0]; s.Runs != 1 || strings.Join(s.Flags, ", ") != "failed a check, fell behind" {
		t.Errorf("got %+v", s)
	}
}

func TestTheVerdictPassesOverATargetThatGivesLess(t *testing.T) {
	less, more := steadyRun("less", 900, time.Millisecond), steadyRun("more", 500, time.Millisecond)
	less.Shortfalls, more.Shortfalls = []string{"stores nothing"}, []string{"gives more than asked: it syncs"}
	report := reportOf(less, more, steadyRun("plain", 100, time.Millisecond), Run{Target: "absent", NotStarted: true, Error: "refused"})
	for _, text := range []string{as(t, WriteHTML, report), as(t, WriteMarkdown, report)} {
		mustContain(t, text, "3 of 4 runs passed. more had the highest throughput of the unflagged targets: 500/s.",
			"less gives less than asked: stores nothing", "did not start")
	}
	mustContain(t, written(t, report.WriteThroughputChart), "900/s (gives less than asked)", "not measured (did not start)")
	mustContain(t, as(t, WriteCSV, report), "absent,,1,false,not measured,not measured,not measured,not measured")
}

func TestLimitedConsumersAreComparedByWhatWasAccepted(t *testing.T) {
	run := steadyRun("a", 100, time.Millisecond)
	run.Workload.ConsumerRate, run.Stages[0].Accepted = 100, new(7000.0)
	mustContain(t, written(t, reportOf(run, run).WriteComparison), "target | peak accepted", "a | 7,000/s")
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "=1+1 <b>&|[a](b)\n\"x\","
	run := steadyRun(text, 100, time.Millisecond)
	run.Scenario, run.BrokerVersion, run.Shortfalls, run.Stages[0].Name = text, text, []string{text}, text
	report := reportOf(run, run)
	report.Command = text

	if page := as(t, WriteHTML, report, reportOf(run)); strings.Contains(page, "<b>&") || !strings.Contains(page, "&lt;b&gt;&amp;") {
		t.Errorf("HTML holds markup:\n%s", page)
	}
	mustContain(t, as(t, WriteMarkdown, report), `| \=1+1 \<b\>\&\|\[a\](b) "x", |`)
	rows, err := csv.NewReader(strings.NewReader(as(t, WriteCSV, report))).ReadAll()
	if err != nil || len(rows) != 3 {
		t.Fatal(rows, err)
	}
	for _, cell := range rows[1] {
		if strings.HasPrefix(cell, "=") {
			t.Errorf("%q is a formula", cell)
		}
	}
	for _, draw := range []func(io.Writer) error{report.WriteThroughputChart, func(w io.Writer) error { return report.WritePeakChart(w, "") }} {
		svg := written(t, draw)
		if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || strings.Contains(svg, "font-family:") {
			t.Errorf("%v in %s", err, svg)
		}
	}
}

func TestAResultFileReadsBack(t *testing.T) {
	var file strings.Builder
	report := reportOf(steadyRun("a", 100, time.Millisecond))
	if err := report.WriteJSON(&file); err != nil {
		t.Fatal(err)
	}
	read, err := ReadJSON([]byte("\ufeff" + file.String()))
	if err != nil || as(t, WriteHTML, read) != as(t, WriteHTML, report) {
		t.Errorf("it reads differently: %v", err)
	}
	for text, want := range map[string]string{
		"": "not a result file", "{}": "no runs", `{"format": 99}`: "format is 99",
		strings.Replace(file.String(), "HISTF", "HISTG!", 1): "damaged histogram",
	} {
		if _, err := ReadJSON([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheHistogramLogHoldsEveryMessage(t *testing.T) {
	log := hdrhistogram.NewHistogramLogReader(strings.NewReader(as(t, WriteHistogramLog, reportOf(steadyRun("a", 100, time.Millisecond)))))
	all := NewHistogram(3)
	for {
		h, err := log.NextIntervalHistogram()
		if err != nil {
			t.Fatal(err)
		} else if h == nil {
			break
		}
		all.Merge(h)
	}
	if all.TotalCount() != 400 || !near(float64(all.ValueAtPercentile(50)), 1e6) {
		t.Errorf("got %+v", NewLatency(all))
	}
}

func TestMergeSumsCountsAndMergesHistograms(t *testing.T) {
	fast, slow := steadyRun("a", 900, time.Millisecond), steadyRun("a", 100, time.Second)
	slow.Started, slow.Confirmed = slow.Started.Add(500*time.Millisecond), nil
	merged, err := Merge([]Report{reportOf(slow), reportOf(fast)})
	if err != nil {
		t.Fatal(err)
	}
	run := merged.Runs[0]
	if run.Sent != 4000 || run.Confirmed != nil || *run.Throughput != 1000 || !near(run.Latency.P50, 1e3) || !near(run.Latency.P99, 1e6) {
		t.Errorf("got %+v, %+v", run, run.Latency)
	}
	var sent float64
	var timed int64
	for _, s := range run.Timeline {
		if sent, timed = sent+s.Sent*s.Seconds, timed+s.Latency.Count; *s.Backlog != 20 {
			t.Errorf("the backlog at %v s is %d", s.Start, *s.Backlog)
		}
	}
	if !near(sent, 4000) || timed != 4000 {
		t.Errorf("the timeline sends %v and times %d", sent, timed)
	}

	slow.Started = slow.Started.Add(time.Minute)
	for want, other := range map[string]Run{"twice": fast, "not side by side": slow, "different jobs": {Scenario: "other"}} {
		if _, err := Merge([]Report{reportOf(fast), reportOf(other)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRegressions(t *testing.T) {
	baseline := reportOf(steadyRun("a", 1000, time.Millisecond))
	lossy := steadyRun("a", 1000, time.Millisecond)
	lossy.Lost, lossy.Failures = new(int64(1)), []string{"1 lost"}
	for _, c := range []struct {
		now  Run
		want string
	}{
		{steadyRun("a", 950, 1050*time.Microsecond), ""},
		{steadyRun("renamed", 5000, time.Microsecond), ""},
		{steadyRun("a", 800, time.Millisecond), "throughput went from 1,000/s to 800/s"},
		{steadyRun("a", 1000, 2*time.Millisecond), "p99 went from 1.00 ms to 2.00 ms"},
		{lossy, "passed before, and now: FAILED: 1 lost"},
	} {
		changes, err := reportOf(c.now).Against(baseline, 10)
		if got := strings.Join(changes.Regressions, "; "); err != nil || !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
	lossy.Workload.Size++
	if _, err := reportOf(lossy).Against(baseline, 10); err == nil {
		t.Error("compared different jobs")
	}
}
