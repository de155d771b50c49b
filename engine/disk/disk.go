// Package disk is the one interface through which the broker touches files, so
// that tests can drop unsynced writes, tear them and fail them. [OpenDir] gives
// the real thing; package disktest gives a simulated one.
package disk

import (
	"fmt"
	"io"
)

// FS is a flat directory: names are plain file names. It is safe for concurrent
// use. Create, Rename and Remove survive a power loss only after Sync.
type FS interface {
	// Create opens a new or truncated file for reading and writing.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing. If there is none,
	// the error matches [io/fs.ErrNotExist].
	Open(name string) (File, error)
	// Rename moves a file atomically, replacing any that has the new name.
	Rename(from, to string) error
	// Remove unlinks a file. Whoever has it open can still use it.
	Remove(name string) error
	// List returns the names of the files, sorted.
	List() ([]string, error)
	// Sync makes the directory's entries durable, but not the files' contents.
	Sync() error
	// Free returns the bytes available on the volume.
	Free() (int64, error)
	// Path returns what to call a file in an error message.
	Path(name string) string
}

// File is an open file. Its methods may run concurrently, except for Close.
type File interface {
	io.ReaderAt
	io.Closer
	// WriteAt writes bufs end to end at off, without modifying them. After an
	// error, any part of them may have been written.
	WriteAt(bufs [][]byte, off int64) error
	// Sync makes the contents and the size durable. After an error, what was
	// written since the last Sync may stay readable and yet never reach the
	// disk, even if a later Sync succeeds.
	Sync() error
	// Allocate makes the file take at least size bytes of the volume, without
	// writing them.
	Allocate(size int64) error
	// Size returns the file's length.
	Size() (int64, error)
}

// DamageError names a file and offset whose bytes are wrong.
type DamageError struct {
	Path   string
	Offset int64
	Reason string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.Path, e.Offset, e.Reason)
}
