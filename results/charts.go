package results

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/results/chart"
)

// In points. A chart in a page is narrow enough to read on a phone.
const (
	pageChartWidth, pageChartHeight = 420, 250
	wideChartWidth, wideChartHeight = 640, 380
)

// WritePeakChart draws the rates and backlog of a target's typical run as SVG.
// An empty name means the first target.
func (r Report) WritePeakChart(w io.Writer, target string) error {
	for _, g := range byTarget(r.Runs) {
		if run := g.typical(); target == "" || target == run.Target {
			title := printable(run.Scenario + " on " + run.Target)
			return writeChart(w, chart.Lines(title, wideChartWidth, wideChartHeight, run.timeAxis(), run.rates(), run.backlog()), "the run has no timeline")
		}
	}
	return fmt.Errorf("no target is called %q", target)
}

// WriteThroughputChart draws each target's median throughput as SVG, or its peak
// accepted rate where the scenario limits the consumers.
func (r Report) WriteThroughputChart(w io.Writer) error {
	rate := r.lead().headline()
	return writeChart(w, r.bars(printable(r.title())+": "+rate.name+", in messages a second", wideChartWidth, rate), "no sound run measured its "+rate.name)
}

func writeChart(w io.Writer, svg []byte, whyNone string) error {
	if svg == nil {
		return errors.New(whyNone)
	}
	_, err := w.Write(svg)
	return err
}

// bars keeps the targets' order. A flagged target's bar is grey, and says why.
func (r Report) bars(title string, width float64, f figure) []byte {
	var bars []chart.Bar
	for _, g := range byTarget(r.Runs) {
		bar := chart.Bar{Name: printable(g[0].Target), Label: ifMeasured(g.median(f), f.format), Color: chart.Blue}
		if values := g.values(f); len(values) > 0 {
			bar.Value, bar.Low, bar.High = *g.median(f), values[0], values[len(values)-1]
		}
		if note := g.note(); note != "" {
			bar.Label += " (" + note + ")"
		}
		if len(g.flags()) > 0 {
			bar.Color = chart.Grey
		}
		bars = append(bars, bar)
	}
	if !slices.ContainsFunc(bars, func(b chart.Bar) bool { return b.Value > 0 }) {
		return nil
	}
	return chart.Bars(title, width, bars)
}

// charts compares the targets.
func (r Report) charts() [][]byte {
	var curves []chart.Series
	rate := r.lead().headline()
	for i, g := range byTarget(r.Runs) {
		if run := g.typical(); run.sound() {
			curve := percentiles(printable(run.Target), chart.Palette[i%len(chart.Palette)], run.Latency)
			curve.Dashed = len(run.lessThanAsked()) > 0
			curves = append(curves, curve)
		}
	}
	return [][]byte{
		r.bars("Median and range of "+rate.name, pageChartWidth, rate),
		percentileChart("End-to-end latency by percentile", pageChartHeight+10*float64(len(curves)), curves...),
	}
}

func (r *Run) charts() [][]byte {
	overTime := func(title string, panel chart.Panel) []byte {
		return chart.Lines(title, pageChartWidth, pageChartHeight, r.timeAxis(), panel)
	}
	latency := func(name string, c color.NRGBA, pick func(Latency) float64) chart.Series {
		return r.series(name, c, func(s Sample) *float64 { return part(s.Latency, pick) })
	}
	confirm := r.series("confirm p99", chart.Green, func(s Sample) *float64 { return part(s.Confirm, p99) })
	mebibytes := func(n int64) float64 { return float64(n) / (1 << 20) }
	return [][]byte{
		overTime("Messages a second", r.rates()),
		overTime("Backlog", r.backlog()),
		overTime("Latency over time", chart.Panel{Log: true, Label: roundMicros, Series: []chart.Series{
			latency("max", chart.Grey, func(l Latency) float64 { return l.Max }), latency("p99", chart.Red, p99),
			latency("p50", chart.Blue, func(l Latency) float64 { return l.P50 }), confirm,
		}}),
		percentileChart("Latency by percentile", pageChartHeight, percentiles("end to end", chart.Blue, r.Latency),
			percentiles("confirm", chart.Green, r.Confirm), percentiles("send lag", chart.Grey, r.SendLag)),
		overTime("CPU, in cores", chart.Panel{Least: 1, Label: short, Series: []chart.Series{
			r.series("broker", chart.Blue, func(s Sample) *float64 { return s.BrokerCores }),
			r.series("generator", chart.Orange, func(s Sample) *float64 { return s.GeneratorCores }),
		}}),
		overTime("Resident memory, in MiB", chart.Panel{Least: 5, Label: humanize.Commaf, Series: []chart.Series{
			r.series("broker", chart.Blue, func(s Sample) *float64 { return part(s.BrokerRSS, mebibytes) }),
			r.series("generator", chart.Orange, func(s Sample) *float64 { return part(s.GeneratorRSS, mebibytes) }),
		}}),
	}
}

