package client

import (
	"maps"
	"math/bits"
	"slices"
)

// heldKey tells apart the messages of a consumer. An id alone does not, since a
// dead letter keeps its own and a wildcard may cover both queues.
type heldKey struct {
	id   ID
	from Destination
}

// run is the messages of one delivery.
type run struct {
	first    heldKey
	mask     uint64 // see codec.Delivery
	tag, end uint64
}

func (r *run) key(tag uint64) heldKey {
	key, offset := r.first, tag-r.tag
	if mask := r.mask; mask != 0 {
		for range offset {
			mask &= mask - 1
		}
		offset = uint64(bits.TrailingZeros64(mask))
	}
	key.id.Seq += offset
	return key
}

// held finds the tags of the messages that the program has yet to settle. It
// keeps only a run for each delivery until a message is looked up, so a program
// that settles none singly pays nothing for each.
type held struct {
	runs    []run
	indexed uint64 // the runs count from this tag; earlier ones are in tags, or gone
	tags    map[heldKey]uint64
	floor   uint64
}

func (h *held) add(r run, acknowledged uint64) {
	h.forgetBelow(acknowledged)
	h.runs = append(h.runs, r)
}

func (h *held) forgetBelow(tag uint64) {
	if tag <= h.floor {
		return
	}
	if h.floor = tag; tag >= h.indexed {
		h.tags = nil
		h.advance(tag)
	} else {
		maps.DeleteFunc(h.tags, func(_ heldKey, held uint64) bool { return held < tag })
	}
}

func (h *held) advance(tag uint64) {
	used := 0
	for used < len(h.runs) && h.runs[used].end <= tag {
		used++
	}
	h.runs, h.indexed = slices.Delete(h.runs, 0, used), tag
}

// take finds and forgets a message among those whose tags are below seen.
func (h *held) take(key heldKey, seen uint64) (tag uint64, ok bool) {
	if seen > h.indexed {
		if h.tags == nil {
			h.tags = map[heldKey]uint64{}
		}
		for _, r := range h.runs {
			for tag := max(r.tag, h.indexed); tag < min(r.end, seen); tag++ {
				h.tags[r.key(tag)] = tag
			}
		}
		h.advance(seen)
	}
	tag, ok = h.tags[key]
	delete(h.tags, key)
	return tag, ok
}
