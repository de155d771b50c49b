package journal

import (
	"errors"
	"maps"
	"slices"

	"github.com/spillway-mq/spillway/engine/disk"
)

// Kind says what an [Entry] is.
type Kind uint8

// The kinds of entry. All but Intact stop [Open], unless they are torn.
const (
	Intact     Kind = iota // a record that passes its checksum
	Damaged                // a record with wrong bytes somewhere in it
	Unreadable             // a stretch that held any number of records
	Flaw                   // wrong bytes that cost no record
)

// Entry is one thing that [Walk] finds.
type Entry struct {
	Kind   Kind
	Path   string
	Offset int64
	Reason string // what is wrong, unless the entry is Intact
	Record []byte // borrowed; set if the entry is Intact or Damaged
	// Torn says that the entry is part of a last group that is not whole, and
	// that nothing shows to have been synced. Open erases such a group.
	Torn bool
	// Stray says that the record was found by searching, and that no checksum
	// ties it to this journal: it may be from an earlier use of the file.
	Stray bool
}

// Walk gives visit what the journal holds after from, in order. It never writes,
// and goes on past damage. Its errors are those of the disk, and of a later format.
func Walk(fs disk.FS, from Position, visit func(Entry)) error {
	w := &walker{reader: reader{fs: fs}, visit: visit, end: from.orStart(), chained: true}
	defer w.close()
	if err := w.survey(); err != nil || from == (Position{}) && len(w.segments) == 0 {
		return err
	}
	if s := w.find(w.end.Segment); s == nil {
		w.noteMissing(w.end.Segment)
	} else if w.flaw(w.checkStart(place{s, w.end.Offset})) {
		w.noteCut(place{s, s.size})
	}
	return w.run()
}

// WalkAll is [Walk] from the oldest group that is left, for a caller that has
// lost its position.
func WalkAll(fs disk.FS, visit func(Entry)) error {
	w := &walker{reader: reader{fs: fs}, visit: visit}
	defer w.close()
	if err := w.survey(); err != nil || len(w.groups) == 0 {
		return err
	}
	oldest := w.groups[slices.Min(slices.Collect(maps.Keys(w.groups)))][0]
	w.end = Position{Segment: oldest.number, Offset: blockSize, Index: oldest.index - 1}
	if oldest.offset > blockSize && oldest.index > 1 { // damage hides at least one before it
		w.end.Index--
	}
	return w.run()
}

// group is a header, and where it was found.
type group struct {
	place
	groupHeader
	chain uint32
}

// walker first finds every group's header, so that it knows what was committed
// and where to go on, and then follows the indexes.
type walker struct {
	reader
	visit     func(Entry)
	segments  []*segment
	marks     map[uint64]mark    // by the segment that holds them
	groups    map[uint64][]group // by index; a group may stand more than once
	committed uint64             // the highest index known to have been synced

	end     Position // after the last group
	chained bool     // whether end.Chain is known
	foreign bool     // whether the groups have stopped following from the start
	cut     place    // the last place where a file has lost its end
}

func (w *walker) close() {
	for _, s := range w.segments {
		s.close()
	}
}

func (w *walker) find(number uint64) *segment {
	if i := slices.IndexFunc(w.segments, func(s *segment) bool { return s.number == number }); i >= 0 {
		return w.segments[i]
	}
	return nil
}

// flaw reports err if it is damage, and says whether it was.
func (w *walker) flaw(err error) bool {
	damage, ok := errors.AsType[*disk.DamageError](err)
	if ok {
		w.visit(Entry{Kind: Flaw, Path: damage.Path, Offset: damage.Offset, Reason: damage.Reason})
	}
	return ok
}

// report gives visit an entry of the group that follows end.
func (w *walker) report(kind Kind, at place, reason string, record []byte, stray bool) {
	w.visit(Entry{kind, w.fs.Path(at.name()), at.offset, reason, record, w.inTail(), stray || w.foreign})
}

func (w *walker) noteMissing(number uint64) {
	w.flaw(w.missing(number))
	w.noteCut(place{&segment{number: number}, 0})
}

func (w *walker) noteCut(at place) {
	if w.cut.segment == nil || at.number > w.cut.number {
		w.cut = at
	}
}

func (w *walker) inTail() bool { return w.end.Index >= w.committed }

func (w *walker) survey() error {
	names, err := w.fs.List()
	if err != nil {
		return err
	}
	w.marks, w.groups = map[uint64]mark{}, map[uint64][]group{}
	for _, name := range names {
		if number, ok := parseSegmentName(name); ok && number >= max(w.end.Segment, 1) {
			if err := w.surveySegment(&segment{number: number}); err != nil {
				return err
			}
		}
	}
	for _, s := range w.segments {
		if m, ok := w.marks[s.number]; ok && w.find(m.segment) == nil {
			w.noteMissing(m.segment)
		}
	}
	return nil
}

func (w *walker) surveySegment(s *segment) (err error) {
	if s.file, err = w.fs.Open(s.name()); err != nil {
		return err
	}
	w.segments = append(w.segments, s)
	if s.size, err = s.file.Size(); err != nil {
		return err
	}
	m, marked, err := w.readHeader(s)
	if err != nil && !w.flaw(err) {
		return err
	}
	if marked {
		w.marks[s.number], w.committed = m, max(w.committed, m.index)
	}
	if damage, ok := errors.AsType[*disk.DamageError](err); ok && damage.Offset == s.size {
		w.noteCut(place{s, s.size})
	}
	saltKnown := err == nil || marked
	defer func() {
		if !saltKnown { // nothing is left to say what the file held
			w.noteCut(place{s, 0})
		}
	}()
	return w.eachBlock(place{s, blockSize}, func(at place, block []byte) error {
		// New groups overwrite stale ones from the front, so the first has the salt.
		if !saltKnown && startsGroup(block, at.offset) {
			s.salt, saltKnown = le.Uint64(block), true
		}
		if h, ok := decodeGroupHeader(block, s.salt, at.offset); ok && h.index > w.end.Index {
			w.groups[h.index] = append(w.groups[h.index], group{at, h, chainValue(block)})
			w.committed = max(w.committed, h.synced)
		}
		return nil
	})
}

// startsGroup reports whether b starts with a group's header, current or stale.
func startsGroup(b []byte, offset int64) bool {
	if len(b) < groupHeaderSize {
		return false
	}
	_, ok := decodeGroupHeader(b, le.Uint64(b), offset)
	return ok
}

func (w *walker) run() error {
	for _, index := range slices.Sorted(maps.Keys(w.groups)) {
		if err := w.bridge(index-1, w.groups[index][0].place); err != nil {
			return err
		}
		if err := w.take(w.groups[index]); err != nil {
			return err
		}
	}
	if err := w.bridge(w.committed, place{}); err != nil {
		return err
	}
	_, err := w.takeHeaderless() // a torn one
	if w.cut.segment != nil && w.cut.number >= w.end.Segment {
		w.visit(Entry{Kind: Unreadable, Path: w.fs.Path(w.cut.name()), Offset: w.cut.offset, Reason: "the journal may have gone on here"})
	}
	return err
}

// take visits the first whole copy of a group, or else what is left of the last.
func (w *walker) take(copies []group) error {
	var (
		g       group
		records []byte
		whole   bool
	)
	for _, g = range copies {
		left := max(g.size-g.offset-groupHeaderSize, 0)
		var err error
		if records, err = w.readAt(g.records(), int64(min(g.length, uint64(left)))); err != nil {
			return err
		}
		if whole = g.fits(g.groupHeader) && recordsIntact(records, g.digest); whole {
			break
		}
	}
	if whole {
		w.committed = max(w.committed, g.index)
		if w.chained && g.previous != w.end.Chain {
			w.report(Unreadable, g.place, unchained, nil, false)
			w.foreign = true
		}
	}
	w.visitRecords(g, records)
	last := copies[len(copies)-1]
	w.end = Position{last.number, last.offset + groupSize(int64(last.length)), g.index, g.chain}
	w.chained = true
	return nil
}

// records is where the records start of a group that is here.
func (at place) records() place { return at.after(groupHeaderSize) }

func (at place) after(n int) place { return place{at.segment, at.offset + int64(n)} }

// successors lists where the group after end may start: in end's segment, unless
// its mark says that the journal moved on, or at the start of a later one.
func (w *walker) successors() (places []place) {
	m := w.marks[w.end.Segment]
	left := m.segment > w.end.Segment && m.index <= w.end.Index+1
	for _, s := range w.segments {
		if s.number > w.end.Segment {
			places = append(places, place{s, blockSize})
		} else if s.number == w.end.Segment && !left {
			places = append(places, place{s, w.end.Offset})
		}
	}
	return places
}

// bridge visits what is left of the groups up to an index, which have no sound
// header and lie before next, if that is known.
func (w *walker) bridge(index uint64, next place) error {
	for w.end.Index < index {
		found, err := w.takeHeaderless()
		if err != nil {
			return err
		}
		if !found {
			err = w.searchGap(next)
			w.end.Index, w.chained = index, false
			return err
		}
	}
	return nil
}

// searchGap reports lost groups, and visits any records between end and next.
func (w *walker) searchGap(next place) error {
	places := slices.DeleteFunc(w.successors(), func(at place) bool {
		return next.segment != nil && at.number > next.number
	})
	start := place{&segment{number: w.end.Segment}, w.end.Offset}
	if m := w.marks[w.end.Segment]; m.segment > w.end.Segment && m.index == w.end.Index+1 {
		start = place{&segment{number: m.segment}, blockSize}
	}
	w.report(Unreadable, start, lostGroup(w.end.Index+1), nil, false)
	for _, at := range places {
		end := at.size
		if at.segment == next.segment {
			end = next.offset
		}
		b, err := w.readAt(at, max(end-at.offset, 0))
		if err != nil {
			return err
		}
		for n := 0; n < len(b); n += blockSize {
			if startsGroup(b[n:], at.offset+int64(n)) { // a stale one, like all that follows it
				b = b[:n]
			}
		}
		for _, p := range search(b) {
			if p.kind == Intact {
				w.report(Intact, at.after(p.start), "", p.record(b), true)
			}
		}
	}
	return nil
}
