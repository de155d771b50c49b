package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// maxVectors is IOV_MAX on Linux and macOS.
const maxVectors = 1024

// file is a [File] of the operating system.
type file struct{ *os.File }

func (f file) WriteAt(bufs [][]byte, off int64) error {
	err := writeAll(bufs, off, func(bufs [][]byte, off int64) (int, error) {
		return unix.Pwritev(int(f.Fd()), bufs, off)
	})
	if err != nil {
		return &fs.PathError{Op: "write", Path: f.Name(), Err: err}
	}
	return nil
}

// writeAll calls pwritev until all of bufs is written.
func writeAll(bufs [][]byte, off int64, pwritev func([][]byte, int64) (int, error)) error {
	done := 0 // bytes at the front of bufs that are written
	for {
		for len(bufs) > 0 && done >= len(bufs[0]) {
			done -= len(bufs[0])
			bufs = bufs[1:]
		}
		if len(bufs) == 0 {
			return nil
		}
		next := bufs[:min(len(bufs), maxVectors)]
		if done > 0 {
			next = [][]byte{bufs[0][done:]}
		}
		n, err := pwritev(next, off)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrShortWrite
		}
		done += n
		off += int64(n)
	}
}

func (f file) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// uninterrupted repeats a system call for as long as signals interrupt it.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
