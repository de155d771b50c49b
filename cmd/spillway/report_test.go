package main

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

func TestReportOfASavedRun(t *testing.T) {
	p := startLoad(t, "", strings.Fields("load latency --target inproc --rate 1000 --duration 400ms --json result.json")...)
	p.finish(0)
	report := p.report()
	var offered, consumed float64
	for _, s := range report.Runs[0].Timeline {
		offered, consumed = offered+*s.Offered*s.Seconds, consumed+*s.Consumed*s.Seconds
	}
	if sent := float64(report.Runs[0].Sent); math.Abs(offered-sent) > 2 || math.Abs(consumed-sent) > 2 {
		t.Errorf("of %v sent, the timeline offers %v and consumes %v", sent, offered, consumed)
	}

	t.Chdir(t.TempDir())
	save := func(name string, r results.Report) {
		var file bytes.Buffer
		if err := r.WriteJSON(&file); err != nil || os.WriteFile(name, file.Bytes(), 0o666) != nil {
			t.Fatal("cannot save", name, err)
		}
	}
	save("now.json", report)
	*report.Runs[0].Throughput *= 2
	save("faster.json", report)
	for args, want := range map[string]int{
		"now.json --html a.html --markdown a.md --csv a.csv --hlog a.hlog --peak-chart peak.svg --bar-chart bar.svg": 0,
		"now.json --baseline now.json":     0,
		"now.json --baseline faster.json":  exitBroken,
		"now.json --html ./now.json":       exitUsage,
		"now.json faster.json --json both": exitUsage,
		"now.json now.json --merge":        exitUsage,
		"absent.json":                      exitUsage,
	} {
		var out bytes.Buffer
		status, err := 0, run(t.Context(), strings.Fields("report "+args), &streams{out: &out, err: &out})
		if err != nil {
			status = exitStatus(err)
		}
		if status != want {
			t.Errorf("%s: status %d, want %d: %v", args, status, want, err)
		}
	}
	if files, _ := filepath.Glob("*"); len(files) != 8 {
		t.Errorf("wrote %v", files)
	}
	if page, _ := os.ReadFile("a.html"); !bytes.Contains(page, []byte("spillway load latency --target inproc")) {
		t.Error("the page lacks the command")
	}
}

func TestTheCommandToRepeatHoldsNoSecret(t *testing.T) {
	const url = "nats://ann:hunter2@127.0.0.1:1"
	targets, err := loadgen.ParseTargets([]string{url}, "")
	if err != nil {
		t.Fatal(err)
	}
	got := repeatCommand([]string{"load", "ann's sale.yaml", "--target", url + "0", "--target=" + url}, []string{url}, targets)
	if strings.Contains(got, "hunter2") || !strings.HasPrefix(got, `spillway load 'ann'\''s sale.yaml' --target 'nats://`) {
		t.Errorf("got %s", got)
	}
}
