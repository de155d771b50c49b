//go:build interop

package nats_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

// startServer runs a real nats-server on loopback, and returns its address.
func startServer(t *testing.T, args ...string) (string, *os.Process) {
	t.Helper()
	path, err := exec.LookPath("nats-server")
	if err != nil {
		t.Fatalf("%v; make interop installs it", err)
	}
	server := exec.CommandContext(t.Context(), path, append(args, "--addr", "127.0.0.1", "--port", "-1")...)
	log, err := server.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, address, ok := strings.Cut(lines.Text(), "Listening for client connections on "); ok {
			return address, server.Process
		}
	}
	t.Fatal("nats-server did not start")
	return "", nil
}

func play(ctx context.Context, t *testing.T, url, yaml string, progress func(results.Progress)) (results.Run, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "scenario.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	scenario, _, err := loadgen.ReadScenario(file)
	if err != nil {
		t.Fatal(err)
	}
	targets, err := loadgen.ParseTargets([]string{url}, "")
	if err != nil {
		t.Fatal(err)
	}
	return loadgen.Run(ctx, scenario, targets[0], progress)
}

const atMax = "stages: [{duration: 1m, rate: max}]\n"

func TestEveryMessageArrives(t *testing.T) {
	address, _ := startServer(t)
	for yaml, want := range map[string]int64{
		"messages: 20k\nproducers: 3\nconsumers: 3":       20_000,
		"messages: 10k\ndestination: topic\nconsumers: 3": 30_000,
		"messages: 200\nawait_confirm: true":              200,
		"messages: 3000\nsize: 64KiB\nconsumer_rate: 5k":  3000, // more than the server would hold for a subscriber
	} {
		run, err := play(t.Context(), t, "nats://"+address, atMax+yaml, nil)
		if err != nil || run.Received != want || !strings.HasPrefix(run.Verdict(), "PASSED") {
			t.Errorf("%q: received %d, %s, %v", yaml, run.Received, run.Verdict(), err)
		}
		if run.Confirmed != nil || run.Confirm != nil || !strings.Contains(strings.Join(run.Shortfalls, ""), "stores nothing") {
			t.Errorf("%q: claims too much: %+v", yaml, run)
		}
	}
}

func TestMessagesWithNoSubscriberAreLost(t *testing.T) {
	address, _ := startServer(t)
	run, err := play(t.Context(), t, "nats://"+address, atMax+"messages: 100\nconsume_after_sending: true\npatience: 500ms", nil)
	if err != nil || run.Lost == nil || *run.Lost != 100 {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestRunEndsThoughTheServerIsFrozenOrGone(t *testing.T) {
	for signal, want := range map[syscall.Signal]string{syscall.SIGSTOP: "FAILED", syscall.SIGKILL: "ERROR"} {
		address, server := startServer(t)
		yaml := "size: 64KiB\npatience: 1s\nstages: [{duration: 1s, rate: 2000}]"
		run, err := play(t.Context(), t, "nats://"+address, yaml, func(results.Progress) { _ = server.Signal(signal) })
		if err != nil || !strings.HasPrefix(run.Verdict(), want) {
			t.Errorf("%v: %s, %v", signal, run.Verdict(), err)
		}
	}
}

func TestPasswordIsUsedAndNotShown(t *testing.T) {
	address, _ := startServer(t, "--user", "ann", "--pass", "hunter/2")
	run, err := play(t.Context(), t, "nats://ann:hunter%2F2@"+address, atMax+"messages: 10", nil)
	if err != nil || run.Received != 10 || run.Target != "nats://"+address {
		t.Errorf("got %+v, %v", run, err)
	}
	if _, err := play(t.Context(), t, "nats://ann:hunter3@"+address, atMax, nil); err == nil || strings.Contains(err.Error(), "hunter") {
		t.Errorf("a wrong password gave %v", err)
	}
}
