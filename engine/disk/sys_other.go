//go:build !linux

package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (file) Allocate(int64) error { return errors.ErrUnsupported }

func available(stat *unix.Statfs_t) int64 { return int64(stat.Bavail) * int64(stat.Bsize) }
