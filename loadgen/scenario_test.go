package loadgen

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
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
	if s.Durability != driver.Synced || s.Producers < 100 || peak <= 500_000 || peak != 10*s.ConsumerRate {
		t.Errorf("got %+v", s)
	}
	if seconds := s.duration().Seconds() + backlog/float64(s.ConsumerRate); int64(backlog)*s.Sizes[0].Bytes < s.MemoryLimit || seconds > 15 {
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
		"":                                                                  "no stages",
		"size: 100\nprodcers: 2" + stages:                                   `line 2: unknown key "prodcers"`,
		"stages:\n- duration: 1s\n  rat: 5":                                 `line 3: unknown key "rat"`,
		"thresholds:\n  p98: 1s" + stages:                                   `line 2: unknown key "p98"`,
		"size: 100\nsize: 200" + stages:                                     "line 2: size is given twice",
		"stages:\n- duration: 10\n  rate: 1":                                `line 2: "10" is not a duration`,
		"stages:\n- duration: 1s":                                           `line 2: stage "stage 1" needs a rate`,
		"stages:\n- rate: 1":                                                "line 2: stage \"stage 1\": it needs a duration",
		"stages:\n  rate: 1":                                                "line 2: stages must be a list",
		"consumer_rate: 20.000" + stages:                                    `line 1: "20.000" is not a rate`,
		"consumer_rate: 20,000" + stages:                                    `line 1: "20,000" is not a rate`,
		"size: 1,5KiB" + stages:                                             `line 1: "1,5KiB" is not a size`,
		"size: 64.000" + stages:                                             `line 1: "64.000" is not a size`,
		"stages:\n\t- rate: 1":                                              `line 2 has "\t"`,
		"size: 8" + stages:                                                  "size is 8 bytes",
		"producers: -1" + stages:                                            `line 1: "-1" is not a whole number`,
		"producers: 1M" + stages:                                            "producers must be from 1",
		"warmup: 1s" + stages:                                               "must be shorter",
		"size: 100" + stages + "\n---\nsize: 1":                             "line 4: a second YAML document",
		"persistent: true\ndurability: stored" + stages:                     "line 1: give durability or persistent",
		"durability: safe" + stages:                                         "not one of synced, stored, transient",
		"existing: {destinations: a}\nconsumers: 1" + stages:                "set consume: true",
		"existing: {group: a}" + stages:                                     "existing needs destinations",
		"body: '{\"a\": {{sek}}}'" + stages:                                 `line 1: unknown placeholder "{{sek}}"`,
		"body: '{\"a\": {{seq}}}'" + stages:                                 "need {{stamp}}",
		"body: '{\"a\": {{stamp}}}'" + stages:                               "valid JSON",
		"body: {a: 1}" + stages:                                             "line 1: a template is text",
		"limits: {errors: 0}" + stages:                                      "at least 1",
		"skew: 1" + stages:                                                  "several destinations",
		"replay: {file: absent.csv}":                                        "line 1: open absent.csv",
		"destination: topic\nsubscriptions: 2\nconsumers: 2" + stages:       "only one consumer each",
		"stages: [{duration: 1s, rate: 1, steps: 3}]":                       "needs ramp_to",
		"stages: [{duration: 1s, rate: 1, spike: {rate: 9, duration: 2s}}]": "shorter than its period",
		"stages: &a [*a]":                                                   "line 1: expected",

		"stages: [{duration: 1s, rate: 1, ramp_to: max}]":          "a number at both ends",
		"destination: topic\nconsume_after_sending: true" + stages: "needs a queue",
	} {
		if _, err := parseScenario([]byte(yaml), ""); err == nil || !strings.Contains(err.Error(), want) {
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

func TestStepsAndSpikes(t *testing.T) {
	s := mustParse(t, `stages:
- {name: a, duration: 3s, rate: 10, ramp_to: 30, steps: 3}
- {name: b, duration: 2s, ramp_to: 10, steps: 2}
- {name: c, duration: 10s, rate: 5, spike: {rate: 90, duration: 1s, every: 5s}}`)
	var got []int
	for _, stage := range s.Stages {
		got = append(got, int(stage.Duration.Seconds()), int(stage.From+stage.To)/2)
	}
	if want := []int{1, 10, 1, 20, 1, 30, 1, 20, 1, 10, 2, 5, 1, 90, 4, 5, 1, 90, 2, 5}; !reflect.DeepEqual(got, want) {
		t.Errorf("got seconds and rates %v, want %v", got, want)
	}
}

func TestYAMLReadsBackTheSame(t *testing.T) {
	scenarios := []Scenario{mustParse(t, `{destination: topic, subscriptions: 3, destinations: 4, partitions: 2, skew: 1.2, durability: stored, acked: no,
		sizes: [{size: 1025, weight: 90%}, {size: 1MiB, weight: 0.5}], keys: random, key_count: 5, arrivals: poisson, in_flight: 1MB,
		consumer_work: 50us, consumer_outage: {at: 0s, duration: 1s}, patience: 1s, drain_limit: 2s, limits: {backlog: 5, errors: 1},
		thresholds: {p99: 1s, p999: 2s, confirm_p99: 3s, drain: 4s, backlog: 5, loss: 0.1%, refused: 7},
		stages: [{duration: 1s, rate: 0, spike: {rate: max, duration: 1ms}}]}`), mustParse(t, templated)}
	for _, name := range Builtins() {
		scenarios = append(scenarios, builtin(t, name))
	}
	for _, want := range scenarios {
		if want.Name = ""; !reflect.DeepEqual(mustParse(t, string(want.YAML())), want) {
			t.Errorf("%+v was printed as\n%s", want, want.YAML())
		}
	}
}
