package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

// outputFlags are shared by load, compare and report.
type outputFlags struct {
	JSON     string `name:"json" placeholder:"FILE" help:"Write the result file. For any of these, - is stdout, in place of the table."`
	HTML     string `name:"html" placeholder:"FILE" help:"Write a report with charts, as one page that works offline."`
	Markdown string `placeholder:"FILE" help:"Write the report's tables as Markdown."`
	CSV      string `name:"csv" placeholder:"FILE" help:"Write one row for each run."`
	Hlog     string `placeholder:"FILE" help:"Write each interval's latencies as an HdrHistogram log."`
}

// output is a file to write, unless its path is empty.
type output struct {
	path  string
	write func(io.Writer, []results.Report) error
}

func (f *outputFlags) outputs() []output {
	return []output{
		{f.JSON, func(w io.Writer, r []results.Report) error { return r[0].WriteJSON(w) }},
		{f.HTML, results.WriteHTML}, {f.Markdown, results.WriteMarkdown}, {f.CSV, results.WriteCSV}, {f.Hlog, results.WriteHistogramLog},
	}
}

// checkOutputs makes sure that each output can be written, and replaces no input and no other output.
func checkOutputs(outputs []output, inputs ...string) error {
	for _, o := range outputs {
		if o.path == "" {
			continue
		}
		if slices.ContainsFunc(inputs, func(other string) bool { return sameFile(o.path, other) }) {
			return withStatus(exitUsage, fmt.Errorf("%s is named twice: give each output a file of its own", o.path))
		}
		if inputs = append(inputs, o.path); o.path != "-" {
			if err := checkWritable(o.path); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// writeOutputs writes all that it can, and the table unless an output has taken stdout.
func writeOutputs(std *streams, outputs []output, reports []results.Report, writeTable func(io.Writer) error) error {
	var errs []error
	for _, o := range outputs {
		if o.path == "" {
			continue
		}
		var file bytes.Buffer
		err := o.write(&file, reports)
		switch {
		case err != nil:
			err = fmt.Errorf("%s: %w", o.path, err)
		case o.path == "-":
			_, err = file.WriteTo(std.out)
		default:
			err = os.WriteFile(o.path, file.Bytes(), 0o666)
		}
		errs = append(errs, err)
	}
	if !slices.ContainsFunc(outputs, func(o output) bool { return o.path == "-" }) {
		errs = append(errs, writeTable(std.out))
	}
	return errors.Join(errs...)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// repeatCommand is the arguments as a shell takes them, with each target's secret left out.
func repeatCommand(args, urls []string, targets []loadgen.Target) string {
	words := []string{"spillway"}
	for _, arg := range args {
		if url, joined := strings.CutPrefix(arg, "--target="); joined {
			words, arg = append(words, "--target"), url
		}
		if words[len(words)-1] == "--target" { // one that a later --target replaced is not among the URLs
			arg = targets[max(slices.Index(urls, arg), 0)].URL()
		}
		if !plainWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

type reportCmd struct {
	Files     []string    `arg:"" name:"result" help:"Result files, as --json writes them."`
	Output    outputFlags `embed:""`
	PeakChart string      `placeholder:"FILE" help:"Draw a run's rates and backlog as SVG."`
	Of        string      `placeholder:"NAME" help:"The target for --peak-chart (default: the first)."`
	BarChart  string      `placeholder:"FILE" help:"Draw each target's throughput as SVG."`
	Merge     bool        `help:"Join the files of generators that ran side by side into one result."`
	Baseline  string      `placeholder:"FILE" help:"Compare with this earlier result, and exit with status 3 on a regression."`
	Tolerance float64     `default:"10" help:"How many percent worse than the baseline a median may be."`
}

func (*reportCmd) Help() string {
	return `Prints saved results, and writes them in other formats.

Examples:

	spillway report sale.json --html sale.html
	spillway report --merge east.json west.json --html both.html
	spillway report today.json --baseline yesterday.json --tolerance 5`
}

func (c *reportCmd) Run(std *streams) error {
	if len(c.Files) > 1 && !c.Merge && c.Output.JSON+c.PeakChart+c.BarChart+c.Baseline != "" {
		return withStatus(exitUsage, errors.New("--json, --peak-chart, --bar-chart and --baseline take one result file, or several with --merge"))
	}
	if !(c.Tolerance >= 0) {
		return withStatus(exitUsage, errors.New("--tolerance must be a percentage of 0 or more"))
	}
	outputs := append(c.Output.outputs(),
		output{c.PeakChart, func(w io.Writer, r []results.Report) error { return r[0].WritePeakChart(w, c.Of) }},
		output{c.BarChart, func(w io.Writer, r []results.Report) error { return r[0].WriteThroughputChart(w) }})
	if err := checkOutputs(outputs, append(slices.Clone(c.Files), c.Baseline)...); err != nil {
		return err
	}
	reports, err := c.read()
	if err != nil {
		return withStatus(exitUsage, err)
	}
	if c.Baseline != "" {
		return c.compare(std, outputs, reports)
	}
	return writeOutputs(std, outputs, reports, func(w io.Writer) error {
		for i, report := range reports {
			if i > 0 {
				fmt.Fprintln(w)
			}
			if err := report.WriteText(w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *reportCmd) read() (reports []results.Report, err error) {
	for _, path := range c.Files {
		report, err := readReport(path)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	if !c.Merge {
		return reports, nil
	}
	merged, err := results.Merge(reports)
	if err != nil {
		return nil, fmt.Errorf("cannot merge: %w", err)
	}
	return []results.Report{merged}, nil
}

func readReport(path string) (results.Report, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return results.Report{}, err
	}
	report, err := results.ReadJSON(text)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return report, err
}

func (c *reportCmd) compare(std *streams, outputs []output, reports []results.Report) error {
	baseline, err := readReport(c.Baseline)
	if err != nil {
		return withStatus(exitUsage, err)
	}
	changes, err := reports[0].Against(baseline, c.Tolerance)
	if err != nil {
		return withStatus(exitUsage, err)
	}
	if err := writeOutputs(std, outputs, reports, changes.WriteTable); err != nil || len(changes.Regressions) == 0 {
		return err
	}
	return withStatus(exitBroken, errors.New("regressed: "+strings.Join(changes.Regressions, "; ")))
}
