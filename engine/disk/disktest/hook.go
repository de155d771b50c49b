package disktest

import (
	"fmt"
	"io/fs"
)

// Kind is a kind of operation.
type Kind string

// The operations that a [Hook] sees.
const (
	OpCreate   Kind = "create"
	OpOpen     Kind = "open"
	OpRename   Kind = "rename"
	OpRemove   Kind = "remove"
	OpList     Kind = "list"
	OpSyncDir  Kind = "sync directory"
	OpFree     Kind = "statfs"
	OpRead     Kind = "read"
	OpWrite    Kind = "write"
	OpSync     Kind = "sync"
	OpSize     Kind = "stat"
	OpAllocate Kind = "allocate"
	OpClose    Kind = "close"
)

// Op describes an operation that is about to happen.
type Op struct {
	Kind   Kind
	Name   string // for an open file, the name that it was opened by
	To     string // OpRename only
	Offset int64  // OpRead and OpWrite only
	Length int    // OpRead and OpWrite only
}

// A Hook runs before each operation, on the caller's goroutine and with no lock
// held: it may block, or call Crash or Kill, and it must guard its own state.
//
// If it returns an error, the operation fails with it and has no effect, except
// that a [PartialWrite] writes some bytes, a failed OpClose closes the file, and
// a failed OpSync does what Linux does: the unsynced data stays readable, but no
// later Sync takes it to the disk unless it is written again.
type Hook func(Op) error

// PartialWrite is an error with which a [Hook] lets the first Written bytes of
// a write through.
type PartialWrite struct {
	Written int
	Err     error
}

func (p PartialWrite) Error() string { return fmt.Sprintf("%v after %d bytes", p.Err, p.Written) }

func (p PartialWrite) Unwrap() error { return p.Err }

// SetHook replaces the hook; nil removes it.
func (f *FS) SetHook(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// do runs action under the lock, unless the hook fails it.
func (f *FS) do(op Op, action func() error) error {
	return f.doDespite(op, func(fault error) error {
		if fault != nil {
			return fault
		}
		return action()
	})
}

// doDespite runs action under the lock, with the hook's verdict.
func (f *FS) doDespite(op Op, action func(fault error) error) error {
	f.mu.Lock()
	hook := f.hook
	f.mu.Unlock()
	var fault error
	if hook != nil {
		fault = hook(op)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	err := ErrCrashed
	if f.volume != nil {
		err = action(fault)
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Name, Err: err}
	}
	return nil
}
