//go:build interop && linux

package interop

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

var (
	warmUp    = flag.Duration("warm-up", 30*time.Second, "how long the JIT compilers get in each scenario of the benchmark")
	roundTime = flag.Duration("round", 3*time.Second, "how long a round of the benchmark sends")
	rounds    = flag.Int("rounds", 3, "how many rounds the benchmark runs with each client setting")
)

// scenario has one consumer for each queue, and a connection for each sender and consumer.
// A persistent send waits for its confirm.
type scenario struct {
	name                string
	queues, sendersEach int
	persistent          bool
}

var scenarios = []scenario{{"16-durable-senders", 4, 4, true}, {"4-streams", 4, 1, false}, {"1-stream", 1, 1, false}}

// tuned spares the client and the broker work, and gives up no delivery.
const tuned = "jms.optimizeAcknowledge=true&jms.alwaysSessionAsync=false&jms.copyMessageOnSend=false&jms.watchTopicAdvisories=false"

// settings are the client options that each broker is tried with. It is judged by its fastest.
var settings = []struct{ name, options string }{
	{"tuned", tuned},
	{"tuned, direct dispatch", tuned + "&jms.dispatchAsync=false"},
	{"tuned, Nagle", tuned + "&wireFormat.tcpNoDelayEnabled=false"},
}

type figures struct {
	setting string
	rate    float64 // messages received a second
	cpu     float64 // of the broker, in microseconds a message
}

// BenchmarkJMS runs Load.java, with the newest client, on each broker in turn.
func BenchmarkJMS(b *testing.B) {
	for _, s := range scenarios {
		b.Run(s.name, func(b *testing.B) {
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintf(table, "\n%s\tclient\tmessages/s\tbroker µs/message\tbroker peak RSS\n", s.name)
			measure := func(target *broker, err error) (best figures, rss float64) {
				must(b, err)
				all := s.medians(b, target)
				rss = peakRSS(b, target.pid)
				must(b, (&process.Process{Pid: int32(target.pid)}).Kill()) // so that the next has the machine
				for _, f := range all {
					fmt.Fprintf(table, "%s\t%s\t%.0f\t%.2f\t%.0f MiB\n", target.name, f.setting, f.rate, f.cpu, rss)
				}
				return slices.MaxFunc(all, byRate), rss
			}
			ours, ourRSS := measure(startSpillway(b.Context(), b))
			theirs, theirRSS := measure(startActiveMQ(b.Context(), b))
			must(b, table.Flush())
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours.rate/theirs.rate, "rate-ratio")
			b.ReportMetric(ours.cpu/theirs.cpu, "cpu-ratio")
			b.ReportMetric(ourRSS/theirRSS, "rss-ratio")
		})
	}
}

// TestLoad keeps the benchmark working. Its program fails unless every message arrives once and in order.
func TestLoad(t *testing.T) {
	t.Parallel()
	b, err := startSpillway(t.Context(), t)
	must(t, err)
	for _, s := range scenarios[:2] {
		s.start(t, b)(tuned, 300*time.Millisecond)
	}
}

func byRate(a, b figures) int { return cmp.Compare(a.rate, b.rate) }

// medians returns the median round of each setting. The settings take turns, in the warm-up too.
func (s scenario) medians(tb testing.TB, b *broker) (medians []figures) {
	run := s.start(tb, b)
	for _, setting := range settings {
		run(setting.options, *warmUp/time.Duration(len(settings)))
	}
	all := make([][]figures, len(settings))
	for range *rounds {
		for i, setting := range settings {
			f := run(setting.options, *roundTime)
			f.setting = setting.name
			all[i] = append(all[i], f)
		}
	}
	for _, ofSetting := range all {
		slices.SortFunc(ofSetting, byRate)
		medians = append(medians, ofSetting[len(ofSetting)/2])
	}
	return medians
}

// start starts the Java program, and returns a function that has it run one round.
func (s scenario) start(tb testing.TB, b *broker) func(options string, d time.Duration) figures {
	ctx, cancel := context.WithCancel(tb.Context())
	java := startJava(ctx, tb, clients[len(clients)-1],
		"-XX:+UseParallelGC", "-Xms512M", "-Xmx512M", "Load", fmt.Sprint(s.queues), fmt.Sprint(s.sendersEach), fmt.Sprint(s.persistent))
	return func(options string, d time.Duration) figures {
		defer time.AfterFunc(d+time.Minute, cancel).Stop()
		before := cpuSeconds(tb, b.pid)
		fmt.Fprintf(java.in, "%d tcp://%s?%s\n", d.Milliseconds(), b.openwire, options)
		java.out.Scan()
		var messages, nanoseconds float64
		if _, err := fmt.Sscan(java.out.Text(), &messages, &nanoseconds); err != nil || messages == 0 {
			tb.Fatalf("a round on %s failed: %q, %v", b.name, java.out.Text(), err)
		}
		return figures{rate: messages / nanoseconds * 1e9, cpu: (cpuSeconds(tb, b.pid) - before) / messages * 1e6}
	}
}

func cpuSeconds(tb testing.TB, pid int) float64 {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	must(tb, err)
	return times.User + times.System
}

// peakRSS is the kernel's high-water mark, in MiB.
func peakRSS(tb testing.TB, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(tb, err)
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(value, &kib)
	must(tb, err)
	return kib / 1024
}
