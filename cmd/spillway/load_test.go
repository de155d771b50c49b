package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/spillway-mq/spillway/results"
)

// loadProcess is the spillway command with a directory of its own to work in,
// and another for temporary files.
type loadProcess struct {
	*exec.Cmd
	t      *testing.T
	tmp    string
	stdout bytes.Buffer
	stderr *bufio.Reader
}

func startLoad(t *testing.T, scenario string, args ...string) *loadProcess {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &loadProcess{Cmd: exec.CommandContext(ctx, "spillway", args...), t: t, tmp: t.TempDir()}
	p.Dir, p.Env, p.Stdout = t.TempDir(), append(os.Environ(), "TMPDIR="+p.tmp), &p.stdout
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := os.WriteFile(filepath.Join(p.Dir, "scenario.yaml"), []byte(scenario), 0o600); err != nil {
		t.Fatal(err)
	}
	stderr, err := p.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.stderr = bufio.NewReader(stderr)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// awaitProgress returns once the load is under way.
func (p *loadProcess) awaitProgress() {
	p.t.Helper()
	if line, _ := p.stderr.ReadString('\n'); !strings.Contains(line, "backlog") {
		p.t.Fatalf("not a progress line: %q", line)
	}
}

// finish checks the exit status and that nothing is left, and returns stderr.
func (p *loadProcess) finish(status int) string {
	p.t.Helper()
	stderr, _ := io.ReadAll(p.stderr)
	if _ = p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v, want status %d\n%s%s", p.ProcessState, status, &p.stdout, stderr)
	}
	if left := p.leftovers(); len(left) > 0 {
		p.t.Errorf("left behind: %v", left)
	}
	return string(stderr)
}

func (p *loadProcess) leftovers() []string {
	left, _ := filepath.Glob(filepath.Join(p.tmp, "spillway-load-*"))
	return left
}

func (p *loadProcess) report() (report results.Report) {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.Dir, "result.json"))
	if err == nil {
		err = json.Unmarshal(data, &report)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return report
}

// localBroker returns the child that serves the target "local".
func (p *loadProcess) localBroker() *process.Process {
	p.t.Helper()
	children, _ := (&process.Process{Pid: int32(p.Process.Pid)}).Children()
	for _, child := range children {
		if line, _ := child.Cmdline(); strings.Contains(line, " serve ") {
			return child
		}
	}
	p.t.Fatal("the generator has no broker")
	return nil
}

// serveForLoad starts a broker process, and returns it with its URL.
func serveForLoad(t *testing.T) (*os.Process, string) {
	t.Helper()
	broker := exec.CommandContext(t.Context(), "spillway", "serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0")
	stdout, err := broker.StdoutPipe()
	if err == nil {
		err = broker.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = broker.Wait() })
	var url string
	if _, err := fmt.Fscanf(stdout, "listening on %s\n", &url); err != nil {
		t.Fatal(err)
	}
	return broker.Process, url
}

func TestLoadPlaysEveryBuiltin(t *testing.T) {
	for args, received := range map[string]int64{
		"--rate 20k --duration 300ms":                 75 + 513 + 2000,
		"throughput --messages 20000 --size 1KiB":     20_000,
		"throughput --messages 20000 --target inproc": 20_000,
		"durable --messages 20000 --consumers 3":      20_000,
		"sync-send --messages 200 --persistent=false": 200,
		"fan-out --messages 5000 --producers 2":       40_000,
		"latency --rate 1000 --duration 200ms":        200,
		"backlog --messages 5000":                     5000,
	} {
		t.Run(args, func(t *testing.T) {
			p := startLoad(t, "", strings.Fields("load --json result.json "+args)...)
			p.finish(0)
			run := p.report().Runs[0]
			if run.Received != received || *run.Confirmed != run.Sent || *run.Lost != 0 || run.Latency.Count != received {
				t.Errorf("want %d received, got %+v", received, run)
			}
			if (run.Broker == nil) != (run.Target == "inproc") || !strings.Contains(p.stdout.String(), "PASSED") {
				t.Errorf("printed:\n%s", &p.stdout)
			}
		})
	}
}

func TestLoadReportsWhatSpilled(t *testing.T) {
	const scenario = "size: 10KiB\nmessages: 6000\nmemory_limit: 32MiB\nconsume_after_sending: true\nstages: [{duration: 1m, rate: max}]"
	p := startLoad(t, scenario, "load", "scenario.yaml", "--persistent=false", "--json", "result.json")
	p.finish(0)
	if run := p.report().Runs[0]; *run.SpilledBytes < 20<<20 || *run.PeakBacklog != 6000 {
		t.Errorf("printed:\n%s", &p.stdout)
	}
}

// A generator that timed from the actual send would see one slow message here.
func TestLoadCountsTheTimeThatABrokerWasPaused(t *testing.T) {
	t.Parallel()
	const pause = time.Second
	broker, url := serveForLoad(t)
	p := startLoad(t, "await_confirm: true\npersistent: false\nproducers: 4\npatience: 30s\nstages: [{duration: 4s, rate: 1000}]",
		"load", "scenario.yaml", "--max-p99", "100ms", "--json", "result.json", "--target", fmt.Sprintf("%s?pid=%d", url, broker.Pid))
	p.awaitProgress()
	if err := broker.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	time.Sleep(pause)
	if err := broker.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	stderr := p.finish(exitBroken)
	run, least := p.report().Runs[0], 0.9*float64(pause.Microseconds())
	if run.Received != 4000 || run.Latency.P99 < least || run.SendLag.P99 < least || run.Broker == nil || !strings.Contains(stderr, "threshold of 100ms") {
		t.Errorf("printed:\n%s%s", &p.stdout, stderr)
	}
}

