// Package spill keeps the files that hold messages outside memory.
//
// A file is a header and then chunks, each of which has a length, a CRC-32C
// and a payload that describes itself. Files are shared by all destinations
// and only appended to. A file goes once all its chunks are released; the
// owner of the chunks empties a sparse one by copying them.
//
// Durable chunks go to "spill-" files, which [Store.Sync] syncs. The others go
// to "overflow-" files, which are never synced and do not outlive the store.
package spill

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/engine/disk"
)

const (
	durablePrefix  = "spill-"
	overflowPrefix = "overflow-"
)

// Ref locates a chunk.
type Ref struct {
	File   uint64
	Offset int64
	Size   int64 // on disk, so at least the payload's
}

type file struct {
	number  uint64
	durable bool
	size    int64
	live    int64     // bytes of chunks not yet released
	handle  disk.File // while it is appended to or has unsynced chunks
	synced  int64
	listed  bool // whether its name is known to be durable
	tainted bool // a sync failed, so its unsynced chunks may never reach the disk
	missing bool // a recovered Ref names it, but it is not in the directory

	liveAtSurvey int64
}

// Store is the set of spill files in one directory. It is safe for concurrent
// use, but Sync and Reclaim must not run at the same time.
type Store struct {
	// FileSize is what a file grows to. Set it before the first Append.
	FileSize int64

	fs      disk.FS
	emptied func()
	size    atomic.Int64

	appending sync.Mutex // held across a write, and before mu
	mu        sync.Mutex // never held across disk access
	files     map[uint64]*file
	current   map[bool]*file // by durability
	last      uint64
}

// IsDurableFile reports whether name is that of a file with durable chunks.
func IsDurableFile(name string) bool {
	_, ok := parseName(name, durablePrefix)
	return ok
}

func parseName(name, prefix string) (uint64, bool) {
	digits, ok := strings.CutPrefix(name, prefix)
	number, err := strconv.ParseUint(digits, 16, 64)
	return number, ok && err == nil && len(digits) == 16
}

func fileName(number uint64, durable bool) string {
	if durable {
		return fmt.Sprintf("%s%016x", durablePrefix, number)
	}
	return fmt.Sprintf("%s%016x", overflowPrefix, number)
}

// Open finds the durable files, and removes the others. The caller then
// retains the chunks that it still needs. emptied, which must not block, is
// called when there is work for [Store.Reclaim].
func Open(fs disk.FS, emptied func()) (*Store, error) {
	s := &Store{fs: fs, emptied: emptied, files: map[uint64]*file{}, current: map[bool]*file{}}
	names, err := fs.List()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if number, durable := parseName(name, durablePrefix); durable {
			err = s.adopt(number)
		} else if _, overflow := parseName(name, overflowPrefix); overflow {
			err = fs.Remove(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Store) adopt(number uint64) error {
	handle, err := s.fs.Open(fileName(number, true))
	if err != nil {
		return err
	}
	defer handle.Close()
	size, err := handle.Size()
	if err != nil {
		return err
	}
	s.files[number] = &file{number: number, durable: true, listed: true, size: size, synced: size}
	s.last = max(s.last, number)
	s.size.Add(size)
	return nil
}

// Retain keeps a chunk until one more call to [Store.Release].
func (s *Store) Retain(ref Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[ref.File]
	if f == nil {
		f = &file{number: ref.File, durable: true, listed: true, missing: true}
		s.files[ref.File] = f
		s.last = max(s.last, ref.File)
	}
	f.live += ref.Size
}

// Verify returns a [disk.DamageError] if ref is not within a file. A file that
// Open did not find is no damage until then: its chunks may have been released.
func (s *Store) Verify(ref Ref) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[ref.File]
	path := s.fs.Path(fileName(f.number, f.durable))
	switch {
	case f.missing:
		return &disk.DamageError{Path: path, Reason: "the file is missing"}
	case ref.Offset+ref.Size > f.size:
		return &disk.DamageError{Path: path, Offset: f.size, Reason: "the file is cut short"}
	}
	return nil
}

// Size returns the bytes that the files take.
func (s *Store) Size() int64 { return s.size.Load() }

// Release gives up a chunk. It does not touch the disk.
func (s *Store) Release(ref Ref) {
	s.mu.Lock()
	f := s.files[ref.File]
	f.live -= ref.Size
	empty := f.live == 0
	s.mu.Unlock()
	if empty {
		s.emptied()
	}
}

// Reclaim removes the files whose chunks are all released.
func (s *Store) Reclaim() error {
	return s.remove(func(f *file) bool { return f.live == 0 })
}

// Close closes the files and removes those that are empty or not durable.
func (s *Store) Close() error {
	err := s.remove(func(f *file) bool { return f.live == 0 || !f.durable })
	s.Abandon()
	return err
}

// Abandon closes the files and leaves them as they are.
func (s *Store) Abandon() {
	for _, f := range s.selectFiles(func(f *file) bool { return f.handle != nil }) {
		_ = f.handle.Close()
		f.handle = nil
	}
}

func (s *Store) remove(unwanted func(*file) bool) error {
	s.appending.Lock()
	files := s.selectFiles(func(f *file) bool {
		if !unwanted(f) {
			return false
		}
		s.retire(f)
		return true
	})
	s.appending.Unlock()

	var errs []error
	for _, f := range files {
		s.closeHandle(f)
		if !f.missing {
			if err := s.fs.Remove(fileName(f.number, f.durable)); err != nil && !errors.Is(err, os.ErrNotExist) {
				errs = append(errs, err)
				continue
			}
		}
		s.mu.Lock()
		delete(s.files, f.number)
		s.mu.Unlock()
		s.size.Add(-f.size)
	}
	return errors.Join(errs...)
}

// retire stops appends to f. The caller holds both locks.
func (s *Store) retire(f *file) {
	if s.current[f.durable] == f {
		delete(s.current, f.durable)
	}
}

func (s *Store) closeHandle(f *file) {
	s.mu.Lock()
	handle := f.handle
	f.handle = nil
	s.mu.Unlock()
	if handle != nil {
		_ = handle.Close()
	}
}

// selectFiles calls wanted with mu held.
func (s *Store) selectFiles(wanted func(*file) bool) []*file {
	s.mu.Lock()
	defer s.mu.Unlock()
	var files []*file
	for _, f := range s.files {
		if wanted(f) {
			files = append(files, f)
		}
	}
	return files
}

// Survey returns the files whose chunks should be copied elsewhere: those
// whose sync failed and, once they waste more than two files' worth together,
// those that are mostly released and have not drained since the last survey.
func (s *Store) Survey() map[uint64]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	doomed := map[uint64]bool{}
	var sparse []uint64
	var waste int64
	for _, f := range s.files {
		switch {
		case f.live == 0 || f.missing:
		case f.tainted:
			doomed[f.number] = true
		case f != s.current[f.durable] && f.live < f.size/2 && f.liveAtSurvey-f.live < f.size/64:
			sparse = append(sparse, f.number)
			waste += f.size - f.live
		}
		f.liveAtSurvey = f.live
	}
	if waste > 2*s.FileSize {
		for _, number := range sparse {
			doomed[number] = true
		}
	}
	return doomed
}
