//go:build linux

package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

var full = flag.Bool("full", false, "run each test at its full size")

// executable is the spillway binary, built from this tree.
var executable string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")   // a default: the tests mostly wait for the broker
	_ = flag.Set("test.benchtime", "1x") // another: one round of a benchmark is a whole load
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "spillway-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	executable = filepath.Join(dir, "spillway")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", executable, "../cmd/spillway").CombinedOutput(); err != nil {
		return fmt.Errorf("building the broker: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// sized picks a test's default size or its full one.
func sized[T any](small, large T) T {
	if *full {
		return large
	}
	return small
}

// shareMachine lets small tests run side by side. Full ones give figures, so
// they run alone.
func shareMachine(t *testing.T) {
	if !*full {
		t.Parallel()
	}
}

// size is a number of bytes that prints in a form that the broker's flags take.
type size int64

const (
	KiB size = 1 << 10
	MiB size = 1 << 20
	GiB size = 1 << 30
	GB  size = 1e9
)

func (s size) String() string { return fmt.Sprintf("%.1fMiB", float64(s)/float64(MiB)) }

func (s size) per(d time.Duration) string {
	return fmt.Sprintf("%.0f MB/s", float64(s)/1e6/d.Seconds())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// atMost logs a figure, and fails the test if it is over its bound.
func atMost[T size | int | float64](tb testing.TB, what string, got, bound T) {
	tb.Helper()
	if got > bound {
		tb.Errorf("%s: %v, over the bound of %v", what, got, bound)
	} else {
		tb.Logf("%s: %v (bound %v)", what, got, bound)
	}
}

// fallsTo waits for a figure to come within its bound.
func fallsTo[T size | int](tb testing.TB, what string, measure func() T, bound T) {
	tb.Helper()
	start, got := time.Now(), measure()
	for ; got > bound && time.Since(start) < sized(15*time.Second, time.Minute); got = measure() {
		time.Sleep(10 * time.Millisecond)
	}
	atMost(tb, fmt.Sprintf("%s, after %v", what, since(start)), got, bound)
}

func since(start time.Time) time.Duration { return time.Since(start).Round(100 * time.Microsecond) }
