package loadgen

import (
	"strings"
	"testing"
)

func TestAPlanNamesTheQueueThatItWouldEmpty(t *testing.T) {
	s, err := parseScenario([]byte("existing: {destinations: test, exchange: shop, group: billing, consume: true}\nstages: [{duration: 1s, rate: 1}]"), "")
	if err != nil {
		t.Fatal(err)
	}
	r, err := newRun(s, Target{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.pacer.timer.close()
	r.info.Shortfalls = []string{"gives more than asked"}
	if plan := string(r.plan()); !strings.Contains(plan, "shop") || !strings.Contains(plan, "in the queue billing") || strings.Contains(plan, "gives less") {
		t.Errorf("got:\n%s", plan)
	}
}
