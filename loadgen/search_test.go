package loadgen

import (
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/results"
)

func TestARateThatWasNotTakenDoesNotHold(t *testing.T) {
	for accepted, want := range map[float64]bool{1000: true, 600: false} {
		trial := Trial{1000, results.Run{Stages: []results.Stage{{Seconds: 2, Offered: new(1000.0), Sent: 1000, Accepted: &accepted}}}}
		if trial.Held() != want || strings.HasPrefix(trial.Outcome(), "FELL SHORT") == want {
			t.Errorf("at %v/s: held is %v: %s", accepted, trial.Held(), trial.Outcome())
		}
	}
}

func TestASearchRefusesACountOfMessages(t *testing.T) {
	s := Scenario{Messages: 1000, Thresholds: Thresholds{P99: time.Second}}
	if err := s.Searchable(); err == nil || !strings.Contains(err.Error(), "--messages 0") {
		t.Errorf("got %v", err)
	}
}
