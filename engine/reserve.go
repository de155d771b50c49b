package engine

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/spillway-mq/spillway/engine/disk"
)

// The reserve is a file that holds space for what has been accepted or promised
// and has yet to reach a spill file. If something else fills the disk, giving
// it up lets a checkpoint through, and so keeps acks and deliveries going.
const reserveName = "reserve"

func (s *store) findReserve() error {
	file, err := s.fs.Open(reserveName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	s.reserved.Store(size)
	return err
}

func (s *store) outOfSpace() bool {
	err := errors.Join(s.journal.Stats().Err, s.spillErr.get(), s.keeperErr.get())
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (s *store) spendReserve() error {
	if err := s.fs.Remove(reserveName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.reserved.Store(0)
	return nil
}

// fitReserve grows the reserve as soon as traffic calls for it, and shrinks it
// at leisure. It ignores failures: a broker works without one.
func (s *store) fitReserve(mayShrink bool) {
	e, have := s.engine, s.reserved.Load()
	need := min(e.budget.unspilled.Load(), s.journal.Stats().Unretired) + 2*e.budget.promised.Load() + 2*s.manifest.size + s.fileSize/8
	room, _ := s.room()
	want := min(2*need, journalSegments*s.fileSize, have+max(room/2, 0))
	open := s.fs.Open
	switch {
	case mayShrink && have > 4*need:
		open = s.fs.Create
		s.reserved.Store(0)
	case need <= have || want <= have+have/8:
		return
	case have == 0:
		open = s.fs.Create
	}
	if file, err := open(reserveName); err == nil {
		_ = file.Allocate(want)
		_ = file.Close()
	}
	_ = s.findReserve()
}

// unreserved returns the space that the next checkpoints may need, beyond the reserve.
func (s *store) unreserved() int64 {
	return s.engine.budget.unspilled.Load() + s.engine.budget.promised.Load() + s.fileSize/16 - s.reserved.Load()
}

// journalDisk is the directory as the journal sees it: without the space that
// a checkpoint needs. If the journal took that, nothing could retire it.
type journalDisk struct {
	disk.FS
	store *store
}

func (d journalDisk) Free() (int64, error) {
	free, err := d.FS.Free()
	return max(free-max(d.store.unreserved(), 0), 0), err
}

func (d journalDisk) Create(name string) (disk.File, error) { return d.guard(name, d.FS.Create) }
func (d journalDisk) Open(name string) (disk.File, error)   { return d.guard(name, d.FS.Open) }

func (d journalDisk) guard(name string, open func(string) (disk.File, error)) (disk.File, error) {
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	return &journalFile{File: file, disk: d, name: name}, nil
}

type journalFile struct {
	disk.File
	disk journalDisk
	name string
	size int64 // at least
}

func (f *journalFile) WriteAt(bufs [][]byte, off int64) error {
	end := off
	for _, b := range bufs {
		end += int64(len(b))
	}
	if end > f.size {
		if err := f.checkGrowth(end); err != nil {
			return err
		}
	}
	return f.File.WriteAt(bufs, off)
}

// checkGrowth refuses only what a checkpoint could make unnecessary.
func (f *journalFile) checkGrowth(end int64) (err error) {
	s := f.disk.store
	if f.size, err = f.Size(); err != nil || end <= f.size || !s.started.Load() || s.journal.Stats().Unretired == 0 {
		return err
	}
	free, err := f.disk.Free()
	if err == nil && free < end-f.size {
		return &fs.PathError{Op: "write", Path: s.fs.Path(f.name), Err: syscall.ENOSPC}
	}
	return err
}
