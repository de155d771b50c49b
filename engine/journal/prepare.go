package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"
)

const (
	// maxSpares is how many recycled segments are kept. Only one is ever made
	// from nothing.
	maxSpares = 4
	// firstSize is the size of segments until traffic calls for more.
	firstSize = 256 << 10
	// fillStep is how many zeros are written between syncs, and so the most that
	// a commit finds ahead of it at the disk. Traffic that outruns such steps comes
	// in large groups, which lose little by growing their file themselves.
	fillStep = 128 << 10
)

// prepareLoop is the preparer: it does all the file work that a commit need not
// wait for.
func (p *pool) prepareLoop() {
	var retry backoff
	for {
		p.writeMarks()
		select {
		case <-p.stopping:
			p.writeMarks()
			return
		default:
		}
		idle, err := p.step()
		var again <-chan time.Time
		switch {
		case err != nil:
			if p.spareCount() == 0 {
				p.trouble.set(fmt.Errorf("prepare a journal segment: %w", err))
			}
			again = time.After(retry.next())
		case idle:
			retry = 0
		default:
			continue
		}
		select {
		case <-again:
		case <-p.wake:
		case <-p.stopping:
		}
	}
}

func (p *pool) spareCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.spares)
}

// step deals with one file. It makes a new one only when no old one is left, so
// that files cannot pile up.
func (p *pool) step() (idle bool, err error) {
	var s *segment
	p.mu.Lock()
	spares, marks := len(p.spares), len(p.marks)
	if marks == 0 && len(p.retired) > 0 {
		s, p.retired = p.retired[0], p.retired[1:]
	}
	p.mu.Unlock()

	switch {
	case marks > 0: // they go before their segments are reused
		return false, nil
	case s == nil && spares > 0:
		return true, nil
	case s == nil:
		return false, p.create()
	case s.failure != nil, s.size > 2*p.segmentSize, spares >= maxSpares, spares > 0 && s.size < p.wantedSize():
		return false, p.remove(s)
	}
	return false, p.recycle(s)
}

// writeMarks ignores failures, since a mark only helps to notice damage.
func (p *pool) writeMarks() {
	p.mu.Lock()
	marks := p.marks
	p.marks = nil
	p.mu.Unlock()
	for _, m := range marks {
		if m.in.failure != nil {
			continue
		}
		if f, err := p.fs.Open(m.in.name()); err == nil {
			m.in.failure = writeDurably(f, m.encode(m.in.salt), markOffset)
			_ = f.Close()
		}
	}
}

// wantedSize follows the traffic, so that a quiet broker keeps small files.
func (p *pool) wantedSize() int64 {
	return min(p.segmentSize, max(firstSize, 4*p.committedBytes.Load()))
}

// affordableSize is wantedSize, but leaves most of a filling disk to others.
func (p *pool) affordableSize(size, free int64) int64 {
	return min(p.wantedSize(), (size+free/8)/blockSize*blockSize)
}

func (p *pool) create() error {
	s := &segment{}
	free, err := p.fs.Free()
	if err != nil {
		return err
	}
	least := min(firstSize, p.segmentSize)
	if free < least {
		return &fs.PathError{Op: "create", Path: p.fs.Path(segmentName(p.nextNumber)), Err: syscall.ENOSPC}
	}
	if s.file, err = p.fs.Create(s.name()); err != nil {
		return err
	}
	return p.prepare(s, max(least, p.affordableSize(0, free)))
}

func (p *pool) recycle(s *segment) error {
	if err := p.open(s); err != nil {
		return p.scrap(s, err)
	}
	free, _ := p.fs.Free() // if unknown, the file keeps its size
	return p.prepare(s, max(2*blockSize, p.affordableSize(s.size, free)))
}

// prepare turns an open file that recovery would ignore into the next spare.
func (p *pool) prepare(s *segment, size int64) error {
	if err := p.fill(s, size); err != nil {
		return p.scrap(s, err)
	}
	// The header is durable before the name is, so a segment without one is damaged.
	s.salt = newSalt()
	header := segmentHeader{number: p.nextNumber, salt: s.salt, size: s.size}
	if err := writeDurably(s.file, header.encode(), 0); err != nil {
		return p.scrap(s, err)
	}
	if err := p.fs.Rename(s.name(), segmentName(header.number)); err != nil {
		return p.scrap(s, err)
	}
	s.number = header.number
	p.nextNumber++
	// Opened afresh, the file gives its new name in errors.
	s.close()
	err := p.fs.Sync()
	if err == nil {
		err = p.open(s)
	}
	if err != nil {
		return p.scrap(s, err)
	}
	p.addSpare(s)
	p.trouble.clear()
	return nil
}

// fill extends a file with zeros. fallocate would not do: the first write to
// each block would still have to sync the file system's own journal.
func (p *pool) fill(s *segment, size int64) error {
	for start := s.size; s.size < size; {
		n := min(int64(len(zeros)), size-s.size)
		if err := s.file.WriteAt([][]byte{zeros[:n]}, s.size); err != nil {
			return err
		}
		p.grew(s, s.size+n)
		if s.size < size && (s.size-start)%fillStep == 0 {
			if p.hurry.Load() {
				break
			}
			if err := s.file.Sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

// scrap removes a file that could not be prepared, and returns the cause.
func (p *pool) scrap(s *segment, cause error) error {
	s.close()
	s.failure = cause
	_ = p.remove(s) // retried later if it fails
	return cause
}

// remove needs no sync: recovery ignores or recycles a file that comes back.
func (p *pool) remove(s *segment) error {
	if err := p.fs.Remove(s.name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.retired = append(p.retired, s)
		return err
	}
	p.diskBytes.Add(-s.size)
	return nil
}
