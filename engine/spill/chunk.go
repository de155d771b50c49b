package spill

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/spillway-mq/spillway/engine/disk"
)

// fileHeader is a magic and the format version, 1. A start goes by the
// manifest's version and each chunk's checksum, so only a check reads it.
const fileHeader = "SPWSPILL\x00\x00\x00\x01"

// chunkHeaderSize covers the payload's length and the checksum, both big-endian.
const chunkHeaderSize = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the chunk's address too, so that a chunk in the wrong place
// is not taken for the right one.
func checksum(ref Ref, parts ...[]byte) uint32 {
	sum := uint32(ref.File)*0x9e3779b1 ^ uint32(ref.Offset)
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// Append writes the parts as one chunk. A durable chunk survives a power loss
// only after [Store.Sync].
func (s *Store) Append(durable bool, parts [][]byte) (Ref, error) {
	s.appending.Lock()
	defer s.appending.Unlock()
	f, err := s.fileForAppend(durable)
	if err != nil {
		return Ref{}, err
	}
	ref := Ref{File: f.number, Offset: max(f.size, int64(len(fileHeader))), Size: chunkHeaderSize}
	for _, part := range parts {
		ref.Size += int64(len(part))
	}
	var head []byte
	if f.size == 0 {
		head = append(head, fileHeader...)
	}
	head = binary.BigEndian.AppendUint32(head, uint32(ref.Size-chunkHeaderSize))
	head = binary.BigEndian.AppendUint32(head, checksum(ref, parts...))
	// After a failure the next chunk overwrites whatever was written.
	if err := f.handle.WriteAt(append([][]byte{head}, parts...), f.size); err != nil {
		return Ref{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size.Add(ref.Offset + ref.Size - f.size)
	f.size = ref.Offset + ref.Size
	f.live += ref.Size
	return ref, nil
}

func (s *Store) fileForAppend(durable bool) (*file, error) {
	s.mu.Lock()
	f := s.current[durable]
	if f != nil && f.size < s.FileSize {
		s.mu.Unlock()
		return f, nil
	}
	// A full durable file stays open until its sync, which must see any error.
	delete(s.current, durable)
	var full disk.File
	if f != nil && !durable {
		full, f.handle = f.handle, nil
	}
	s.last++
	f = &file{number: s.last, durable: durable}
	s.mu.Unlock()
	if full != nil {
		_ = full.Close()
	}

	var err error
	if f.handle, err = s.fs.Create(fileName(f.number, durable)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[f.number], s.current[durable] = f, f
	return f, nil
}

// Sync makes every durable chunk appended so far survive a power loss. A file
// whose sync fails is never trusted again: see [Store.Tainted].
func (s *Store) Sync() error {
	var unlisted []*file
	for _, f := range s.selectFiles(func(f *file) bool { return f.durable && !f.tainted && (f.handle != nil || !f.listed) }) {
		if err := s.syncFile(f); err != nil {
			return err
		}
		if !f.listed {
			unlisted = append(unlisted, f)
		}
	}
	if len(unlisted) == 0 {
		return nil
	}
	if err := s.fs.Sync(); err != nil {
		return err
	}
	for _, f := range unlisted {
		f.listed = true
	}
	return nil
}

func (s *Store) syncFile(f *file) error {
	s.mu.Lock()
	handle, size, finished := f.handle, f.size, s.current[true] != f
	s.mu.Unlock()
	// Without a handle it is synced, or empty and waiting to be removed.
	if handle != nil && size > f.synced {
		if err := handle.Sync(); err != nil {
			s.appending.Lock()
			s.mu.Lock()
			f.tainted = true
			s.retire(f)
			s.mu.Unlock()
			s.appending.Unlock()
			s.closeHandle(f)
			return err
		}
		s.mu.Lock()
		f.synced = size
		s.mu.Unlock()
	}
	if finished {
		s.closeHandle(f)
	}
	return nil
}

// Synced reports whether a sync has covered a chunk that is not yet released.
func (s *Store) Synced(ref Ref) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ref.Offset < s.files[ref.File].synced
}

// Tainted reports whether a sync of the file has failed. Each of its chunks
// must be copied before anything relies on it.
func (s *Store) Tainted(file uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[file]
	return f != nil && f.tainted
}

// Read reads a chunk into buf, which must hold ref.Size bytes, and returns its
// payload. It may fail for a chunk that has been released meanwhile.
func (s *Store) Read(ref Ref, durable bool, buf []byte) ([]byte, error) {
	name := fileName(ref.File, durable)
	// Opening each time keeps descriptors independent of the backlog.
	handle, err := s.fs.Open(name)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	buf = buf[:ref.Size]
	damage := &disk.DamageError{Path: s.fs.Path(name), Offset: ref.Offset}
	n, err := handle.ReadAt(buf, ref.Offset)
	switch {
	case n < len(buf) && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("reading at offset %d: %w", ref.Offset, err)
	case n < max(len(buf), chunkHeaderSize):
		damage.Reason = "the file is cut short"
	case int64(binary.BigEndian.Uint32(buf)) != ref.Size-chunkHeaderSize,
		binary.BigEndian.Uint32(buf[4:]) != checksum(ref, buf[chunkHeaderSize:]):
		damage.Reason = "a chunk fails its checksum"
	default:
		return buf[chunkHeaderSize:], nil
	}
	return nil, damage
}
