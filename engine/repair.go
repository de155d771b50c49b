package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/spill"
)

// Repair is [Check], and makes a data directory, in an empty one, of all that
// can be read. The manifest comes last, so no broker starts on half of it.
func Repair(ctx context.Context, dir, into disk.FS) (*Report, error) {
	if names, err := into.List(); err != nil || len(names) > 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s is not empty", into.Path("")))
	}
	files, err := spill.Open(into, func() {})
	if err != nil {
		return nil, err
	}
	defer files.Abandon()
	files.FileSize = maxFileSize
	out := &salvaged{files: files}
	report, err := inspect(ctx, dir, out)
	if err == nil {
		err = files.Sync()
	}
	if err != nil {
		return nil, err
	}
	return report, cmp.Or((&manifestFiles{fs: into}).write(&manifest{ops: append(out.state.b, out.chunks.b...)}), into.Sync())
}

// salvaged is the directory that a repair writes.
type salvaged struct {
	files         *spill.Store
	synced        int64
	state, chunks opWriter
}

func (s *salvaged) write(l *lane, batches extents[resident]) (err error) {
	whole := span{batches[0].first, batches[len(batches)-1].end}
	wanted := l.owedWithin(whole)
	if wanted.empty() {
		return nil
	}
	parts, summary := encodeChunk(l.key, batches, &wanted)
	if summary.Ref, err = s.files.Append(true, parts); err != nil {
		return err
	}
	s.chunks.chunks(l.key, extents[chunk]{{whole, summary}})
	if s.files.Size()-s.synced > maxFileSize {
		s.synced, err = s.files.Size(), s.files.Sync() // which also closes full files
	}
	return err
}

// readBack reads every message that is owed, and settles those that are gone.
func (in *inspection) readBack() error {
	if !in.report.Uncertain { // otherwise a commit may be what is lost
		in.engine.abortOpen()
	}
	if in.report.Uncertain || len(in.standIns) > 0 {
		if err := in.searchChunks(); err != nil {
			return err
		}
	}
	for d := range in.engine.destinations() {
		tally := Tally{Destination: d.name}
		for _, l := range d.lanes {
			r := &laneRepair{inspection: in, lane: l, tally: &tally}
			if err := r.run(); err != nil {
				return err
			}
		}
		in.report.Destinations = append(in.report.Destinations, tally)
		if in.copy != nil {
			d.encodeState(&in.copy.state)
		}
	}
	// After a loss, the marks and the dedup keys would turn away what is sent again.
	lossy := slices.ContainsFunc(in.report.Destinations, func(t Tally) bool { return t.Gone > 0 })
	if in.copy != nil && !in.report.Uncertain && !lossy {
		in.engine.encodeShared(&in.copy.state)
	}
	return nil
}

// laneRepair passes a lane's messages on in order. It keeps up only the lane's
// end and its cursors' sets, which is what the copy's manifest is made of.
type laneRepair struct {
	*inspection
	lane  *lane
	tally *Tally

	kept    seqSet
	pending extents[resident] // to be written
	size    int               // of pending
	err     error             // the first of the disk's
}

func (r *laneRepair) run() error {
	l := r.lane
	var doubtful extents[resident]
	if r.report.Uncertain {
		r.fence(l)
		l.end = r.trusted[l]
		i := l.fresh.search(l.end)
		l.fresh, doubtful = l.fresh[:i], l.fresh[i:]
		r.settle(span{l.end, everything.end})
	}
	for _, stored := range l.stored {
		r.takeChunk(stored)
	}
	for _, b := range l.fresh {
		if damage := r.standIns[b.value.batch]; damage == nil {
			r.keep(b)
		} else if !r.keepTwin(b) {
			r.lose(b.span, damage)
		}
	}
	r.settleAbsent()
	if r.report.Uncertain {
		r.renumber(doubtful)
		for _, c := range l.cursors {
			c.mark = l.end
		}
	}
	r.flush()
	owed := l.owedWithin(everything)
	r.tally.Kept += owed.count(everything)
	return r.err
}

// damageIn returns the finding for err if that is damage, and otherwise keeps err.
func (r *laneRepair) damageIn(err error, severity Severity) *Finding {
	if damage, ok := errors.AsType[*disk.DamageError](err); ok {
		return r.note(damage, severity)
	}
	r.err = cmp.Or(r.err, err)
	return nil
}

func (r *laneRepair) takeChunk(stored extent[chunk]) {
	if r.err != nil {
		return
	}
	files := r.engine.store.spill
	payload, err := files.Salvage(stored.value.Ref)
	if damage := r.damageIn(err, Serious); damage != nil && payload == nil {
		r.lose(stored.span, damage)
		return
	} else if damage != nil {
		damage.Gone[r.tally.Destination] += 0
	}
	if file := stored.value.File; !r.headers[file] {
		r.headers[file] = true
		r.damageIn(files.VerifyHeader(file), Harmless)
	}
	for entry := range entriesOf(r.lane.key, payload) {
		if entry.seq < stored.end { // the journal has the rest
			r.keepEntry(entry)
		}
	}
}

func (r *laneRepair) keepEntry(entry *chunkEntry) {
	b, err := copyBatch(&r.engine.budget, &entry.Envelope, entry.messages)
	if r.err = cmp.Or(r.err, err); err == nil {
		b.origin = entry.origin
		r.keep(extent[resident]{span{entry.seq, entry.seq + uint64(b.Count)}, resident{batch: b}})
	}
}

// keep takes over a reference to the batch.
func (r *laneRepair) keep(b extent[resident]) {
	size := len(b.value.data) + chunkEntryOverhead
	if r.size+size > chunkSize {
		r.flush()
	}
	r.kept.add(b.span)
	r.pending, r.size = append(r.pending, b), r.size+size
}

func (r *laneRepair) flush() {
	if r.copy != nil && r.err == nil && len(r.pending) > 0 {
		r.err = r.copy.write(r.lane, r.pending)
	}
	releaseAll(r.pending)
	r.pending, r.size = r.pending[:0], 0
}

func (r *laneRepair) settle(s span) {
	for _, c := range r.lane.cursors {
		c.owed.remove(s)
	}
}

// lose charges what is owed of s to a finding.
func (r *laneRepair) lose(s span, to *Finding) {
	owed := r.lane.owedWithin(s)
	r.count(owed.count(s), to)
	r.settle(s)
}

func (r *laneRepair) count(gone int64, to *Finding) {
	to.Gone[r.tally.Destination] += gone
	r.tally.Gone += gone
}

// settleAbsent deals with messages that are owed and that nothing holds. A
// checkpoint leaves out those whose acks it knows to follow in the journal.
func (r *laneRepair) settleAbsent() {
	absent := r.lane.owedWithin(everything)
	absent.removeAll(&r.kept, everything)
	for run := range absent.runs(everything) {
		if r.report.Uncertain {
			r.settle(run)
			continue
		}
		damage := &disk.DamageError{Path: r.dir.Path(manifestNames[0]), Reason: "messages are neither stored nor acknowledged"}
		r.lose(run, r.note(damage, Serious))
	}
}
