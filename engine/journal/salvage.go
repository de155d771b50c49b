package journal

import (
	"hash/crc32"
	"slices"
)

// piece is a part of a group's records, frame included.
type piece struct {
	kind       Kind
	start, end int
}

func (p piece) record(b []byte) []byte { return b[p.start+frameSize : p.end : p.end] }

// visitRecords visits all that can be told of a group's records. b is shorter
// than the group says if the file is.
func (w *walker) visitRecords(g group, b []byte) {
	pieces, ok := framed(b, g.digest, true)
	if !ok {
		pieces = search(b)
		if digestOf(b, pieces) == g.digest { // only frames are wrong
			for i, p := range pieces {
				if p.kind != Intact {
					w.report(Flaw, g.records().after(p.start), "a record's length or checksum is wrong", nil, false)
					pieces[i].kind = Intact
				}
			}
		} else if uint64(len(b)) < g.length || !anyUnreadable(pieces) {
			// The digest shows that there was more, or other, than these.
			pieces = append([]piece{{kind: Unreadable}}, pieces...)
		}
	} else if !g.fits(g.groupHeader) {
		w.report(Flaw, g.place, "the file ends within the group's padding", nil, false)
	}
	w.visitPieces(g.records(), b, pieces)
}

func anyUnreadable(pieces []piece) bool {
	return slices.ContainsFunc(pieces, func(p piece) bool { return p.kind == Unreadable })
}

func (w *walker) visitPieces(at place, b []byte, pieces []piece) {
	stray := false
	for _, p := range pieces {
		switch at := at.after(p.start); p.kind {
		case Intact:
			w.report(Intact, at, "", p.record(b), stray)
		case Damaged:
			w.report(Damaged, at, "a record fails its checksum", p.record(b), stray)
		default:
			w.report(Unreadable, at, "records are missing or cannot be told apart", nil, false)
			stray = true
		}
	}
}

// takeHeaderless visits the group after end, if enough is left of its header to
// recognise it and to vouch for its records.
func (w *walker) takeHeaderless() (found bool, err error) {
	for _, at := range w.successors() {
		if at.roomAfter(at.offset) == 0 {
			continue
		}
		b, err := w.readAt(at, groupHeaderSize)
		if err != nil {
			return false, err
		}
		h := groupFields(b)
		if startsGroup(b, at.offset) || le.Uint64(b) != at.salt && h.index != w.end.Index+1 {
			continue
		}
		if b, err = w.readAt(at.records(), at.size-at.records().offset); err != nil {
			return false, err
		}
		pieces, ok := framed(b, h.digest, false)
		if !ok && h.length <= uint64(len(b)) { // it may be the digest that is wrong
			pieces = search(b[:h.length])
			ok = len(pieces) > 0 && !anyUnreadable(pieces)
		}
		if !ok {
			continue
		}
		w.report(Flaw, at, "a group's header fails its checksum", nil, false)
		w.visitPieces(at.records(), b, pieces)
		w.end = Position{Segment: at.number, Offset: at.offset + groupSize(int64(pieces[len(pieces)-1].end)), Index: w.end.Index + 1}
		w.chained = false
		return true, nil
	}
	return false, nil
}

// framed splits b by the lengths in its frames, and reports whether these have
// the digest. Unless it must take all of b, it stops as soon as they do.
func framed(b []byte, digest uint32, all bool) (pieces []piece, ok bool) {
	var sum uint32
	for start := 0; start < len(b); {
		record, _, ok := cutRecord(b[start:])
		if !ok || !all && len(record) == 0 {
			return nil, false
		}
		p := piece{Intact, start, start + frameSize + len(record)}
		if checksum(record) != le.Uint32(b[start+4:]) {
			p.kind = Damaged
		}
		pieces, sum, start = append(pieces, p), crc32.Update(sum, castagnoli, b[start:][:frameSize]), p.end
		if !all && sum == digest {
			break
		}
	}
	return pieces, len(pieces) > 0 && sum == digest
}

// digestOf is the digest that a group would have if its records were these pieces.
func digestOf(b []byte, pieces []piece) (sum uint32) {
	for _, p := range pieces {
		var record []byte
		if p.end-p.start >= frameSize {
			record = p.record(b)
		}
		sum = crc32.Update(sum, castagnoli, le.AppendUint32(le.AppendUint32(nil, uint32(len(record))), checksum(record)))
	}
	return sum
}

// search splits b without trusting its frames, by trying every offset for a
// record that passes its checksum. It does not find empty ones.
func search(b []byte) (pieces []piece) {
	sums, unclaimed := newRangeSums(b), 0
	between := func(start, end int) {
		if record, rest, ok := cutRecord(b[start:end]); ok && len(record) > 0 && sums.update(0, start+frameSize, end) != le.Uint32(b[start+4:]) {
			pieces, start = append(pieces, piece{Damaged, start, end - len(rest)}), end-len(rest)
		}
		if start < end {
			pieces = append(pieces, piece{Unreadable, start, end})
		}
	}
	for at := 0; at < len(b); at++ {
		record, rest, ok := cutRecord(b[at:])
		if end := len(b) - len(rest); ok && len(record) > 0 && sums.update(0, at+frameSize, end) == le.Uint32(b[at+4:]) {
			between(unclaimed, at)
			pieces, unclaimed, at = append(pieces, piece{Intact, at, end}), end, end-1
		}
	}
	between(unclaimed, len(b))
	return pieces
}
