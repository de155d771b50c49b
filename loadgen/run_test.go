package loadgen

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/results"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

const thousandAtMax = "messages: 1000\nstages: [{duration: 1m, rate: max}]\n"

// at returns a tamper that changes only the nth message, for one consumer.
func at(consumer int, nth int64, change func([]byte) [][]byte) func(int, int64, []byte) [][]byte {
	return func(c int, n int64, body []byte) [][]byte {
		if c == consumer && n == nth {
			return change(body)
		}
		return [][]byte{body}
	}
}

// postpone returns a tamper that delivers the nth message after its successor.
func postpone(nth int64) func(int, int64, []byte) [][]byte {
	var held []byte
	return func(_ int, n int64, body []byte) [][]byte {
		switch n {
		case nth:
			held = body
			return nil
		case nth + 1:
			return [][]byte{body, held}
		}
		return [][]byte{body}
	}
}

// echo returns a tamper that delivers the nth message again, just before another.
func echo(nth, before int64) func(int, int64, []byte) [][]byte {
	var kept []byte
	return func(_ int, n int64, body []byte) [][]byte {
		if n == nth {
			kept = body
		}
		if n == before {
			return [][]byte{kept, body}
		}
		return [][]byte{body}
	}
}

// simulate plays a scenario at max in simulated time, where patience costs nothing.
func simulate(t *testing.T, broker *mock, yaml string) (run results.Run) {
	broker.sendTime = time.Microsecond
	synctest.Test(t, func(t *testing.T) { run = play(t, broker.target(), yaml) })
	return run
}

func TestAudit(t *testing.T) {
	drop := func([]byte) [][]byte { return nil }
	truncate := func(body []byte) [][]byte { return [][]byte{body[:8]} }
	forge := func(body []byte) [][]byte {
		putHeader(body, firstID(9), 0)
		return [][]byte{body}
	}
	const competing, topic = "producers: 5\nconsumers: 3\n", "destination: topic\nconsumers: 3\n"
	for name, tc := range map[string]struct {
		scenario string
		broker   *mock
		want     counts
	}{
		"sound":                      {"", &mock{}, counts{received: 1000}},
		"sound, competing":           {competing, &mock{}, counts{received: 1000}},
		"sound, topic":               {topic, &mock{}, counts{received: 3000}},
		"sound, late consumers":      {competing + "consume_after_sending: true\n", &mock{}, counts{received: 1000}},
		"sound, awaiting confirms":   {competing + "await_confirm: true\n", &mock{}, counts{received: 1000}},
		"drops the first":            {"", &mock{tamper: at(0, 0, drop)}, counts{received: 999, lost: 1}},
		"drops the last":             {"", &mock{tamper: at(0, 999, drop)}, counts{received: 999, lost: 1}},
		"drops without confirming":   {"", &mock{tamper: at(0, 999, drop), noConfirms: true}, counts{received: 999, lost: 1}},
		"drops, competing":           {competing, &mock{tamper: at(1, 8, drop)}, counts{received: 999, lost: 1}},
		"drops for one subscriber":   {topic, &mock{tamper: at(2, 500, drop)}, counts{received: 2999, lost: 1}},
		"repeats at once":            {"", &mock{tamper: echo(500, 500)}, counts{received: 1001, duplicated: 1}},
		"repeats later":              {"", &mock{tamper: echo(3, 900)}, counts{received: 1001, duplicated: 1}},
		"repeats to a competitor":    {competing, &mock{tamper: echo(0, 7)}, counts{received: 1001, duplicated: 1}},
		"reorders":                   {"", &mock{tamper: postpone(500)}, counts{received: 1000, reordered: 1}},
		"truncates":                  {"", &mock{tamper: at(0, 5, truncate)}, counts{received: 999, lost: 1, corrupt: 1}},
		"delivers another's message": {"", &mock{tamper: at(0, 5, forge)}, counts{received: 999, lost: 1, corrupt: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			run := simulate(t, tc.broker, thousandAtMax+tc.scenario)
			if got := countsOf(run); got != tc.want || run.Sent != 1000 {
				t.Errorf("sent %d and got %+v, want %+v", run.Sent, got, tc.want)
			}
			if sound := strings.HasPrefix(name, "sound"); sound != (len(run.Failures) == 0) {
				t.Errorf("failures: %q", run.Failures)
			}
			if run.Latency.Count != run.Received {
				t.Errorf("timed %d of %d messages", run.Latency.Count, run.Received)
			}
			if tc.broker.noConfirms != (run.Confirmed == nil) || run.Confirm != nil && run.Confirm.Count != 1000 {
				t.Errorf("confirms: %v, %+v", run.Confirmed, run.Confirm)
			}
		})
	}
}

