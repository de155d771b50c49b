// Package disktest is an in-memory [disk.FS] that can lose power, fill up and
// fail, for seeded simulations.
//
// Its fault model: a 512-byte sector is written whole or not at all, and a
// rename is atomic. Nothing else holds for what has not been synced. Any write
// may be lost, in part and in any order; a file's size may be any that it has
// had; and each change to the directory may be kept or dropped on its own.
package disktest

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/spillway-mq/spillway/engine/disk"
)

// ErrCrashed is the result of every operation on an FS after Crash or Kill.
var ErrCrashed = errors.New("disktest: the process has died")

// FS is a simulated directory, as one process sees it. It is safe for
// concurrent use.
type FS struct {
	mu        sync.Mutex
	hook      Hook
	openFiles int
	*volume   // nil once Crash or Kill has passed it on
}

// volume is what outlives a process.
type volume struct {
	names    map[string]*inode
	synced   map[string]*inode // names as of the last Sync
	changes  []change          // made to names since then
	used     int64
	capacity int64
}

// change gives a file a name, or none.
type change struct {
	node *inode
	name string
}

// Unlimited is the capacity of a new FS.
const Unlimited = math.MaxInt64 / 4

// New returns an empty FS.
func New() *FS {
	return &FS{volume: &volume{names: map[string]*inode{}, synced: map[string]*inode{}, capacity: Unlimited}}
}

// SetCapacity limits the sum of the files' sizes. A write that would pass it
// writes what fits and fails with ENOSPC; overwriting always works. A removed
// file counts until it is closed.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.volume != nil {
		f.capacity = bytes
	}
}

// Used returns the bytes that count against the capacity.
func (f *FS) Used() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.volume == nil {
		return 0
	}
	return f.used
}

// OpenFiles counts the files opened through f and not yet closed. It keeps
// counting after Crash or Kill.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.openFiles
}

// Create implements [disk.FS].
func (f *FS) Create(name string) (opened disk.File, err error) {
	err = f.do(Op{Kind: OpCreate, Name: name}, func() error {
		node := f.names[name]
		if node == nil {
			node = &inode{}
			f.link(node, name)
		}
		f.used -= node.size()
		node.truncate()
		opened = f.open(node, name)
		return nil
	})
	return opened, err
}

// Open implements [disk.FS].
func (f *FS) Open(name string) (opened disk.File, err error) {
	err = f.doExisting(Op{Kind: OpOpen, Name: name}, func(node *inode) { opened = f.open(node, name) })
	return opened, err
}

func (f *FS) open(node *inode, name string) *file {
	f.openFiles++
	node.handles++
	return &file{fs: f, node: node, name: name}
}

// Rename implements [disk.FS].
func (f *FS) Rename(from, to string) error {
	return f.doExisting(Op{Kind: OpRename, Name: from, To: to}, func(node *inode) { f.link(node, to) })
}

// Remove implements [disk.FS].
func (f *FS) Remove(name string) error {
	return f.doExisting(Op{Kind: OpRemove, Name: name}, func(node *inode) { f.link(node, "") })
}

// List implements [disk.FS].
func (f *FS) List() (names []string, err error) {
	err = f.do(Op{Kind: OpList}, func() error {
		names = slices.Sorted(maps.Keys(f.names))
		return nil
	})
	return names, err
}

// Sync implements [disk.FS]. If it fails, the changes stay unsynced.
func (f *FS) Sync() error {
	return f.do(Op{Kind: OpSyncDir}, func() error {
		if len(f.changes) > 0 {
			f.synced, f.changes = maps.Clone(f.names), nil
		}
		return nil
	})
}

// Free implements [disk.FS].
func (f *FS) Free() (free int64, err error) {
	err = f.do(Op{Kind: OpFree}, func() error {
		free = f.free()
		return nil
	})
	return free, err
}

// Path implements [disk.FS]. It returns the name.
func (f *FS) Path(name string) string { return name }

func (f *FS) doExisting(op Op, action func(*inode)) error {
	return f.do(op, func() error {
		node := f.names[op.Name]
		if node == nil {
			return fs.ErrNotExist
		}
		action(node)
		return nil
	})
}

func (v *volume) free() int64 { return max(0, v.capacity-v.used) }

// link makes name, or nothing if it is empty, the only name of node.
func (v *volume) link(node *inode, name string) {
	v.changes = append(v.changes, change{node, name})
	if replaced := rename(v.names, node, name); replaced != nil {
		v.release(replaced)
	}
	v.release(node)
}

// release frees the space of a file that has neither a name nor a handle.
func (v *volume) release(node *inode) {
	if node.name == "" && node.handles == 0 {
		v.used -= node.size()
	}
}

// rename applies one change to a directory, and returns the file that lost its
// name to node, if any.
func rename(names map[string]*inode, node *inode, name string) *inode {
	delete(names, node.name)
	node.name = name
	if name == "" {
		return nil
	}
	replaced := names[name]
	if replaced != nil {
		replaced.name = ""
	}
	names[name] = node
	return replaced
}
