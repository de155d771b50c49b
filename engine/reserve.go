package engine

import (
	"errors"
	"io/fs"
	"syscall"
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
	need := min(e.unspilled.Load(), s.journal.Stats().Unretired) + 2*e.budget.promised.Load() + 2*s.manifest.size + s.fileSize/8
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
