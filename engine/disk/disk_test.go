package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got %v, want %v", err, target)
	}
}

// onBothDisks holds the simulated disk to the behaviour of the real one.
func onBothDisks(t *testing.T, test func(*testing.T, disk.FS)) {
	t.Run("real", func(t *testing.T) {
		dir, err := disk.OpenDir(t.TempDir())
		must(t, err)
		test(t, dir)
		must(t, dir.Close())
	})
	t.Run("simulated", func(t *testing.T) { test(t, disktest.New()) })
}

func create(t *testing.T, d disk.FS, name, text string) disk.File {
	t.Helper()
	f, err := d.Create(name)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	must(t, f.WriteAt([][]byte{[]byte(text)}, 0))
	return f
}

func wantContents(t *testing.T, f disk.File, contents []byte) {
	t.Helper()
	size, err := f.Size()
	must(t, err)
	b := make([]byte, size+1)
	n, err := f.ReadAt(b, 0)
	want(t, err, io.EOF)
	if !bytes.Equal(b[:n], contents) {
		t.Errorf("the file holds %.40q (%d bytes), want %.40q (%d)", b[:n], n, contents, len(contents))
	}
}

func TestWriteOfManyBuffers(t *testing.T) {
	onBothDisks(t, func(t *testing.T, d disk.FS) {
		bufs := make([][]byte, 3000)
		for i := range bufs {
			bufs[i] = bytes.Repeat([]byte{byte(i)}, i%7)
		}
		joined := slices.Concat(bufs...)
		f := create(t, d, "a", "abc")
		must(t, f.WriteAt(bufs, 5))
		must(t, f.WriteAt(nil, 1<<20))
		must(t, f.Sync())
		wantContents(t, f, append([]byte("abc\x00\x00"), joined...))
		if !bytes.Equal(slices.Concat(bufs...), joined) {
			t.Error("WriteAt changed its buffers")
		}
		must(t, f.Close())
		if f.WriteAt(bufs, 0) == nil || f.Sync() == nil {
			t.Error("a closed file can be used")
		}
	})
}

func TestNames(t *testing.T) {
	onBothDisks(t, func(t *testing.T, d disk.FS) {
		_, err := d.Open("a")
		want(t, err, fs.ErrNotExist)
		want(t, d.Remove("a"), fs.ErrNotExist)
		want(t, d.Rename("a", "b"), fs.ErrNotExist)

		create(t, d, "a", "longer")
		create(t, d, "a", "new")
		replaced := create(t, d, "c", "old")
		create(t, d, "b", "")
		create(t, d, "d", "")
		must(t, d.Rename("a", "c"))
		must(t, d.Remove("d"))
		must(t, d.Sync())

		f, err := d.Open("c")
		must(t, err)
		defer f.Close()
		wantContents(t, f, []byte("new"))
		wantContents(t, replaced, []byte("old"))
		if names, err := d.List(); err != nil || !slices.Equal(names, []string{"b", "c"}) {
			t.Errorf("List: %v, %v", names, err)
		}
		if free, err := d.Free(); err != nil || free <= 0 {
			t.Errorf("Free: %v, %v", free, err)
		}
	})
}

func TestOpenDirIsPrivateAndExclusive(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	first, err := disk.OpenDir(path)
	must(t, err)
	create(t, first, "a", "")
	for path, mode := range map[string]fs.FileMode{path: 0o700, first.Path("a"): 0o600} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != mode {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	_, err = disk.OpenDir(path)
	want(t, err, disk.ErrLocked)
	if _, err := disk.OpenDir(first.Path("a")); err == nil {
		t.Error("a file was opened as a directory")
	}

	must(t, first.Close())
	second, err := disk.OpenDir(path)
	must(t, err)
	must(t, first.Close())
	_, err = disk.OpenDir(path)
	want(t, err, disk.ErrLocked)
	must(t, second.Close())
}
