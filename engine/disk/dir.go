package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// ErrLocked means that the directory is already open, here or in another process.
var ErrLocked = errors.New("the data directory is in use by another broker")

// lockName is the empty file that carries the lock. List leaves it out.
const lockName = "lock"

// Dir is a locked directory of the operating system. It implements [FS].
type Dir struct {
	path string
	lock *flock.Flock
	// handle stays open so that Sync works when descriptors have run out.
	handle *os.File
}

// OpenDir creates the directory durably if need be, and locks it until Close or
// the end of the process. If it is locked already, the error matches [ErrLocked].
func OpenDir(path string) (*Dir, error) {
	// An embedding program may change its working directory later.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := makeDir(path); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(path, lockName))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%s: %w", path, ErrLocked)
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return &Dir{path: path, lock: lock, handle: handle}, nil
}

// makeDir is os.MkdirAll that syncs the parent of each directory it creates.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	handle, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

// Close releases the lock. It is idempotent.
func (d *Dir) Close() error {
	err := d.handle.Close()
	if errors.Is(err, fs.ErrClosed) {
		return nil
	}
	return errors.Join(err, d.lock.Unlock())
}

// Create implements [FS].
func (d *Dir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }

// Open implements [FS].
func (d *Dir) Open(name string) (File, error) { return d.open(name, 0) }

func (d *Dir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.Path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return file{f}, nil
}

// Rename implements [FS].
func (d *Dir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

// Remove implements [FS].
func (d *Dir) Remove(name string) error { return os.Remove(d.Path(name)) }

// List implements [FS]. It leaves out folders, such as a volume's lost+found.
func (d *Dir) List() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, len(entries))
	for _, entry := range entries {
		if !entry.IsDir() && entry.Name() != lockName {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Sync implements [FS].
func (d *Dir) Sync() error { return d.handle.Sync() }

// Free implements [FS].
func (d *Dir) Free() (int64, error) {
	var stat unix.Statfs_t
	if err := uninterrupted(func() error { return unix.Statfs(d.path, &stat) }); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: d.path, Err: err}
	}
	return available(&stat), nil
}

// Path implements [FS].
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }
