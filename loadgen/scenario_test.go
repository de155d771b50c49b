package loadgen

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func builtin(t *testing.T, name string) Scenario {
	t.Helper()
	s, _, err := ReadScenario(name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBuiltinsAreValid(t *testing.T) {
	for _, name := range Builtins() {
		if builtin(t, name).Description == "" {
			t.Errorf("%s has no description", name)
		}
	}
}

func TestFlashSaleIsWhatItClaims(t *testing.T) {
	s := builtin(t, "flash-sale")
	var peak Rate
	var backlog float64
	for _, stage := range s.Stages {
		peak = max(peak, stage.To)
		backlog = max(backlog+float64((stage.From+stage.To)/2-s.ConsumerRate)*stage.Duration.Seconds(), 0)
	}
	if !s.Persistent || s.Producers < 100 || peak <= 500_000 || peak != 10*s.ConsumerRate {
		t.Errorf("got %+v", s)
	}
	if seconds := s.duration().Seconds() + backlog/float64(s.ConsumerRate); int64(backlog)*s.Size < s.MemoryLimit || seconds > 15 {
		t.Errorf("the backlog reaches %.0f messages, and the run takes %.1f s", backlog, seconds)
	}
}

func TestScenarioAsPeopleTypeIt(t *testing.T) {
	want := mustParse(t, "size: 1024\nconsumer_rate: 1500\npersistent: false\nstages: [{duration: 90s, rate: 10}]")
	got := mustParse(t, "\ufeff---\r\nSize: 1 KiB\r\n\r\nconsumer-rate: '1.5k/s'\r\npersistent: No\r\nthresholds:\r\nstages:\r\n- duration: 1m 30s\r\n  RATE: 010\r\n---\r\n")
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadScenarios(t *testing.T) {
	const stages = "\nstages: [{duration: 1s, rate: 1}]"
	for yaml, want := range map[string]string{
		"":                                      "no stages",
		"size: 100\nprodcers: 2" + stages:       `line 2: unknown key "prodcers"`,
		"stages:\n- duration: 1s\n  rat: 5":     `line 3: unknown key "rat"`,
		"thresholds:\n  p98: 1s" + stages:       `line 2: unknown key "p98"`,
		"size: 100\nsize: 200" + stages:         "line 2: size is given twice",
		"stages:\n- duration: 10\n  rate: 1":    `line 2: "10" is not a duration`,
		"stages:\n- duration: 1s":               `line 2: stage "stage 1" needs a rate`,
		"stages:\n- rate: 1":                    "line 2: stage \"stage 1\": it needs a duration",
		"stages:\n  rate: 1":                    "line 2: stages must be a list",
		"consumer_rate: 20.000" + stages:        `line 1: "20.000" is not a rate`,
		"consumer_rate: 20,000" + stages:        `line 1: "20,000" is not a rate`,
		"size: 1,5KiB" + stages:                 `line 1: "1,5KiB" is not a size`,
		"size: 64.000" + stages:                 `line 1: "64.000" is not a size`,
		"stages:\n\t- rate: 1":                  `line 2 has "\t"`,
		"size: 8" + stages:                      "size is 8 bytes",
		"producers: -1" + stages:                `line 1: "-1" is not a whole number`,
		"producers: 1M" + stages:                "producers must be from 1",
		"warmup: 1s" + stages:                   "must be shorter",
		"size: 100" + stages + "\n---\nsize: 1": "line 4: a second YAML document",
		"stages: &a [*a]":                       "line 1: expected",

		"stages: [{duration: 1s, rate: 1, ramp_to: max}]":          "a number at both ends",
		"destination: topic\nconsume_after_sending: true" + stages: "needs a queue",
	} {
		if _, err := parseScenario([]byte(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", yaml, err, want)
		}
	}
}

func TestOverridesKeepTheShape(t *testing.T) {
	base := mustParse(t, "consumer_rate: 100\nwarmup: 1s\nstages: [{duration: 1s, rate: 10}, {duration: 3s, ramp_to: 1000}]")
	got, err := base.With(Overrides{Rate: new(Rate(2000)), Duration: new(2 * time.Second), Persistent: new(false), Consumers: new(0)})
	want := mustParse(t, `{consumer_rate: 200, warmup: 500ms, persistent: false, consumers: 0,
		stages: [{duration: 500ms, rate: 20}, {duration: 1.5s, rate: 20, ramp_to: 2000}]}`)
	if err != nil || !reflect.DeepEqual(got, want) || base.Stages[0].From != 10 {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if got, _ := builtin(t, "throughput").With(Overrides{Rate: new(Rate(50))}); got.Stages[0].From != 50 || got.ConsumerRate != Max {
		t.Errorf("a rate in place of max gave %+v", got)
	}
	if got, _ := base.With(Overrides{Rate: new(Max)}); got.Stages[1].From != Max || got.ConsumerRate != 100 {
		t.Errorf("max in place of a rate gave %+v", got)
	}
}