func TestEachStageSendsWhatItShould(t *testing.T) {
	t.Parallel()
	broker := &mock{}
	run := play(t, broker.target(), `
producers: 7
consumers: 2
stages:
  - {duration: 200ms, rate: 10}
  - {duration: 200ms, rate: 0, ramp_to: 50k}
  - {duration: 50ms, rate: 400k}
  - {duration: 100ms, rate: 0}
  - {duration: 200ms, rate: 20k, ramp_to: 0}
`)
	ends := []time.Duration{200e6, 400e6, 450e6, 550e6, 750e6}
	got := make([]int, len(ends))
	for _, due := range broker.due {
		got[slices.IndexFunc(ends, func(end time.Duration) bool { return due < end })]++
	}
	if want := []int{2, 5000, 20000, 0, 2000}; !slices.Equal(got, want) {
		t.Errorf("the stages sent %v, want %v", got, want)
	}
	if got := countsOf(run); got != (counts{received: 27002}) || run.SendLag.Count != 27002 || run.Seconds < 0.75 {
		t.Errorf("got %+v in %v s, with lag %+v", got, run.Seconds, run.SendLag)
	}
}

// Load on the machine can only add to a latency, so the lower bounds hold on
// every attempt, and the upper bounds need to hold on one.
func TestKnownDelaysAreResolved(t *testing.T) {
	for _, delay := range []time.Duration{200 * time.Microsecond, 5 * time.Millisecond} {
		micros := float64(delay.Microseconds())
		for attempt := 1; ; attempt++ {
			broker := &mock{delay: func(int64) time.Duration { return delay }}
			run := play(t, broker.target(), "stages: [{duration: 200ms, rate: 500}]")
			if run.Received != 100 || run.Latency.Count != 100 || run.Latency.P50 < micros || run.Latency.P50 < run.Confirm.P50 {
				t.Fatalf("a delay of %v gave %+v for %d messages, confirmed in %+v", delay, run.Latency, run.Received, run.Confirm)
			}
			if run.Latency.P50 < micros+700 {
				break
			}
			if attempt == 50 {
				t.Fatalf("a delay of %v was measured as %v µs", delay, run.Latency.P50)
			}
		}
	}
}

