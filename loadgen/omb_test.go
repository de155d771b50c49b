package loadgen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const ombWorkloadText = `name: "two topics: a backlog"
topics: 2
partitionsPerTopic: 4
keyDistributor: "KEY_ROUND_ROBIN"
messageSize: 1024
payloadFile: "payload/payload-1Kb.data"
subscriptionsPerTopic: 3
consumerPerSubscription: 1
producersPerTopic: 4
producerRate: 131072
consumerBacklogSizeGB: 1
testDurationMinutes: 2
`

func readOMB(t *testing.T, text string) (Scenario, error) {
	path := filepath.Join(t.TempDir(), "workload.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, _, err := ReadScenario(path)
	return s, err
}

func TestAnOpenMessagingWorkloadRunsAsItIs(t *testing.T) {
	s, err := readOMB(t, ombWorkloadText)
	if err != nil {
		t.Fatal(err)
	}
	if !s.Topic || s.Producers != 8 || s.Consumers != 3 || s.Warmup != time.Minute || s.duration() != 3*time.Minute+8*time.Second || s.Stages[0].From != 131072 {
		t.Fatalf("got %+v", s)
	}
	if _, err := readOMB(t, ombWorkloadText+"topcs: 1\n"); err == nil || !strings.Contains(err.Error(), "line 13") {
		t.Fatalf("a misspelt key gave %v", err)
	}
}

func TestACurveIsScaledAndSpedUp(t *testing.T) {
	stages, err := readCurve("sale.csv", strings.NewReader("time,rate\n12:00,10\n12:01,50\n12:03,0\n"), "", 100, 60)
	if err != nil || len(stages) != 2 || stages[0].To != 5000 || stages[1].Duration != 2*time.Second || stages[1].To != 0 {
		t.Fatalf("got %+v, %v", stages, err)
	}
}
