package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

type compareCmd struct {
	Target       []string  `required:"" sep:"none" placeholder:"URL" help:"A target, as for load. Give two or more."`
	Rounds       int       `default:"3" help:"How many times to run each target."`
	WarmupRounds int       `placeholder:"N" help:"Rounds to run first and discard, so that a JVM is warm."`
	Flags        loadFlags `embed:""`
}

func (*compareCmd) Help() string {
	return `Runs a scenario on each target in turn, round after round, and prints the medians, their spread and the ratio of the first target to each other. In a URL, label= names the target and pid= lets its CPU and memory be measured.

Examples:

	spillway compare throughput --target local --target nats://127.0.0.1:4222
	spillway compare durable --size 1KiB --rounds 5 --target inproc --target local`
}

func (c *compareCmd) Run(ctx context.Context, std *streams) error {
	if len(c.Target) < 2 || c.Rounds < 1 || c.WarmupRounds < 0 {
		return withStatus(exitUsage, errors.New("compare needs --target at least twice, at least one round, and no negative count of warm-up rounds"))
	}
	scenario, targets, err := c.Flags.prepare(c.Target)
	if err != nil {
		return err
	}
	progress := results.NewProgressLine(std.err)
	runs, err := c.play(ctx, scenario, targets, progress)
	progress.Clear()
	if len(runs) == 0 {
		return err
	}
	report := results.NewReport(version(), runs)
	return cmp.Or(err, c.Flags.report(std, report, report.WriteComparison))
}

func (c *compareCmd) play(ctx context.Context, s loadgen.Scenario, targets []loadgen.Target, progress *results.ProgressLine) ([]results.Run, error) {
	_, err := loadgen.Compare(ctx, s, targets, c.WarmupRounds, func(p results.Progress) {
		p.Target = "warm-up " + p.Target
		progress.Update(p)
	})
	if ctx.Err() != nil {
		return nil, errors.New("interrupted during the warm-up, so there are no results")
	} else if err != nil {
		return nil, err
	}
	return loadgen.Compare(ctx, s, targets, c.Rounds, progress.Update)
}