func TestSharedClockReadingsNeverUnderstate(t *testing.T) {
	r, err := newRun(mustParse(t, thousandAtMax), Target{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.pacer.timer.close()
	r.clock.start = time.Now()
	conn := &mockConsumer{inbox: make(chan parcel, 3)}
	for range 3 {
		conn.inbox <- parcel{}
	}
	c := newConsumer(r, conn, r.ledgers[0], nil)
	body := make([]byte, 100)
	for id := range messageID(4) {
		putHeader(body, id, 0)
		c.handle(body)
		r.clock.start = r.clock.start.Add(-time.Hour) // an hour passes after each message
	}
	// The first is timed alone. The three that were waiting share the time of the last.
	hours := func(micros float64) int { return int(micros/3600e6 + 0.5) }
	if got := r.latency.summary(); got.Count != 4 || hours(got.P50) != 3 || hours(got.Max) != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestRemoteTargetCarriesClockWarning(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]bool{
		"spillway://broker.invalid:7420":            true,
		"spillway://127.0.0.1:1,broker.invalid:742": true,
		"nats://192.0.2.1":                          true,
		"nats://LocalHost:4222":                     false,
		"spillway://[::1]:7420":                     false,
		"unix:///run/spillway.sock":                 false,
		"local":                                     false,
	} {
		target, err := parseTarget(url, "")
		if err != nil {
			t.Fatal(err)
		}
		target.open = new(mock).target().open // so that nothing is contacted
		if run := play(t, target, thousandAtMax); slices.Contains(run.Warnings, clockWarning) != want {
			t.Errorf("%s: warnings are %q", url, run.Warnings)
		}
	}
}

func TestLimitedConsumersLeaveABacklog(t *testing.T) {
	t.Parallel()
	run := play(t, new(mock).target(), `
consumers: 2
consumer_rate: 2000
stages: [{duration: 50ms, rate: 40k}]
thresholds: {backlog: 10, drain: 1ms, p99: 1h}
`)
	if countsOf(run) != (counts{received: 2000}) || run.Seconds < 0.9 || *run.Throughput > 2200 {
		t.Errorf("got %+v in %v s at %v/s", countsOf(run), run.Seconds, *run.Throughput)
	}
	if last := run.Stages[len(run.Stages)-1]; last.Name != drainStage || *last.Backlog != 0 {
		t.Errorf("the last stage is %+v", last)
	}
	if len(run.Failures) != 2 || !strings.Contains(run.Failures[0], "time to drain") || !strings.Contains(run.Failures[1], "peak backlog") {
		t.Errorf("failures: %q", run.Failures)
	}
}

func TestInFlightIsBounded(t *testing.T) {
	broker := &mock{tamper: func(int, int64, []byte) [][]byte { return nil }}
	run := simulate(t, broker, "in_flight: 164000\nstages: [{duration: 1s, rate: max}]")
	if run.Sent < 1000 || run.Sent > 1000+64 || *run.Lost != run.Sent {
		t.Errorf("sent %d and lost %d with a bound of 1000", run.Sent, *run.Lost)
	}
}

func TestRunIsBounded(t *testing.T) {
	for name, tc := range map[string]struct {
		broker   *mock
		scenario string
		want     string
	}{
		"hung":     {&mock{hangAfter: 10}, "patience: 200ms", "FAILED: nothing more came"},
		"too slow": {&mock{sendTime: 10 * time.Millisecond}, "patience: 1s\nawait_confirm: true", "scheduled messages were never sent"},
		"failing":  {&mock{failAfter: 10}, "", "ERROR: sending: disk full"},
		"trickle":  {&mock{}, "consumer_rate: 10\ndrain_limit: 200ms", "FAILED: not drained within"},
		"unmeasurable threshold": {&mock{noConfirms: true}, "thresholds: {confirm_p99: 1s}",
			"confirm p99 has a threshold of 1s, but was not measured"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := play(t, tc.broker.target(), "stages: [{duration: 100ms, rate: 10k}]\n"+tc.scenario)
			if got := run.Verdict() + strings.Join(run.Warnings, ""); !strings.Contains(got, tc.want) || !tc.broker.closed {
				t.Errorf("got %q, closed %v; want %q", got, tc.broker.closed, tc.want)
			}
		})
	}
}

func TestInterruptedRunReports(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	broker := &mock{}
	s := mustParse(t, "consumer_rate: 100\nstages: [{duration: 1h, rate: 1000}]")
	run, err := Run(ctx, s, broker.target(), func(p results.Progress) {
		if p.Received > 0 && p.Backlog > 0 {
			interrupt()
		}
	})
	if err != nil || !run.Interrupted || run.Received == 0 || len(run.Stages) != 1 || !broker.closed {
		t.Fatalf("got %+v, %v", run, err)
	}
	if run.Lost != nil || run.DrainSeconds != nil || len(run.Failures) > 0 {
		t.Errorf("messages still on their way were judged: %+v", run)
	}
}

func TestCompareInterleaves(t *testing.T) {
	t.Parallel()
	var order []string
	named := func(name string) Target {
		return Target{Name: name, open: func(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
			order = append(order, name)
			return new(mock).target().open(ctx, spec)
		}}
	}
	runs, err := Compare(t.Context(), mustParse(t, thousandAtMax), []Target{named("a"), named("b")}, 2, nil)
	if err != nil || !slices.Equal(order, []string{"a", "b", "a", "b"}) || runs[3].Target != "b" || runs[3].Round != 2 {
		t.Errorf("ran %v: %+v, %v", order, runs, err)
	}
}
