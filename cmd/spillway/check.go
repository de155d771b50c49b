package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/engine"
)

type checkCmd struct {
	Dir    string  `arg:"" help:"A data directory that no broker is using."`
	Repair *string `placeholder:"COPY" help:"Salvage all that can be read into this new or empty directory."`
}

func (*checkCmd) Help() string {
	return `Reads every stored message, and names each damaged file, offset and queue. DIR is never changed. The status is 1 if there is damage; with --repair, it is 0 once the copy is made.

Examples:

	spillway check spillway-data
	spillway check spillway-data --repair salvaged`
}

func (c *checkCmd) Run(ctx context.Context, std *streams) error {
	var report *spillway.Report
	var err error
	if c.Repair == nil {
		report, err = spillway.Check(ctx, c.Dir)
	} else {
		report, err = spillway.Repair(ctx, c.Dir, *c.Repair)
	}
	switch {
	case errors.Is(err, spillway.ErrLocked):
		return fmt.Errorf("%w; stop it first", err)
	case errors.Is(err, spillway.ErrClustered):
		return fmt.Errorf("%w; if it is damaged, start the node on an empty directory and the others will fill it; "+
			"to check it anyway, run \"spillway cluster detach\" on a copy and check that", err)
	case err != nil:
		return err
	}
	out := bufio.NewWriter(std.out)
	printReport(out, report)
	switch worst := report.Worst(); {
	case c.Repair != nil:
		fmt.Fprintln(out, printable(fmt.Sprintf("The intact messages are in %s; run a broker on it with --data.", *c.Repair)))
	case worst == engine.Serious:
		err = fmt.Errorf("%s is damaged; add --repair COPY to salvage the intact messages into a new directory", c.Dir)
	case worst != engine.Unfinished:
		err = fmt.Errorf("%s is damaged, but no message is lost and a broker will start on it", c.Dir)
	default:
		fmt.Fprintln(out, "No damage found.")
	}
	return cmp.Or(out.Flush(), err)
}

const uncertainty = `These counts are not exact, since the damage hides what was there. More messages may be gone,
from any queue, and some that are counted may have been acknowledged or deleted. A repair marks
every message as redelivered.`

func printReport(out io.Writer, report *spillway.Report) {
	for _, f := range report.Findings {
		fmt.Fprintln(out, printable(describeFinding(f)))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DESTINATION\tINTACT\tGONE")
	var unknown string
	if report.Uncertain {
		unknown = " + unknown"
	}
	for _, d := range report.Destinations {
		fmt.Fprintf(table, "%s\t%d\t%d%s\n", printable(d.Destination.String()), d.Kept, d.Gone, unknown)
	}
	_ = table.Flush() // the caller's writer keeps any error
	if report.Uncertain {
		fmt.Fprintln(out, uncertainty)
	}
}

func describeFinding(f *engine.Finding) string {
	var losses []string
	for destination, n := range f.Gone {
		losses = append(losses, fmt.Sprintf("%v loses %d", destination, n))
	}
	slices.Sort(losses)
	parts := append([]string{f.String()}, losses...)
	switch {
	case f.Severity == engine.Unfinished:
		parts[0] = fmt.Sprintf("%s ends in an unfinished write at offset %d", f.Path, f.Offset)
		parts = append(parts, "a crash leaves that before it confirms the write, and a start drops it")
	case f.Severity == engine.Mendable:
		parts = append(parts, "a start mends it from the other copy")
	case f.Severity == engine.Harmless:
		parts = append(parts, "no message depends on it")
	case f.Uncertain:
		parts = append(parts, "what it held cannot be known")
	}
	return strings.Join(parts, "; ")
}
