//go:build interop

package nats_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen"
	"github.com/spillway-mq/spillway/results"
)

func play(t *testing.T, url, yaml string, progress func(results.Progress)) results.Run {
	file := filepath.Join(t.TempDir(), "scenario.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	scenario, _, err := loadgen.ReadScenario(file)
	if err != nil {
		t.Fatal(err)
	}
	return must(loadgen.Run(t.Context(), scenario, must(loadgen.ParseTargets([]string{url}, ""))[0], progress))
}

const atMax = "stages: [{duration: 1m, rate: max}]\n"

func TestSlowConsumerLosesNothing(t *testing.T) {
	p, _ := start(t, peers.Options{})
	for _, scheme := range []string{"nats://", "jetstream://"} {
		// This is more than the server would hold for a subscriber.
		run := play(t, scheme+p.Address, atMax+"messages: 3000\nsize: 64KiB\nconsumer_rate: 5k", nil)
		if run.Received != 3000 || !strings.HasPrefix(run.Verdict(), "PASSED") {
			t.Errorf("%s: received %d, %s", scheme, run.Received, run.Verdict())
		}
	}
}

func TestMessagesWithNoSubscriberAreLost(t *testing.T) {
	p, _ := start(t, peers.Options{})
	run := play(t, "nats://"+p.Address, atMax+"messages: 100\nconsume_after_sending: true\npatience: 500ms", nil)
	if run.Lost == nil || *run.Lost != 100 {
		t.Errorf("got %+v", run)
	}
}

func TestRunEndsIfTheServerDies(t *testing.T) {
	for _, scheme := range []string{"nats://", "jetstream://"} {
		p, _ := start(t, peers.Options{})
		run := play(t, scheme+p.Address, "stages: [{duration: 5s, rate: 2000}]", func(results.Progress) { p.Stop() })
		if !strings.HasPrefix(run.Verdict(), "ERROR") {
			t.Errorf("%s: %s", scheme, run.Verdict())
		}
	}
}
