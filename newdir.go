package spillway

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spillway-mq/spillway/engine/disk"
)

// fillDir has fill write into a new or empty directory, and undoes that if it
// fails. A new directory gets its name only once it is whole.
func fillDir(path string, fill func(disk.FS) error) error {
	if path == "" {
		return errors.New("the directory's name is empty")
	}
	path = filepath.Clean(path)
	entries, err := os.ReadDir(path)
	if err == nil {
		for _, entry := range entries {
			if name := entry.Name(); name != "lost+found" && name != "lock" {
				return fmt.Errorf("%s is not empty", path)
			}
		}
		return fillInPlace(path, fill) // it may be a mount point, which cannot be replaced
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	partial, err := os.MkdirTemp(parent.Name(), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	if err = fillInPlace(partial, fill); err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return parent.Sync()
}

func fillInPlace(path string, fill func(disk.FS) error) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Only now, under the lock, is it sure that whatever appears is ours to remove.
	if names, err := dir.List(); err != nil {
		return err
	} else if len(names) > 0 {
		return fmt.Errorf("%s is not empty", path)
	}
	if err = fill(dir); err != nil {
		names, _ := dir.List()
		for _, name := range names { // the manifests sort first
			err = errors.Join(err, dir.Remove(name))
		}
	}
	return err
}
