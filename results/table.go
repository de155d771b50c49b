package results

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// writePage writes what fill lays out, aligning the columns of adjacent rows, and returns the first error of w.
func writePage(w io.Writer, fill func(page)) error {
	buffered := bufio.NewWriter(w)
	columns := tabwriter.NewWriter(buffered, 0, 0, 3, ' ', 0)
	for _, cells := range rowsOf(fill) {
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// WriteTable writes the run for a person to read.
func (r *Run) WriteTable(w io.Writer) error {
	return writePage(w, func(p page) {
		if r.NotStarted {
			p.row(r.Target, r.Verdict())
			return
		}
		r.writeHeading(p, "on "+r.Target)
		r.writeStages(p)
		p.row()
		r.writeLatencies(p)
		p.row()
		r.writeTotals(p)
		r.writeSettings(p)
		p.list("warning", r.Warnings)
		p.row()
		p.row(r.Verdict())
	})
}

func (r *Run) writeHeading(p page, detail string) {
	title := r.Scenario + " " + detail
	if r.Workload.Description != "" {
		title += ": " + r.Workload.Description
	}
	p.row(title)
	if !r.NotStarted {
		p.row(r.Workload.describe())
	}
	p.row()
}

func (w Workload) describe() string {
	producers, consumers, mode := plural(w.Producers, "producer"), plural(w.Consumers, "consumer"), "persistent"
	if w.AwaitConfirm {
		producers += " awaiting each confirm"
	}
	if w.ConsumerRate > 0 {
		consumers += " limited to " + perSecond(float64(w.ConsumerRate))
	}
	if w.Durability != "" {
		mode = w.Durability
	} else if !w.Persistent {
		mode = "non-persistent"
	}
	text := fmt.Sprintf("%s, a %s, %s; %s messages of %s B", producers, w.Destination, consumers, mode, humanize.Comma(w.Size))
	if w.InFlight > 0 {
		text += ", at most " + humanize.Comma(w.InFlight) + " in flight"
	}
	return strings.Join(append([]string{text}, w.Details...), "; ")
}

func (r *Run) writeStages(p page) {
	p.row("stage", "time", "offered", "sent", "accepted", "consumed", "backlog at end")
	for _, s := range r.Stages {
		offered := "max"
		if s.Offered != nil {
			offered = perSecond(*s.Offered)
		}
		p.row(s.Name, seconds(s.Seconds), offered, perSecond(s.Sent), ifMeasured(s.Accepted, perSecond), ifMeasured(s.Consumed, perSecond), ifMeasured(s.Backlog, humanize.Comma))
	}
}

func (r *Run) writeLatencies(p page) {
	p.row("from the scheduled send", "p50", "p90", "p99", "p99.9", "max")
	var unmeasured []string
	for _, row := range []struct {
		name string
		*Latency
	}{{"to the actual send (lag)", r.SendLag}, {"to the confirm", r.Confirm}, {"to the consumer", r.Latency}} {
		if row.Latency == nil {
			unmeasured = append(unmeasured, row.name)
			continue
		}
		p.row(row.name, Micros(row.P50), Micros(row.P90), Micros(row.P99), Micros(row.P999), Micros(row.Max))
	}
	for _, name := range unmeasured { // last, since a short row ends the columns
		p.row(name, notMeasured)
	}
}

func (r *Run) writeTotals(p page) {
	count := func(n *int64) string { return ifMeasured(n, humanize.Comma) }
	usage := func(u Usage) string {
		return fmt.Sprintf("CPU %.0f%% of a core, peak RSS %s", 100*u.CPUSeconds/r.Seconds, byteCount(u.PeakRSS))
	}
	generator := ifMeasured(r.Generator, usage)
	if late := r.TimerLateness; late != nil {
		generator += fmt.Sprintf(", woke late by %s at p99 and %s at most", Micros(late.P99), Micros(late.Max))
	}
	if r.HighestRate > 0 {
		p.row("highest rate", perSecond(float64(r.HighestRate))+" held the thresholds")
	}
	p.row("throughput", ifMeasured(r.Throughput, perSecond))
	p.row("peak backlog", count(r.PeakBacklog))
	p.row("time to drain", ifMeasured(r.DrainSeconds, seconds))
	p.row("spilled to disk", ifMeasured(r.SpilledBytes, byteCount))
	p.row("messages", fmt.Sprintf("sent %s, confirmed %s, refused %s, received %s", count(&r.Sent), count(r.Confirmed), count(&r.Refused), count(&r.Received)))
	p.row("audit", fmt.Sprintf("lost %s, duplicated %s, reordered %s", count(r.Lost), count(r.Duplicated), count(r.Reordered)))
	p.row("broker", ifMeasured(r.Broker, usage))
	p.row("generator", generator)
}

func (r *Run) writeSettings(p page) {
	if r.NotStarted {
		return
	}
	p.list("settings", append([]string{r.BrokerVersion}, r.Settings...))
	less := r.lessThanAsked()
	p.list(givesLess, less)
	p.list("note", slices.DeleteFunc(slices.Clone(r.Shortfalls), func(s string) bool { return slices.Contains(less, s) }))
}

func (r *Run) passed() bool {
	return r.Error == "" && len(r.Failures) == 0 && !r.Interrupted && r.Unsent == 0
}

// Verdict says in one line how the run ended.
func (r *Run) Verdict() string {
	switch {
	case r.Error != "":
		return "ERROR: " + strings.Join(append([]string{r.Error}, r.Failures...), "; ")
	case len(r.Failures) > 0:
		return "FAILED: " + strings.Join(r.Failures, "; ")
	case r.Interrupted:
		return "INTERRUPTED: the figures cover the first " + seconds(r.Seconds)
	case r.Unsent > 0:
		return "FELL SHORT: " + humanize.Comma(r.Unsent) + " scheduled messages could not be sent in time"
	case r.Lost == nil:
		return "DONE: nothing was consumed, so nothing was audited"
	case *r.Lost > 0 || r.Refused > 0:
		return fmt.Sprintf("PASSED: %s lost and %s refused, within the thresholds", humanize.Comma(*r.Lost), humanize.Comma(r.Refused))
	case r.Reordered == nil:
		return "PASSED: every message arrived once; order was not audited, as they were spread over partitions or masters"
	}
	return "PASSED: every message arrived, once and in order"
}
