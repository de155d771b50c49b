package disk

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which spares an overwrite the file system's own journal.
func (f file) Sync() error {
	if err := uninterrupted(func() error { return unix.Fdatasync(int(f.Fd())) }); err != nil {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}

func available(stat *unix.Statfs_t) int64 { return int64(stat.Bavail * uint64(stat.Frsize)) }

func (f file) Allocate(size int64) error {
	if err := uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }); err != nil {
		return &fs.PathError{Op: "allocate", Path: f.Name(), Err: err}
	}
	return nil
}
