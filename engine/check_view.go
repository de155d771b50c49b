package engine

import (
	"context"
	"errors"
	"syscall"

	"github.com/spillway-mq/spillway/engine/disk"
)

// view is a directory that cannot be changed, and whose bad sectors read as zeros.
type view struct {
	disk.FS
	ctx       context.Context
	badSector func(*disk.DamageError)
}

var errReadOnly = errors.New("a check writes nothing")

func (view) Create(string) (disk.File, error) { return nil, errReadOnly }
func (view) Rename(string, string) error      { return errReadOnly }
func (view) Remove(string) error              { return nil } // of leftovers, which do no harm
func (view) Sync() error                      { return nil }

func (v view) Open(name string) (disk.File, error) {
	file, err := v.FS.Open(name)
	return viewFile{file, v, name}, err
}

type viewFile struct {
	disk.File
	dir  view
	name string
}

func (viewFile) WriteAt([][]byte, int64) error { return errReadOnly }
func (viewFile) Allocate(int64) error          { return errReadOnly }

func (f viewFile) ReadAt(b []byte, offset int64) (int, error) {
	if err := f.dir.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.File.ReadAt(b, offset)
	if !errors.Is(err, syscall.EIO) {
		return n, err
	}
	const page = 4096
	for n < len(b) {
		at := offset + int64(n)
		part := b[n:min(len(b), n+int(page-at%page))]
		if read, err := f.File.ReadAt(part, at); errors.Is(err, syscall.EIO) {
			clear(part)
			f.dir.badSector(&disk.DamageError{Path: f.dir.Path(f.name), Offset: at - at%page, Reason: "the disk cannot read it"})
		} else if err != nil {
			return n + read, err
		}
		n += len(part)
	}
	return n, nil
}
