// Command matrix times each way of using the broker through each interface, and
// prints the worst first. `make bench` runs it.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

// cell is one measurement, and what it is held against.
type cell struct {
	via, what string
	size      int // of a body
	against   yardstick
	measure   func(context.Context) (perSecond float64, err error)

	rate, share float64
	err         error
}

func (c *cell) name() string { return c.via + "/" + c.what }

// yardstick is the plain path that a cell would match if its differences cost nothing.
type yardstick struct {
	name string
	// It is the better of a cell's messages against one's and its bytes against
	// another's, or else a fixed limit.
	messages, bytes string
	limit           float64
}

var (
	transientStream = yardstick{name: "a transient stream", messages: "tcp/transient", bytes: "tcp/transient-16KiB"}
	durableStream   = yardstick{name: "a durable stream", messages: "tcp/durable", bytes: "tcp/durable-16KiB"}
	roundTrip       = yardstick{name: "a round trip", messages: "tcp/await-transient"}
	syncedTrip      = yardstick{name: "a synced round trip", messages: "tcp/await-1"}
)

func main() {
	only := regexp.MustCompile("")
	r := new(rig)
	flag.StringVar(&r.spillway, "spillway", "bin/spillway", "the `binary` to measure")
	flag.StringVar(&r.java, "java", ".tools/jms/6.3.3", "the `directory` of ActiveMQ's client and the compiled Load.java")
	flag.DurationVar(&r.duration, "duration", time.Second, "how long each cell sends")
	flag.TextVar(only, "only", only, "run only the cells that match this `regexp`, and their yardsticks")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, r, only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "matrix:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, r *rig, only *regexp.Regexp) error {
	all, needed := r.cells(), map[string]bool{}
	for _, c := range all {
		if only.MatchString(c.name()) {
			needed[c.name()], needed[c.against.messages], needed[c.against.bytes] = true, true, true
		}
	}
	all = slices.DeleteFunc(all, func(c *cell) bool { return !needed[c.name()] })
	byName, failed := map[string]*cell{}, 0
	for _, c := range all {
		if c.rate, c.err = r.run(ctx, c); ctx.Err() != nil {
			return ctx.Err()
		} else if c.err != nil {
			failed++
		}
		byName[c.name()] = c
		fmt.Fprintf(os.Stderr, "%s: %.0f/s\n", c.name(), c.rate)
	}
	for _, c := range all {
		c.share = c.rate / cmp.Or(c.against.limit, cmp.Or(byName[c.against.messages], c).rate)
		if bulk := byName[c.against.bytes]; bulk != nil {
			c.share = max(c.share, c.rate*float64(c.size)/(bulk.rate*float64(bulk.size)))
		}
	}
	slices.SortStableFunc(all, func(a, b *cell) int { return cmp.Compare(a.share, b.share) })
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "cell\tmessages/s\tMB/s\tshare\tof")
	for _, c := range all {
		if c.err != nil {
			fmt.Fprintf(table, "%s\tfailed\t\t\t%v\n", c.name(), c.err)
		} else {
			fmt.Fprintf(table, "%s\t%.0f\t%.1f\t%.3f\t%s\n", c.name(), c.rate, c.rate*float64(c.size)/1e6, c.share, c.against.name)
		}
	}
	if err := table.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d cells failed", failed)
}
