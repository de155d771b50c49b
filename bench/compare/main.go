// Command compare measures Spillway beside real peer brokers on this machine,
// and writes the results. `make compare` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

type options struct {
	spillway, out string
	only          *regexp.Regexp
	rounds        int
	duration      time.Duration
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.StringVar(&o.spillway, "spillway", "bin/spillway", "the `binary` to measure")
	flag.StringVar(&o.out, "out", "results/published", "the `directory` to write")
	flag.TextVar(o.only, "only", o.only, "run only the comparisons that match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each target runs each steady comparison")
	flag.DurationVar(&o.duration, "duration", 6*time.Second, "how long each of those runs sends")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func (o *options) run(ctx context.Context) error {
	if err := os.MkdirAll(o.out, 0o777); err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "spillway-peers")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	f := newFleet(o, root)
	defer f.keepFor(nil)

	chosen := slices.DeleteFunc(slices.Clone(matrix), func(c comparison) bool { return !o.only.MatchString(c.name) })
	var errs []error // a peer that fails one comparison does not stop the rest
	for i, c := range chosen {
		if ctx.Err() != nil {
			break
		}
		if err := o.compare(ctx, f, c); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.name, err))
		}
		f.keepFor(chosen[i+1:])
	}
	return errors.Join(append(errs, ctx.Err(), o.writeReports(ctx))...)
}

func (o *options) compare(ctx context.Context, f *fleet, c comparison) error {
	args := slices.Concat([]string{"compare"}, c.args, []string{"--json", o.path(c.name + ".json")})
	switch c.length {
	case once:
		args = append(args, "--rounds", "1")
	case counted:
		args = append(args, "--rounds", fmt.Sprint(o.rounds))
	case timed:
		args = append(args, "--rounds", fmt.Sprint(o.rounds), "--duration", o.duration.String())
	}
	for _, t := range c.targets {
		url, err := f.url(ctx, t)
		if err != nil {
			return err
		}
		args = append(args, "--target", url)
	}
	return o.call(ctx, args...)
}

func (o *options) path(name string) string { return filepath.Join(o.out, name) }

func (o *options) call(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, o.spillway, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it cleans up
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = os.Stdout, os.Stderr, time.Minute
	return cmd.Run()
}

func (o *options) writeReports(ctx context.Context) error {
	args := []string{"report", "--html", o.path("report.html")}
	for _, c := range matrix {
		if _, err := os.Stat(o.path(c.name + ".json")); err == nil {
			args = append(args, o.path(c.name+".json"))
		}
	}
	err := o.call(ctx, args...)
	if err == nil && o.only.MatchString("flash-sale") {
		err = o.call(ctx, "report", o.path("flash-sale.json"), "--peak-chart", o.path("flash-sale.svg"))
	}
	return err
}
