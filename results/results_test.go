package results

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
)

// written returns what write writes, with each gap between columns as " | ".
func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`   +`).ReplaceAllString(out.String(), " | ")
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestTable(t *testing.T) {
	zero := new(int64(0))
	run := Run{
		Seconds: 2, Sent: 1500, Confirmed: new(int64(1500)), Received: 1500, Lost: zero, Duplicated: zero, Reordered: zero,
		Stages:  []Stage{{Name: "peak", Seconds: 1.5, Offered: new(1000.0), Sent: 999.6, Accepted: new(990.0), Consumed: new(100.0), Backlog: new(int64(1335))}},
		Latency: &Latency{P50: 204.3, P90: 999.7, P99: 12_345, P999: 999_900, Max: 61e6},
		Broker:  &Usage{CPUSeconds: 0.5, PeakRSS: 64 << 20},
	}
	mustContain(t, written(t, run.WriteTable),
		"peak | 1.50 s | 1,000/s | 1,000/s | 990/s | 100/s | 1,335",
		"to the consumer | 204 µs | 1.00 ms | 12.3 ms | 1.00 s | 61.0 s",
		"broker | CPU 25% of a core, peak RSS 64 MiB",
		"lost 0, duplicated 0, reordered 0", "PASSED")
}

func TestWhatWasNotMeasuredIsNeverZero(t *testing.T) {
	run := Run{Stages: []Stage{{Name: "steady"}}}
	mustContain(t, written(t, run.WriteTable),
		"max | 0/s | not measured", "to the confirm | not measured", "time to drain | not measured",
		"spilled to disk | not measured", "confirmed not measured", "lost not measured", "broker | not measured")

	var file struct{ Runs []map[string]any }
	var out strings.Builder
	if err := NewReport("v", []Run{run}).WriteJSON(&out); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(out.String()), &file); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"confirmed", "lost", "duplicated", "reordered", "throughput", "latency_us", "broker"} {
		if value, present := file.Runs[0][key]; !present || value != nil {
			t.Errorf("%s is %v, want null", key, value)
		}
	}
}

func TestTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2Jb\tc\r\u009b\xff"
	run := Run{Target: hostile, BrokerVersion: hostile, Error: hostile, Stages: []Stage{{Name: hostile}}}
	var progress strings.Builder
	NewProgressLine(&progress).Update(Progress{Target: hostile, Stage: hostile, Elapsed: time.Second})
	for _, text := range []string{written(t, run.WriteTable), written(t, NewReport("v", []Run{run}).WriteComparison), progress.String()} {
		if strings.ContainsAny(text, "\x1b\t\r\u009b") || !strings.Contains(text, "a [2Jb c") {
			t.Errorf("wrote %q", text)
		}
	}
}

func TestComparisonHasMediansAndRatios(t *testing.T) {
	var runs []Run
	for _, rate := range []float64{900, 100, 500} {
		runs = append(runs,
			Run{Target: "a", Throughput: new(rate), Confirm: &Latency{P99: 7}},
			Run{Target: "b", Throughput: new(rate / 5), Shortfalls: []string{"stores nothing"}})
	}
	runs = append(runs, Run{Target: "a", Throughput: new(1.0), Interrupted: true})
	mustContain(t, written(t, NewReport("v", runs).WriteComparison),
		"a | 500/s | 1 of 4 runs left out | 160% | 1.00x", "b | 100/s | gives less than asked | 160% | 5.00x", "7 µs | not measured",
		"gives less | stores nothing", "INTERRUPTED")
}

func TestProgressOffATerminalIsALineASecond(t *testing.T) {
	var out strings.Builder
	line := NewProgressLine(&out)
	for i := range int64(125) {
		line.Update(Progress{Target: "local", Stage: "peak", Elapsed: time.Duration(i) * 20 * time.Millisecond, Sent: 100 * i, Received: 10 * i, Backlog: 90 * i})
	}
	line.Clear()
	const want = "1.0s peak in 5,000/s out 500/s backlog 4,500 local 2.0s peak in 5,000/s out 500/s backlog 9,000 local"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want || strings.Count(out.String(), "\n") != 2 {
		t.Errorf("wrote %q", out.String())
	}
}
