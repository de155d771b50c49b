package loadgen

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/results"
)

const templated = `
existing: {destinations: [orders, refunds], exchange: shop, group: billing, consume: true}
body: '{"n": {{seq}}, "id": "{{uuid}}", "user": "{{key}}", "at": "{{ time }}", "load": {"stamp": "{{stamp}}", "qty": {{int 1 3}}}}'
key: 'user-{{int 1 50}}'
headers: {Region: '{{choice eu us}}'}
producers: 3
` + thousandAtMax

func TestEachStreamIsAudited(t *testing.T) {
	const scenario = "messages: 20000\nstages: [{duration: 1m, rate: max}]\nproducers: 3\nconsumers: 2\ndestinations: 4\nskew: 2\n" +
		"sizes: [{size: 20, weight: 9}, {size: 3000}]\nkeys: round-robin\nkey_count: 10"
	broker := &mock{tamper: at(0, 3, func([]byte) [][]byte { return nil })}
	run := simulate(t, broker, scenario)
	if got := countsOf(run); got != (counts{received: 19999, lost: 1}) || broker.spec.Size != 3000 || !broker.spec.Keyed {
		t.Errorf("got %+v for %+v", got, broker.spec)
	}
	if hot := broker.byDestination[0]; hot < 11000 || hot > 17000 || len(broker.spec.Destinations) != 4 { // 70% is expected
		t.Errorf("the destinations got %v", broker.byDestination)
	}
	if large := len(slices.DeleteFunc(broker.bodies, func(b []byte) bool { return len(b) == 20 })); large < 1700 || large > 2300 {
		t.Errorf("%d bodies were large, want about 2000", large)
	}
	if keys := slices.Compact(slices.Sorted(slices.Values(broker.keys))); len(keys) != 10 {
		t.Errorf("the keys were %v", keys)
	}
}

func TestTemplatesAndOtherSenders(t *testing.T) {
	earlier := &mock{}
	simulate(t, earlier, templated)
	broker := &mock{waiting: append(earlier.bodies[:5:5], nil, []byte("an order"))}
	run := simulate(t, broker, templated)
	if got := countsOf(run); got != (counts{received: 1000}) || run.Foreign != 7 || len(run.Failures) > 0 {
		t.Errorf("got %+v, %d foreign, %q", got, run.Foreign, run.Failures)
	}
	if s := broker.spec; !s.Existing || s.Exchange != "shop" || s.Group != "billing" || s.Destinations[1] != "refunds" {
		t.Errorf("asked for %+v", s)
	}
	numbers, ids := map[int]bool{}, map[string]bool{}
	for i, body := range broker.bodies {
		var order struct {
			N        int
			ID, User string
			At       time.Time
		}
		if err := json.Unmarshal(body, &order); err != nil || order.User != broker.keys[i] || len(broker.headers[i]) != 2 || int64(len(body)) > broker.spec.Size {
			t.Fatalf("%v in %s, with key %s and header %s", err, body, broker.keys[i], broker.headers[i])
		}
		numbers[order.N], ids[order.ID] = true, true
	}
	if len(numbers) != 1000 || len(ids) != 1000 {
		t.Errorf("%d numbers and %d ids are distinct", len(numbers), len(ids))
	}
}

func TestVerdicts(t *testing.T) {
	tenth := func(n int64) bool { return n%10 == 0 }
	drop := at(0, 5, func([]byte) [][]byte { return nil })
	for _, tc := range []struct {
		broker         *mock
		scenario, want string
	}{
		{&mock{refuse: tenth}, "", "FAILED: 100 refused\n"},
		{&mock{refuse: tenth, tamper: drop}, "", "FAILED: 1 lost; 100 refused;"},
		{&mock{refuse: tenth}, "thresholds: {refused: 10%}", "PASSED: 0 lost and 100 refused"},
		{&mock{tamper: drop}, "thresholds: {loss: 1, drain: 1s}", "PASSED: 1 lost"},
		{&mock{tamper: drop}, "thresholds: {loss: 0.01%}", "FAILED: 1 lost"},
		{&mock{refuse: tenth}, "limits: {errors: 5}", "the limit on errors is 5"},
		{&mock{}, "consumer_rate: 10\nlimits: {backlog: 500}", "aborted at a backlog of"},
		{&mock{tamper: postpone(5), unordered: true}, "", "PASSED: every message arrived once; order was not audited"},
		{&mock{}, "consumers: 0\nthresholds: {backlog: 5}", "backlog has a threshold of 5, but was not measured"},
		{&mock{tellsBacklog: true}, "consumers: 0\nthresholds: {backlog: 5}", "peak backlog is 1,007"},
		{&mock{waiting: [][]byte{{1}}}, "", "FAILED: 1 corrupt"},
		{&mock{waiting: [][]byte{make([]byte, 100)}}, "existing: {destinations: a, consume: yes}", "PASSED"},
		{&mock{}, "consumer_outage: {at: 0s, duration: 1m}\nthresholds: {drain: 59s}", "FAILED: time to drain is 60"},
		{&mock{}, "consumer_work: 10ms\nthresholds: {drain: 9s}", "FAILED: time to drain is 9.99"},
	} {
		if run := simulate(t, tc.broker, thousandAtMax+tc.scenario); !strings.Contains(run.Verdict()+"\n", tc.want) {
			t.Errorf("%q: got %q, want %q", tc.scenario, run.Verdict(), tc.want)
		}
	}
}

