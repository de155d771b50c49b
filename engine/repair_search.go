package engine

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/spill"
)

// foundChunk is a chunk that is known only by what it says of itself. The
// pager writes such chunks ahead of the manifest, so they may hold what the
// journal has lost. They may also be left from messages that are long gone.
type foundChunk struct {
	span
	ref spill.Ref
}

// keyOf returns the lane's key that starts a chunk, or nil if b is no chunk.
func keyOf(b []byte) []byte {
	in := codec.NewReader(b)
	kind, name, priority := in.Uint(), in.Bytes(), in.Uint()
	if in.Err() != nil || kind > uint64(codec.Topic) || len(name) > codec.MaxNameSize || priority > codec.MaxPriority {
		return nil
	}
	if _, err := new(chunkEntry).read(in.Rest()); err != nil {
		return nil
	}
	return b[:len(b)-len(in.Rest())]
}

// entriesOf yields the batches of a chunk, if it has this key. Each is borrowed.
func entriesOf(key, payload []byte) iter.Seq[*chunkEntry] {
	return func(yield func(*chunkEntry) bool) {
		var entry chunkEntry
		for rest, ok := bytes.CutPrefix(payload, key); ok && len(rest) > 0; {
			var err error
			rest, err = entry.read(rest)
			ok = err == nil && yield(&entry)
		}
	}
}

// searchChunks reads every spill file, and lists each lane's chunks in order.
func (in *inspection) searchChunks() error {
	files := in.engine.store.spill
	in.found = map[string][]foundChunk{}
	plausible := func(b []byte) bool { return keyOf(b) != nil }
	found := func(ref spill.Ref, payload []byte) {
		key, c := keyOf(payload), foundChunk{span{first: everything.end}, ref}
		for entry := range entriesOf(key, payload) {
			c.first, c.end = min(c.first, entry.seq), entry.seq+uint64(entry.Count)
		}
		files.Retain(ref)
		in.found[string(key)] = append(in.found[string(key)], c)
	}
	damaged := func(damage *disk.DamageError) {
		if in.noManifest { // otherwise it is known which chunks matter
			in.doubt(in.note(damage, Serious))
		}
	}
	if err := files.Search(plausible, found, damaged); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(in.found)) {
		slices.SortStableFunc(in.found[key], func(a, b foundChunk) int { return cmp.Compare(a.first, b.first) })
		if in.report.Uncertain { // the lane may be known from nothing else
			(&opReader{Reader: codec.NewReader([]byte(key)), engine: in.engine}).lane()
		}
	}
	return nil
}

// foundWithin yields the batches of found chunks that start within s.
func (r *laneRepair) foundWithin(s span) iter.Seq[*chunkEntry] {
	return func(yield func(*chunkEntry) bool) {
		for _, c := range r.found[string(r.lane.key)] {
			if r.err != nil || c.end <= s.first || c.first >= s.end {
				continue
			}
			payload, err := r.engine.store.spill.Salvage(c.ref)
			r.damageIn(err, Harmless)
			for entry := range entriesOf(r.lane.key, payload) {
				if entry.seq >= s.first && entry.seq < s.end && !yield(entry) {
					return
				}
			}
		}
	}
}

// keepTwin keeps a chunk's copy of a batch that is damaged in the journal, if there is one.
func (r *laneRepair) keepTwin(b extent[resident]) bool {
	for entry := range r.foundWithin(b.span) {
		if entry.Envelope == b.value.Envelope {
			entry.seq = b.first
			r.keepEntry(entry)
			return true
		}
	}
	return false
}

// renumber appends the messages that follow the lane's trusted end: those of
// found chunks and the journal's, each once and in its producer's order.
func (r *laneRepair) renumber(journalled extents[resident]) {
	type producer struct {
		taken      seqSet
		journalled []*batch
	}
	producers := map[codec.StreamID]*producer{}
	of := func(id codec.ID) *producer {
		if producers[id.Stream] == nil {
			producers[id.Stream] = new(producer)
		}
		return producers[id.Stream]
	}
	// take appends what is new of a batch, or counts it if the batch is a stand-in.
	take := func(b *batch) {
		p, ids := of(b.First), span{b.First.Seq, b.First.Seq + uint64(b.Count)}
		var unseen seqSet
		unseen.add(ids)
		unseen.removeAll(&p.taken, ids)
		if damage := r.standIns[b]; damage != nil {
			r.count(unseen.count(ids), damage)
			return
		}
		p.taken.add(ids)
		for run := range unseen.runs(ids) {
			entry := chunkEntry{seq: r.lane.end, origin: b.origin}
			entry.Envelope, entry.messages = b.slice(int(run.first-ids.first), int(run.len()))
			r.lane.end += run.len()
			r.owe(b, span{run.first - ids.first, run.end - ids.first}, entry.seq)
			r.keepEntry(&entry)
		}
	}
	for _, b := range journalled {
		p := of(b.value.First)
		p.journalled = append(p.journalled, b.value.batch)
	}
	for _, p := range producers {
		slices.SortStableFunc(p.journalled, func(a, b *batch) int { return cmp.Compare(a.First.Seq, b.First.Seq) })
	}
	for entry := range r.foundWithin(span{r.lane.end, everything.end}) {
		for p := of(entry.First); len(p.journalled) > 0 && p.journalled[0].First.Seq < entry.First.Seq; p.journalled = p.journalled[1:] {
			take(p.journalled[0])
		}
		b, err := copyBatch(&r.engine.budget, &entry.Envelope, entry.messages)
		if r.err = cmp.Or(r.err, err); err == nil {
			b.origin = entry.origin
			take(b)
			b.release(1)
		}
	}
	for _, b := range journalled {
		if p := of(b.value.First); len(p.journalled) > 0 {
			take(p.journalled[0])
			p.journalled = p.journalled[1:]
		}
	}
}

// owe gives a part of b, numbered from seq on, to the subscriptions that select it.
func (r *laneRepair) owe(b *batch, part span, seq uint64) {
	for _, c := range r.lane.cursors {
		for i, m := range b.views() {
			if at := uint64(i); at >= part.first && at < part.end && c.sub.filter.matches(b, i, m, 0) {
				c.owed.addOne(seq + at - part.first)
			}
		}
	}
}