func TestLoadEndsWhenItsBrokerFreezesOrDies(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGSTOP: exitBroken, syscall.SIGKILL: 1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := startLoad(t, "patience: 200ms\nstages: [{duration: 3s, rate: 1000}]", "load", "scenario.yaml", "--json", "result.json")
			p.awaitProgress()
			if err := p.localBroker().SendSignal(signal); err != nil {
				t.Fatal(err)
			}
			if p.finish(status); p.report().Runs[0].Received == 0 {
				t.Errorf("printed:\n%s", &p.stdout)
			}
		})
	}
}

func TestLoadReportsAndCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	p := startLoad(t, "", "load", "latency", "--rate", "100", "--duration", "1m")
	p.awaitProgress()
	broker := p.localBroker()
	if err := syscall.Kill(-p.Process.Pid, syscall.SIGINT); err != nil { // the whole group, as a terminal does
		t.Fatal(err)
	}
	p.finish(1)
	if running, _ := broker.IsRunning(); running || !strings.Contains(p.stdout.String(), "INTERRUPTED") {
		t.Errorf("broker running: %v; printed:\n%s", running, &p.stdout)
	}
}

func TestKilledLoadLeavesNothing(t *testing.T) {
	t.Parallel()
	p := startLoad(t, "", "load", "latency", "--rate", "100", "--duration", "1m")
	p.awaitProgress()
	broker := p.localBroker()
	if len(p.leftovers()) != 1 {
		t.Errorf("directories: %v", p.leftovers())
	}
	_ = p.Process.Kill()
	_ = p.Wait()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		status, err := broker.Status()
		if (err != nil || status[0] == process.Zombie) && len(p.leftovers()) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the broker is %v, and left %v", status, p.leftovers())
		}
	}
}

func TestLoadPrintsScenariosThatItReads(t *testing.T) {
	printed := startLoad(t, "", "load", "latency", "--print")
	printed.finish(0)
	p := startLoad(t, printed.stdout.String(), "load", "scenario.yaml", "--duration", "10ms", "--json", "-")
	p.finish(0)
	var report results.Report
	if err := json.Unmarshal(p.stdout.Bytes(), &report); err != nil || report.Runs[0].Received != 1000 {
		t.Errorf("%v in:\n%s", err, &p.stdout)
	}
}

func TestLoadMistakesGetOneLine(t *testing.T) {
	// A listener that hangs up stands for an address where no broker is.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	url := "spillway://ann:hunter2@" + listener.Addr().String()

	for _, tc := range []struct {
		args, want string
		status     int
	}{
		{"load scenario.yaml", `scenario.yaml: line 2: unknown key "sise"`, exitUsage},
		{"load flash-sael", "neither a file nor a built-in", exitUsage},
		{"load --size 4", "size is 4 bytes", exitUsage},
		{"load " + url, "--target", exitUsage},
		{"load --target " + url, "cannot reach a broker", 1},
		{"load --json missing/result.json", "missing/result.json", 1},
		{"compare --target local", "at least twice", exitUsage},
		{"compare --target local --target local", "?label=NAME", exitUsage},
	} {
		p := startLoad(t, "producers: 2\nsise: 100", strings.Fields(tc.args)...)
		stderr := p.finish(tc.status)
		if !strings.Contains(stderr, tc.want) || strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "hunter2") || p.stdout.Len() > 0 {
			t.Errorf("%s printed:\n%s%s", tc.args, &p.stdout, stderr)
		}
	}
}

func TestLoadPrintAppliesFlags(t *testing.T) {
	p := startLoad(t, "", "load", "latency", "--print", "--rate", "7k", "--durability", "stored")
	if p.finish(0); !strings.Contains(p.stdout.String(), "rate: 7000") || !strings.Contains(p.stdout.String(), "durability: stored") {
		t.Errorf("printed:\n%s", &p.stdout)
	}
}

func TestLoadSearchSaysWhenNoRateHolds(t *testing.T) {
	p := startLoad(t, "", strings.Fields("load latency --target inproc --find-rate --max-p99 1ns --rate 40 --duration 100ms")...)
	if stderr := p.finish(exitBroken); strings.Count(stderr, "tried ") != 2 || !strings.Contains(stderr, "no rate held") {
		t.Errorf("printed:\n%s%s", &p.stdout, stderr)
	}
}

func TestAnOutputDoesNotReplaceTheScenarioOrItsCurve(t *testing.T) {
	curve := filepath.Join(t.TempDir(), "friday.csv")
	if err := os.WriteFile(curve, []byte("time,rate\n0,10\n1,10\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, output := range []string{curve, "scenario.yaml"} {
		p := startLoad(t, fmt.Sprintf("replay: {file: %q}", curve), "load", "scenario.yaml", "--csv", output)
		if stderr := p.finish(exitUsage); !strings.Contains(stderr, "named twice") {
			t.Errorf("%s: got %q", output, stderr)
		}
	}
}
