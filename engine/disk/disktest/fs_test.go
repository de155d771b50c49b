package disktest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/engine/disk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sectors fills one sector with each letter.
func sectors(letters string) (bufs [][]byte) {
	for _, letter := range []byte(letters) {
		bufs = append(bufs, slices.Repeat([]byte{letter}, sectorSize))
	}
	return bufs
}

// durable creates the file "f".
func durable(t *testing.T, fs *FS, letters string) disk.File {
	f, err := fs.Create("f")
	must(t, err)
	must(t, errors.Join(f.WriteAt(sectors(letters), 0), f.Sync(), fs.Sync()))
	return f
}

// describe gives each file's name and the letter in each of its sectors.
func describe(t *testing.T, fs *FS) string {
	names, err := fs.List()
	must(t, err)
	for i, name := range names {
		names[i] += "="
		for sector := range slices.Chunk(fs.names[name].data, sectorSize) {
			names[i] += string(max(sector[0], '.'))
		}
	}
	return strings.Join(names, ",")
}

func failing(kind Kind, err error) Hook {
	return func(op Op) error {
		if op.Kind == kind {
			return err
		}
		return nil
	}
}

func TestOutcomesOfAPowerLoss(t *testing.T) {
	// Each case starts with a durable file f=aa.
	for name, c := range map[string]struct {
		act  func(*FS, disk.File) error
		want string
	}{
		"synced": {func(_ *FS, f disk.File) error {
			return errors.Join(f.WriteAt(sectors("bbb"), 0), f.Sync())
		}, "f=bbb"},
		"overwritten": {func(_ *FS, f disk.File) error {
			return errors.Join(f.WriteAt(sectors("bb"), 0), f.WriteAt(sectors("c"), 0))
		}, "f=aa f=ab f=ba f=bb f=ca f=cb"},
		"grown": {func(_ *FS, f disk.File) error {
			return f.WriteAt(sectors("bc"), 2*sectorSize)
		}, "f=aa f=aa. f=aa.. f=aa.c f=aab f=aab. f=aabc"},
		"truncated": {func(fs *FS, _ disk.File) error {
			_, err := fs.Create("f")
			return err
		}, "f= f=. f=.. f=.a f=a f=a. f=aa"},
		"synced after a failed sync": {func(fs *FS, f disk.File) error {
			err := f.WriteAt(sectors("bb"), 0)
			fs.SetHook(failing(OpSync, syscall.EIO))
			_ = f.Sync()
			fs.SetHook(nil)
			return errors.Join(err, f.WriteAt(sectors("c"), 0), f.Sync())
		}, "f=ca f=cb"},
		"replaced": {func(fs *FS, _ disk.File) error {
			f, err := fs.Create("g")
			return errors.Join(err, f.WriteAt(sectors("b"), 0), f.Sync(), fs.Rename("g", "f"))
		}, "f=aa f=aa,g=b f=b"},
		"renamed and removed": {func(fs *FS, _ disk.File) error {
			return errors.Join(fs.Rename("f", "g"), fs.Remove("g"))
		}, " f=aa g=aa"},
	} {
		t.Run(name, func(t *testing.T) {
			seen := map[string]bool{}
			for seed := range uint64(500) {
				fs, rng := New(), rand.New(rand.NewPCG(seed, 0))
				must(t, c.act(fs, durable(t, fs, "aa")))
				visible := describe(t, fs)
				if fs = fs.Kill(); describe(t, fs) != visible {
					t.Fatalf("a kill turned %s into %s", visible, describe(t, fs))
				}
				fs = fs.Crash(rng)
				outcome := describe(t, fs)
				if again := describe(t, fs.Crash(rng)); again != outcome {
					t.Fatalf("a second power loss turned %s into %s", outcome, again)
				}
				seen[outcome] = true
			}
			if got := strings.Join(slices.Sorted(maps.Keys(seen)), " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDeadProcessChangesNothing(t *testing.T) {
	fs := New()
	f := durable(t, fs, "a")
	var next *FS
	fs.SetHook(func(Op) error {
		next = fs.Kill()
		return nil
	})
	for _, err := range []error{f.WriteAt(sectors("b"), 0), f.Sync(), fs.Remove("f"), f.Close()} {
		if !errors.Is(err, ErrCrashed) {
			t.Errorf("got %v", err)
		}
	}
	if got := describe(t, next); got != "f=a" || fs.OpenFiles() != 0 {
		t.Errorf("%s, with %d files open", got, fs.OpenFiles())
	}
}

func TestPartialWrite(t *testing.T) {
	fs := New()
	f := durable(t, fs, "aa")
	fs.SetHook(failing(OpWrite, PartialWrite{Written: sectorSize, Err: syscall.EIO}))
	if err := f.WriteAt(sectors("bbb"), 0); !errors.Is(err, syscall.EIO) || describe(t, fs) != "f=ba" {
		t.Errorf("%v, leaving %s", err, describe(t, fs))
	}
}

func TestCapacity(t *testing.T) {
	fs := New()
	fs.SetCapacity(3 * sectorSize)
	f := durable(t, fs, "aa")
	if err := f.WriteAt(sectors("bbbb"), 0); !errors.Is(err, syscall.ENOSPC) || describe(t, fs) != "f=bbb" {
		t.Errorf("%v, leaving %s", err, describe(t, fs))
	}
	fs.SetCapacity(sectorSize)
	must(t, f.WriteAt(sectors("ccc"), 0))
	must(t, fs.Remove("f"))
	if free, _ := fs.Free(); free != 0 || fs.OpenFiles() != 1 {
		t.Errorf("%d bytes are free with %d files open", free, fs.OpenFiles())
	}
	must(t, f.Close())
	if free, _ := fs.Free(); free != sectorSize || fs.OpenFiles() != 0 {
		t.Errorf("%d bytes are free with %d files open", free, fs.OpenFiles())
	}
}
