//go:build interop

package interop

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// jobs returns more lines than a worker prefetches. Each overfills a pipe, so
// that a worker cannot get past printing one until the test reads it.
func jobs() (lines []string) {
	for i := range 40 {
		lines = append(lines, fmt.Sprintf("%03d 你好: %s", i, strings.Repeat("x", 100_000)))
	}
	return lines
}

func asInput(lines []string) *strings.Reader {
	return strings.NewReader(strings.Join(lines, "\n") + "\n")
}

func TestSidecarAnswersEachJobOnceThroughKills(t *testing.T) {
	t.Parallel()
	host := start(t, asInput(jobs()), built+"bin/sidecar", "-listen", "127.0.0.1:0")
	url := strings.TrimPrefix(host.line(), "listening on ")
	for range 2 {
		doomed := start(t, nil, python, "../../sidecar/worker.py", url)
		for range 5 {
			doomed.line()
		}
		doomed.killMidLine() // it has sent the result, and has not settled the job
	}
	worker := start(t, nil, python, "../../sidecar/worker.py", url)
	for last := ""; !strings.HasPrefix(last, "answered '039 "); {
		last = worker.line()
	}

	results := host.finish(0)
	slices.Sort(results)
	want := jobs()
	for i := range want {
		want[i] = strings.Replace(want[i], "x", "X", 1)
	}
	if !slices.Equal(results, want) {
		t.Errorf("got the results %.10q", results)
	}
	worker.finish(1)
}

var stompExamples = map[string]func(program, url string) []string{
	"python": func(program, url string) []string { return []string{python, "../../python/" + program + ".py", url} },
	"node":   func(program, url string) []string { return []string{"node", built + "node/" + program + ".js", url} },
}

func TestStompLosesNothingThroughKills(t *testing.T) {
	t.Parallel()
	for sender, worker := range map[string]string{"python": "node", "node": "python"} {
		t.Run(sender+" to "+worker, func(t *testing.T) {
			dir := t.TempDir()
			b := serve(t, dir)
			said := start(t, asInput(jobs()), stompExamples[sender]("send", b.urls["stomp"])...).finish(0)
			if !slices.Equal(said, []string{"sent 40"}) {
				t.Fatalf("the sender said %q", said)
			}
			b.kill()
			b = serve(t, dir)

			missing := jobs()
			cross := func(done string) {
				missing = slices.DeleteFunc(missing, func(job string) bool { return job == done })
			}
			work := stompExamples[worker]("work", b.urls["stomp"])
			doomed := start(t, nil, work...)
			for range 5 {
				cross(doomed.line())
			}
			doomed.killMidLine()
			survivor := start(t, nil, work...)
			for len(missing) > 0 {
				cross(survivor.line())
			}
			b.awaitSettled()
			b.kill()
			survivor.finish(1)
		})
	}
}

func TestStompSenderFailsWithoutAReceipt(t *testing.T) {
	t.Parallel()
	for name, command := range stompExamples {
		t.Run(name, func(t *testing.T) {
			b := serve(t, t.TempDir())
			input, typed, err := os.Pipe()
			must(t, err)
			defer input.Close()
			sender := start(t, input, command("send", b.urls["stomp"])...)
			fmt.Fprintln(typed, "first")
			receive := start(t, nil, built+"bin/spillway", "receive", "--url", b.urls["spillway"], "orders", "--count", "1")
			if got := receive.finish(0); !slices.Equal(got, []string{"first"}) {
				t.Fatalf("received %q", got)
			}

			b.kill()
			fmt.Fprintln(typed, "second")
			must(t, typed.Close())
			sender.finish(1)
		})
	}
}