func (r *Run) timeAxis() chart.Axis {
	return chart.Axis{Max: r.Seconds, Label: func(x float64) string { return humanize.FtoaWithDigits(x, 3) + " s" }}
}

func (r *Run) series(name string, c color.NRGBA, pick func(Sample) *float64) chart.Series {
	series := chart.Series{Name: name, Color: c}
	for _, s := range r.Timeline {
		series.X, series.Y = append(series.X, s.Start+s.Seconds/2), append(series.Y, *cmp.Or(pick(s), new(math.NaN())))
	}
	return series
}

func (r *Run) rates() chart.Panel {
	in := r.series("accepted", chart.Blue, func(s Sample) *float64 { return s.Accepted })
	if r.Confirmed == nil {
		in = r.series("sent (never confirmed)", chart.Blue, func(s Sample) *float64 { return &s.Sent })
	}
	in.Filled = true
	series := []chart.Series{in, r.series("consumed", chart.Green, func(s Sample) *float64 { return s.Consumed })}
	if slices.ContainsFunc(r.Timeline, func(s Sample) bool { return s.Offered != nil && *s.Offered > 0 }) {
		offered := r.series("offered", chart.Ink, func(s Sample) *float64 { return s.Offered })
		offered.Dashed = true
		series = append(series, offered)
	}
	return chart.Panel{Series: series, Least: 5, Label: func(y float64) string { return short(y) + "/s" }}
}

func (r *Run) backlog() chart.Panel {
	series := r.series("backlog, in messages", chart.Orange, func(s Sample) *float64 {
		return part(s.Backlog, func(n int64) float64 { return float64(n) })
	})
	for i, s := range r.Timeline {
		series.X[i] = min(s.end(), r.Seconds)
	}
	series.Filled = true
	return chart.Panel{Series: []chart.Series{series}, Least: 5, Label: short}
}

// mostNines is where the axis of percentiles ends: 99.999%.
const mostNines = 5

// percentiles plots against the count of nines, as far as there are messages to tell.
func percentiles(name string, c color.NRGBA, l *Latency) chart.Series {
	series := chart.Series{Name: name, Color: c}
	if l == nil || l.HDR == "" {
		return series
	}
	h := l.HDR.decode()
	for step := 1.0; step/20 <= min(math.Log10(float64(l.Count)), mostNines); step++ {
		series.X = append(series.X, step/20)
		series.Y = append(series.Y, float64(h.ValueAtPercentile(100-100*math.Pow(10, -step/20)))/1e3)
	}
	return series
}

func percentileChart(title string, height float64, series ...chart.Series) []byte {
	axis := chart.Axis{Max: mostNines, Step: 1, Label: func(nines float64) string {
		return fmt.Sprintf("%.5g%%", 100-100*math.Pow(10, -nines))
	}}
	return chart.Lines(title, pageChartWidth, height, axis, chart.Panel{Series: series, Log: true, Label: roundMicros})
}

func short(x float64) string {
	for _, unit := range []struct {
		size   float64
		suffix string
	}{{1e9, "G"}, {1e6, "M"}, {1e3, "k"}} {
		if x >= unit.size {
			return fmt.Sprintf("%.3g%s", x/unit.size, unit.suffix)
		}
	}
	return fmt.Sprintf("%.3g", x)
}

// roundMicros formats a power of ten.
func roundMicros(us float64) string {
	return strings.NewReplacer(".00 ", " ", ".0 ", " ").Replace(Micros(us))
}
