package results

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// column is one field of a run's row in a CSV file.
type column struct{ name, value string }

// WriteCSV writes one row for each run.
func WriteCSV(w io.Writer, reports []Report) error {
	var rows [][]string
	for _, report := range reports {
		for _, run := range report.Runs {
			var names, values []string
			for _, c := range run.columns() {
				names, values = append(names, c.name), append(values, c.value)
			}
			if rows == nil {
				rows = append(rows, names)
			}
			rows = append(rows, values)
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func (r *Run) columns() []column {
	figures := []column{
		{"started", r.Started.Format(time.RFC3339)}, {"seconds", number(&r.Seconds)}, {"size_bytes", number(&r.Workload.Size)},
		{"sent", number(&r.Sent)}, {"confirmed", number(r.Confirmed)}, {"refused", number(&r.Refused)}, {"received", number(&r.Received)},
		{"unsent", number(&r.Unsent)}, {"lost", number(r.Lost)}, {"duplicated", number(r.Duplicated)}, {"reordered", number(r.Reordered)},
		{"throughput", number(r.Throughput)}, {"peak_accepted", number(r.peakAccepted())}, {"peak_backlog", number(r.PeakBacklog)}, {"drain_seconds", number(r.DrainSeconds)},
		{"p50_us", number(latencyP50.of(r))}, {"p99_us", number(latencyP99.of(r))}, {"p999_us", number(latencyP999.of(r))},
		{"max_us", number(part(r.Latency, func(l Latency) float64 { return l.Max }))}, {"confirm_p99_us", number(confirmP99.of(r))},
		{"broker_cpu_ns_per_message", number(brokerCPU.of(r))}, {"broker_peak_rss_bytes", number(brokerRSS.of(r))},
		{"generator_cpu_seconds", number(part(r.Generator, func(u Usage) float64 { return u.CPUSeconds }))},
	}
	if r.NotStarted {
		for i := range figures {
			figures[i].value = notMeasured
		}
	}
	return slices.Concat([]column{
		{"scenario", spreadsheetText(r.Scenario)}, {"target", spreadsheetText(r.Target)}, {"version", spreadsheetText(r.BrokerVersion)},
		{"round", strconv.Itoa(max(r.Round, 1))}, {"sound", strconv.FormatBool(r.sound())},
	}, figures, []column{
		{"verdict", spreadsheetText(r.Verdict())}, {"shortfalls", spreadsheetText(strings.Join(r.Shortfalls, "; "))},
	})
}

func number[T int64 | float64](n *T) string {
	return ifMeasured(n, func(n T) string { return strings.TrimSuffix(strconv.FormatFloat(float64(n), 'f', 3, 64), ".000") })
}

// spreadsheetText keeps text from being taken for a formula.
func spreadsheetText(text string) string {
	text = strings.TrimSpace(printable(text))
	if strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// WriteHistogramLog writes every interval's latencies, in nanoseconds, as an
// HdrHistogram log. The end-to-end latency of a single run has no tag, which is
// what the format's tools read by default. Several runs are tagged by name.
func WriteHistogramLog(w io.Writer, reports []Report) error {
	type line struct {
		start float64
		text  string
	}
	var lines []line
	base, several := reports[0].lead().Started.Truncate(time.Second), len(reports) > 1 || len(reports[0].Runs) > 1
	for _, report := range reports {
		if started := report.lead().Started; started.Before(base) && !started.IsZero() {
			base = started.Truncate(time.Second)
		}
	}
	for _, report := range reports {
		for _, run := range report.Runs {
			tags := [2]string{"", "Tag=confirm,"}
			if several {
				name := "Tag=" + tagText(fmt.Sprintf("%s/%s/%d", run.Scenario, run.Target, max(run.Round, 1)))
				tags = [2]string{name + ",", name + "/confirm,"}
			}
			for _, s := range run.Timeline {
				start := run.Started.Sub(base).Seconds() + s.Start
				for i, l := range []*Latency{s.Latency, s.Confirm} {
					if l != nil && l.HDR != "" {
						lines = append(lines, line{start, fmt.Sprintf("%s%.3f,%.3f,%.3f,%s\n", tags[i], start, s.Seconds, l.Max/1e3, l.HDR)})
					}
				}
			}
		}
	}
	if len(lines) == 0 {
		return errors.New("the results hold no histograms")
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.start, b.start) })
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "#[Histogram log format version 1.3]\n#[StartTime: %[1]d.000 (seconds since epoch)]\n#[BaseTime: %[1]d.000 (seconds since epoch)]\n", base.Unix())
	fmt.Fprintln(out, `"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"`)
	for _, l := range lines {
		fmt.Fprint(out, l.text)
	}
	return out.Flush()
}

// tagText drops what would end a tag.
func tagText(text string) string {
	return strings.Join(strings.FieldsFunc(printable(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), "_")
}