func TestProducingOnly(t *testing.T) {
	const scenario = thousandAtMax + "existing: {destinations: orders}\ndurability: stored\nacked: false\n"
	broker := &mock{}
	run := simulate(t, broker, scenario)
	if s := broker.spec; s.Consumers != 0 || s.Durability != driver.Stored || s.Acked {
		t.Errorf("asked for %+v", s)
	}
	if run.PeakBacklog != nil || run.Stages[0].Backlog != nil || run.Stages[0].Consumed != nil || run.Timeline[0].Backlog != nil {
		t.Errorf("measured what it could not: %+v", run)
	}
	broker = &mock{}
	if _, err := Run(t.Context(), mustParse(t, scenario+"limits: {backlog: 10}"), broker.target(), nil); err == nil || broker.sent > 0 || !broker.closed {
		t.Errorf("with a limit that it cannot watch, it sent %d: %v", broker.sent, err)
	}
}

func TestDryRunSendsNothing(t *testing.T) {
	broker := &mock{}
	var out strings.Builder
	err := DryRun(t.Context(), mustParse(t, templated), broker.target(), &out)
	if err != nil || !broker.spec.DryRun || broker.sent > 0 || broker.opened > 0 || !broker.closed || !strings.Contains(out.String(), `"user": "user-`) {
		t.Errorf("%v after %d messages:\n%s", err, broker.sent, &out)
	}
}

func TestPoissonArrivals(t *testing.T) {
	for _, rate := range []Rate{10, 1000, 1_000_000} {
		length := 100_000 * time.Second / time.Duration(rate)
		ph := newPhases([]Stage{{Duration: length, From: rate, To: rate}}, true)[0]
		var count, long int64
		for last := time.Duration(0); ph.claimed < ph.schedule.total; count++ {
			due := ph.take(length, 1).due
			if due < last || due > length {
				t.Fatalf("at %v/s a message is due at %v, after one at %v", rate, due, last)
			}
			if (due - last).Seconds() > 1/float64(rate) {
				long++
			}
			last = due
		}
		if share := float64(long) / float64(count); count != 100_000 || math.Abs(share-1/math.E) > 0.02 {
			t.Errorf("at %v/s, %d arrived and %.2f of the gaps were above the mean", rate, count, share)
		}
	}
}

func TestLongCurveKeepsItsCountAndAShortTable(t *testing.T) {
	t.Parallel()
	dir, csv := t.TempDir(), "time,rate\n"
	for i := range 2001 {
		csv += fmt.Sprintln(i, ",1500")
	}
	for name, text := range map[string]string{"day.csv": csv, "s.yaml": "arrivals: poisson\nreplay: {file: day.csv, scale: 2, speed: 10000x}"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, _, err := ReadScenario(filepath.Join(dir, "s.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	run, err := Run(t.Context(), s, new(mock).target(), nil) // 0.3 messages in each stage
	if err != nil || countsOf(run) != (counts{received: 600}) || len(run.Stages) > maxRows+1 || math.Round(*run.Stages[0].Offered) != 3000 {
		t.Errorf("got %+v in %+v, %v", countsOf(run), run.Stages, err)
	}
}

func TestBisectFindsTheLimit(t *testing.T) {
	for _, limit := range []Rate{0, 11, 9999, 10_000, 3_456_789, maxRate} {
		trials := 0
		best, err := bisect(searchStart, func(rate Rate) (Trial, error) {
			trials++
			return Trial{rate, results.Run{Unsent: int64(max(rate-limit, 0))}}, nil
		})
		found := best.Rate <= limit && float64(best.Rate)*searchPrecision >= float64(limit)
		if err != nil || trials > 15 || best.Held() != (limit > 0) || best.Held() && !found {
			t.Errorf("for a limit of %v it found %v in %d trials, %v", limit, best.Rate, trials, err)
		}
	}
}

func TestShortfallIsStated(t *testing.T) {
	stage := func(name string, offered, accepted float64) results.Stage {
		return results.Stage{Name: name, Seconds: 2, Offered: &offered, Sent: offered, Accepted: &accepted}
	}
	stages := []results.Stage{stage("slow", 10, 9.5), stage("calm", 1000, 990), stage("peak", 8000, 2000)}
	if shortfall(stages[:2]) != "" || shortfall(stages) != `in "peak" the target took 2,000/s of the 8,000/s offered, a shortfall of 75%` {
		t.Errorf("got %q and %q", shortfall(stages[:2]), shortfall(stages))
	}
}

func TestGeneratorAdmitsToBeingTheBottleneck(t *testing.T) {
	cpu := func(seconds float64) *results.Usage { return &results.Usage{CPUSeconds: seconds} }
	for want, run := range map[string]results.Run{
		"":            {Generator: cpu(5), Broker: cpu(14), TimerLateness: &results.Latency{P99: 2000}, Latency: &results.Latency{P99: 9000}},
		"95% of its":  {Generator: cpu(19)},
		"shared 2":    {Generator: cpu(12), Broker: cpu(7)},
		"late at p99": {TimerLateness: &results.Latency{P99: 2000}, Latency: &results.Latency{P99: 3000}},
	} {
		run.Seconds = 10
		if got := bottleneck(&run, 2); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
