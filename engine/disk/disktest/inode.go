package disktest

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorSize = 512

// inode is a file's contents. It keeps what readers see, and an undo log that
// leads back to what the disk holds, so a sync costs nothing.
type inode struct {
	name    string // empty once removed
	handles int
	data    []byte

	undo  []undo // one for each sector of each unsynced write, oldest first
	saved []byte // the bytes that undo refers to
	// stranded holds the disk's version of the sectors whose sync failed.
	stranded map[int64][]byte

	syncedSize int64
	truncated  bool // since the last sync
}

// undo is what a sector held before a write. Zeros follow old.
type undo struct {
	sector int64
	old    []byte
}

func (n *inode) size() int64 { return int64(len(n.data)) }

// sector returns the part of a sector that lies within the file.
func (n *inode) sector(i int64) []byte {
	return n.data[min(i*sectorSize, n.size()):min((i+1)*sectorSize, n.size())]
}

// dirty records the sectors between two offsets before they change.
func (n *inode) dirty(from, to int64) {
	for i := from / sectorSize; i*sectorSize < to; i++ {
		if old, ok := n.stranded[i]; ok {
			n.undo = append(n.undo, undo{i, old})
			delete(n.stranded, i)
			continue
		}
		start := len(n.saved)
		n.saved = append(n.saved, n.sector(i)...)
		n.undo = append(n.undo, undo{i, n.saved[start:]})
	}
}

func (n *inode) resize(size int64) {
	if size > n.size() {
		n.data = append(n.data, make([]byte, size-n.size())...)
	}
	n.data = n.data[:size]
}

// write writes the first length bytes of bufs.
func (n *inode) write(bufs [][]byte, off, length int64) {
	if length <= 0 {
		return
	}
	n.dirty(off, off+length)
	n.resize(max(n.size(), off+length))
	target := n.data[off : off+length]
	for _, buf := range bufs {
		target = target[copy(target, buf):]
	}
}

func (n *inode) truncate() {
	n.dirty(0, n.size())
	n.resize(0)
	n.truncated = true
}

func (n *inode) sync() {
	n.undo, n.saved = n.undo[:0], n.saved[:0]
	n.syncedSize, n.truncated = n.size(), false
}

// strand marks the dirty sectors clean without writing them.
func (n *inode) strand() {
	if n.stranded == nil {
		n.stranded = map[int64][]byte{}
	}
	for _, u := range slices.Backward(n.undo) {
		n.stranded[u.sector] = u.old
	}
	n.undo, n.saved = nil, nil
}

func (n *inode) restore(u undo) {
	sector := n.sector(u.sector)
	clear(sector[copy(sector, u.old):])
}

// crash replaces the contents with something that the disk might hold.
func (n *inode) crash(rng *rand.Rand) {
	written := n.size()
	least, most := min(written, n.syncedSize), max(written, n.syncedSize)
	if n.truncated {
		least = 0
	}
	n.resize(most)

	fate := chooseFate(rng, len(n.undo))
	for i, u := range slices.Backward(n.undo) {
		if fate.drops(i) {
			n.restore(u)
		}
	}
	// A sync can fail after some of its sectors have reached the disk.
	strandedFate := chooseFate(rng, len(n.stranded))
	for i, sector := range slices.Sorted(maps.Keys(n.stranded)) {
		if strandedFate.drops(i) {
			n.restore(undo{sector, n.stranded[sector]})
		}
	}

	switch {
	case fate.kind == dropAll:
		n.resize(n.syncedSize)
	case fate.kind == keepAll || rng.IntN(2) == 0:
		n.resize(written)
	default:
		boundary := (least/sectorSize + rng.Int64N((most-least)/sectorSize+2)) * sectorSize
		n.resize(min(max(least, boundary), most))
	}
	n.stranded = nil
	n.sync()
}
