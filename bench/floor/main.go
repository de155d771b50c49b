// Command floor measures what round trips and syncs cost on this machine: it plays
// the scenarios that they decide on a bare relay and on Spillway in turn. The relay
// is a reference and no strict bound, since it neither spins nor holds a sync back
// for more senders. `make floor` runs it. Arguments are the URLs of further targets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

var rows = []struct {
	name, scenario string
	changes        loadgen.Overrides
}{
	{"sync-send", "sync-send", loadgen.Overrides{}},
	{"latency", "latency", loadgen.Overrides{}},
	{"latency-durable", "latency", loadgen.Overrides{Rate: new(loadgen.Rate(10_000)), Persistent: new(true)}},
}

func main() {
	var (
		only     = regexp.MustCompile("")
		spillway = flag.String("spillway", "bin/spillway", "the `binary` to measure")
		rounds   = flag.Int("rounds", 5, "how often each target runs each scenario")
		duration = flag.Duration("duration", 3*time.Second, "how long each run sends")

		isRelay   = flag.Bool("relay", false, "be the relay, as the three flags that it takes say")
		dir       = flag.String("dir", "", "the relay's `directory`, if it stores messages")
		size      = flag.Int("size", 0, "the size of the relay's messages")
		producers = flag.Int("producers", 0, "the number of the relay's producers")
	)
	flag.TextVar(only, "only", only, "run only the scenarios that match this `regexp`")
	flag.Parse()

	var err error
	if *isRelay {
		err = serve(*dir, *size, *producers)
	} else {
		err = measure(append([]string{"local"}, flag.Args()...), *spillway, only, *rounds, *duration)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "floor:", err)
		os.Exit(1)
	}
}

func measure(urls []string, spillway string, only *regexp.Regexp, rounds int, duration time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	targets, err := loadgen.ParseTargets(urls, spillway)
	if err != nil {
		return err
	}
	targets = append(targets, loadgen.NewTarget("bare", openBare))
	fmt.Printf("%-16s %-12s %10s %13s %9s %9s\n", "scenario", "target", "messages/s", "CPU a message", "p50", "p99")
	for _, row := range rows {
		if !only.MatchString(row.name) {
			continue
		}
		s, _, err := loadgen.ReadScenario(row.scenario)
		if err != nil {
			return err
		}
		row.changes.Duration = &duration
		if s, err = s.With(row.changes); err != nil {
			return err
		}
		runs, err := loadgen.Compare(ctx, s, targets, rounds, nil)
		if err != nil {
			return err
		}
		for _, t := range targets {
			if err := printMedians(row.name, t.Name, runs); err != nil {
				return err
			}
		}
	}
	return nil
}

func printMedians(row, target string, runs []results.Run) error {
	var rate, cpu, p50, p99 []float64
	for _, run := range runs {
		if run.Target != target {
			continue
		}
		if run.Error != "" || run.Interrupted || len(run.Failures) > 0 {
			return errors.New(target + ": " + run.Verdict())
		}
		rate, p50, p99 = append(rate, *run.Throughput), append(p50, run.Latency.P50), append(p99, run.Latency.P99)
		if run.Broker != nil {
			cpu = append(cpu, 1e6*run.Broker.CPUSeconds/float64(run.Sent))
		}
	}
	fmt.Printf("%-16s %-12s %10.0f %10.1f µs %9s %9s  (p99 from %s to %s)\n", row, target, median(rate), median(cpu),
		results.Micros(median(p50)), results.Micros(median(p99)), results.Micros(slices.Min(p99)), results.Micros(slices.Max(p99)))
	return nil
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return values[len(values)/2]
}
