package disktest

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// file is a handle on an inode. The FS's lock guards it.
type file struct {
	fs     *FS
	node   *inode
	name   string
	closed bool
}

// do runs action on an open file, with the hook's verdict.
func (f *file) do(op Op, action func(fault error) error) error {
	op.Name = f.name
	return f.fs.doDespite(op, func(fault error) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case op.Offset < 0:
			return syscall.EINVAL
		}
		return action(fault)
	})
}

func (f *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.do(Op{Kind: OpRead, Offset: off, Length: len(p)}, func(fault error) error {
		if fault == nil && off < f.node.size() {
			n = copy(p, f.node.data[off:])
		}
		return fault
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(bufs [][]byte, off int64) error {
	length := 0
	for _, buf := range bufs {
		length += len(buf)
	}
	return f.do(Op{Kind: OpWrite, Offset: off, Length: length}, func(fault error) error {
		n := int64(length)
		if fault != nil {
			partial, _ := errors.AsType[PartialWrite](fault)
			n = min(n, int64(partial.Written))
		}
		before := f.node.size()
		if fits := max(0, before+f.fs.free()-off); n > fits {
			n, fault = fits, syscall.ENOSPC
		}
		f.node.write(bufs, off, n)
		f.fs.used += f.node.size() - before
		return fault
	})
}

func (f *file) Sync() error {
	return f.do(Op{Kind: OpSync}, func(fault error) error {
		if fault != nil {
			f.node.strand()
		} else {
			f.node.sync()
		}
		return fault
	})
}

func (f *file) Allocate(size int64) error {
	return f.do(Op{Kind: OpAllocate}, func(fault error) error {
		growth := size - f.node.size()
		switch {
		case fault != nil || growth <= 0:
			return fault
		case growth > f.fs.free():
			return syscall.ENOSPC
		}
		f.node.resize(size)
		f.fs.used += growth
		return nil
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.do(Op{Kind: OpSize}, func(fault error) error {
		if fault == nil {
			size = f.node.size()
		}
		return fault
	})
	return size, err
}

func (f *file) Close() error {
	err := f.do(Op{Kind: OpClose}, func(fault error) error { return fault })
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if !f.closed {
		f.closed = true
		f.fs.openFiles--
		if f.fs.volume != nil {
			f.node.handles--
			f.fs.release(f.node)
		}
	}
	return err
}
