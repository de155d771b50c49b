package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

// loadFlags are shared by load and compare.
type loadFlags struct {
	Scenario   string         `arg:"" optional:"" default:"flash-sale" help:"A built-in scenario or a YAML file (default: flash-sale)."`
	Size       *byteSize      `placeholder:"BYTES" help:"Size of a message's body."`
	Rate       *loadgen.Rate  `placeholder:"N|max" help:"Messages a second at the peak; the scenario's other rates keep their proportion."`
	Duration   *time.Duration `placeholder:"10s" help:"How long to send; the stages keep their proportion."`
	Messages   *count         `placeholder:"N" help:"Stop sending after this many messages."`
	Producers  *count         `placeholder:"N" help:"Producers, each with a connection."`
	Consumers  *count         `placeholder:"N" help:"Consumers, each with a connection."`
	Durability *string        `placeholder:"KIND" help:"What a confirm must mean: synced, stored or transient."`
	Persistent *bool          `help:"Short for --durability synced; --persistent=false is transient."`
	Acked      *bool          `help:"Consumers acknowledge; with --acked=false they do not."`
	MaxP99     *time.Duration `name:"max-p99" placeholder:"100ms" help:"Exit with status 3 if end-to-end p99 is higher."`
	Output     outputFlags    `embed:""`

	command string // that repeats the run; prepare sets it
}

type loadCmd struct {
	Target   string    `default:"local" placeholder:"URL" help:"local (the default: a broker of its own), inproc, spillway[s]://HOST:PORT, unix:///PATH, or a kafka://, amqp://, rabbitmq-stream://, nats://, jetstream://, redis:// or stomp:// URL."`
	Flags    loadFlags `embed:""`
	Print    bool      `xor:"mode" help:"Print the scenario's YAML, as changed by the other flags, and exit."`
	DryRun   bool      `xor:"mode" help:"Check the target's login and print what would be sent, but send nothing."`
	FindRate bool      `xor:"mode" help:"Search for the highest rate that holds --max-p99 and the scenario's thresholds."`
}

func (*loadCmd) Help() string {
	return `Sends a scenario's load, times each message from when it was due, and audits each for loss, repeats and order. A failed audit or a broken threshold gives exit status 3.

Built-in scenarios: ` + strings.Join(loadgen.Builtins(), ", ") + `.

Examples:

	spillway load
	spillway load throughput --size 1KiB --json result.json
	spillway load latency --target spillway://127.0.0.1:7420 --max-p99 5ms
	spillway load latency --find-rate --max-p99 10ms --duration 2s
	spillway load flash-sale --print > sale.yaml && spillway load sale.yaml`
}

func (c *loadCmd) Run(ctx context.Context, std *streams) error {
	if c.Print {
		_, source, err := c.Flags.scenario()
		if err != nil {
			return err
		}
		_, err = std.out.Write(source)
		return err
	}
	scenario, targets, err := c.Flags.prepare([]string{c.Target})
	if err != nil {
		return err
	}
	if c.DryRun {
		return loadgen.DryRun(ctx, scenario, targets[0], std.out)
	}
	if c.FindRate {
		return c.findRate(ctx, std, scenario, targets[0])
	}
	progress := results.NewProgressLine(std.err)
	run, err := loadgen.Run(ctx, scenario, targets[0], progress.Update)
	progress.Clear()
	if err != nil {
		return err
	}
	return c.Flags.report(std, results.NewReport(version(), []results.Run{run}), run.WriteTable)
}

// findRate lists its trials on stderr, and reports on the best.
func (c *loadCmd) findRate(ctx context.Context, std *streams, scenario loadgen.Scenario, target loadgen.Target) error {
	if err := scenario.Searchable(); err != nil {
		return withStatus(exitUsage, err)
	}
	progress := results.NewProgressLine(std.err)
	best, err := loadgen.Search(ctx, scenario, target, func(p results.Progress) { progress.Update(p) }, func(t loadgen.Trial) {
		progress.Clear()
		progress = results.NewProgressLine(std.err)
		fmt.Fprintf(std.err, "tried %s/s: %s\n", humanize.Comma(int64(t.Rate)), printable(t.Outcome()))
	})
	if best.Rate == 0 {
		return err
	}
	if err == nil && best.Held() {
		best.Run.HighestRate = int64(best.Rate)
	} else if err == nil {
		best.Run.Failures = append(best.Run.Failures, fmt.Sprintf("no rate held, down to %v/s", best.Rate))
	}
	return cmp.Or(err, c.Flags.report(std, results.NewReport(version(), []results.Run{best.Run}), best.Run.WriteTable))
}

// scenario returns the scenario as the flags change it, and its YAML, which
// keeps the file's comments if they change nothing.
func (f *loadFlags) scenario() (loadgen.Scenario, []byte, error) {
	changes := loadgen.Overrides{
		Size: (*int64)(f.Size), Rate: f.Rate, Duration: f.Duration, Messages: (*int64)(f.Messages),
		Producers: asInt(f.Producers), Consumers: asInt(f.Consumers),
		Durability: f.Durability, Persistent: f.Persistent, Acked: f.Acked, P99: f.MaxP99,
	}
	scenario, source, err := loadgen.ReadScenario(f.Scenario)
	if err == nil && changes != (loadgen.Overrides{}) {
		scenario, err = scenario.With(changes)
		source = scenario.YAML()
	}
	if err != nil {
		return scenario, nil, withStatus(exitUsage, err)
	}
	return scenario, source, nil
}

// prepare finds every mistake that it can before any load is sent.
func (f *loadFlags) prepare(urls []string) (loadgen.Scenario, []loadgen.Target, error) {
	scenario, _, err := f.scenario()
	if err != nil {
		return scenario, nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return scenario, nil, err
	}
	targets, err := loadgen.ParseTargets(urls, self)
	if err != nil {
		return scenario, nil, withStatus(exitUsage, err)
	}
	f.command = repeatCommand(os.Args[1:], urls, targets)
	return scenario, targets, checkOutputs(f.Output.outputs(), scenario.Files...)
}

func asInt(c *count) *int {
	if c == nil {
		return nil
	}
	return new(int(*c))
}

// checkWritable leaves the file as it was.
func checkWritable(path string) error {
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if statErr != nil {
		defer os.Remove(path)
	}
	return file.Close()
}

// report writes the results, and returns the error that gives the exit status.
func (f *loadFlags) report(std *streams, report results.Report, writeTable func(io.Writer) error) error {
	report.Command = f.command
	if err := writeOutputs(std, f.Output.outputs(), []results.Report{report}, writeTable); err != nil {
		return err
	}
	for _, run := range report.Runs {
		switch {
		case run.Error != "":
			return fmt.Errorf("%s: %s", run.Target, run.Error)
		case len(run.Failures) > 0:
			return withStatus(exitBroken, fmt.Errorf("%s: %s", run.Target, strings.Join(run.Failures, "; ")))
		case run.Interrupted:
			return errors.New("interrupted")
		}
	}
	return nil
}
