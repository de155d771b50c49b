package journal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func realDir(t testing.TB) disk.FS {
	dir, err := disk.OpenDir(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	return dir
}

func onBothDisks(t *testing.T, test func(*testing.T, disk.FS)) {
	t.Run("real", func(t *testing.T) { test(t, realDir(t)) })
	t.Run("simulated", func(t *testing.T) {
		fs := disktest.New()
		test(t, fs)
		if n := fs.OpenFiles(); n != 0 {
			t.Errorf("%d files are left open", n)
		}
	})
}

// payload returns bytes that differ for each id.
func payload(id, size int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "<%d>", id), size/3+1)[:size]
}

// fixture is a journal whose values are its records, and what it called back with.
type fixture struct {
	*Journal[[]byte]
	t        testing.TB
	replayed [][]byte

	mu        sync.Mutex
	applied   [][]byte
	abandoned [][]byte
	groups    []int
	changes   int
}

func tryOpen(t testing.TB, fs disk.FS, from Position, segmentSize int64) (f *fixture, err error) {
	f = &fixture{t: t}
	f.Journal, err = Open(fs, from, Options[[]byte]{
		SegmentSize: segmentSize,
		Replay: func(record []byte) error {
			f.replayed = append(f.replayed, bytes.Clone(record))
			return nil
		},
		Apply: func(values [][]byte, err error) {
			f.locked(func() {
				if err != nil {
					f.abandoned = append(f.abandoned, values...)
					return
				}
				f.applied, f.groups = append(f.applied, values...), append(f.groups, len(values))
			})
		},
		Changed: func() { f.locked(func() { f.changes++ }) },
	})
	if err == nil {
		t.Cleanup(func() { _ = f.Close() })
	}
	return f, err
}

func open(t testing.TB, fs disk.FS, from Position, segmentSize int64) *fixture {
	t.Helper()
	f, err := tryOpen(t, fs, from, segmentSize)
	must(t, err)
	return f
}

func (f *fixture) locked(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

func (f *fixture) appliedCount() (n int) {
	f.locked(func() { n = len(f.applied) })
	return n
}

func (f *fixture) add(record []byte) {
	f.t.Helper()
	split := min(len(record), 10)
	must(f.t, f.Append(record[:split], record[split:], record))
}

func (f *fixture) awaitApplied(n int) {
	f.t.Helper()
	eventually(f.t, "the records are applied", func() bool { return f.appliedCount() >= n })
}

// commit makes one group of a record, once a spare segment is there for it.
func (f *fixture) commit(record []byte) Position {
	f.t.Helper()
	f.awaitSpare()
	n := f.appliedCount()
	f.add(record)
	f.awaitApplied(n + 1)
	return f.position()
}

func (f *fixture) awaitSpare() {
	f.t.Helper()
	eventually(f.t, "a spare is ready", func() bool { return f.pool.spareCount() > 0 })
}

func (f *fixture) position() (at Position) {
	f.Snapshot(func(p Position) { at = p })
	return at
}

func sameRecords(t testing.TB, got, want [][]byte) {
	t.Helper()
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("got %d records, which are not the %d wanted", len(got), len(want))
	}
}

func list(t testing.TB, fs disk.FS) []string {
	t.Helper()
	names, err := fs.List()
	must(t, err)
	return names
}

func readFile(t testing.TB, fs disk.FS, name string) []byte {
	t.Helper()
	f, err := fs.Open(name)
	must(t, err)
	defer f.Close()
	size, err := f.Size()
	must(t, err)
	b := make([]byte, size)
	_, err = f.ReadAt(b, 0)
	must(t, err)
	return b
}

func writeFile(t testing.TB, fs disk.FS, name string, b []byte) {
	t.Helper()
	f, err := fs.Create(name)
	must(t, err)
	must(t, writeDurably(f, b, 0))
	must(t, f.Close())
}
