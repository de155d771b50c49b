package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/engine/journal"
)

const keeperInterval = time.Second

// checkpointDeletions start a checkpoint, since a deleted destination stays in
// memory until the next one.
const checkpointDeletions = 1024

// runKeeper gives disk space back: it removes drained spill files, rewrites
// sparse ones, and retires journal segments with checkpoints.
func (s *store) runKeeper() {
	ticker := time.NewTicker(keeperInterval)
	defer ticker.Stop()
	var journalErr fault
	for {
		survey := false
		select {
		case <-s.stop:
			return
		case <-s.chores:
		case <-ticker.C:
			survey = true
		}
		s.report(&journalErr, "journal", s.journal.Stats().Err)
		s.report(&s.keeperErr, "checkpoint", s.keep(survey))
	}
}

func (s *store) keep(survey bool) error {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	// Each step runs even if the last failed, since it may free what that lacked.
	errs := []error{s.spill.Reclaim()}
	outOfSpace := s.outOfSpace()
	if outOfSpace {
		errs = append(errs, s.spendReserve())
	}
	if survey && !s.behind.Load() {
		errs = append(errs, s.compact())
	}
	unretired := s.journal.Stats().Unretired
	due := unretired >= checkpointSegments*s.fileSize || len(s.moved) > 0 || survey && s.deleted.Load() >= checkpointDeletions
	// With no space for a new segment, the journal lives on recycled ones.
	if due || outOfSpace && unretired > 0 {
		errs = append(errs, s.checkpoint())
	}
	err := errors.Join(append(errs, s.measureVolume())...)
	if err == nil {
		s.fitReserve(survey)
	}
	return err
}

// saved is a destination's part of the last checkpoint. Only those that have
// changed are encoded anew, so idle ones do not hold up the journal.
type saved struct {
	changed bool   // the apply lock guards it
	state   []byte // operations, without those for chunks; the keeper's
}

// noteChange is called by each operation that changes d.
func (d *destination) noteChange() {
	if !d.changed {
		d.changed = true
		s := d.engine.store
		if len(s.changed) == cap(s.changed) {
			// Those that came and went between two checkpoints are outside the budget.
			s.changed = slices.DeleteFunc(s.changed, func(d *destination) bool { return d.removed.Load() && d.state == nil })
			s.changed = slices.Grow(s.changed, len(s.changed))
		}
		s.changed = append(s.changed, d)
	}
}

func (d *destination) lockToChange(durably bool) *destination {
	if durably {
		d.noteChange()
	}
	d.lock()
	return d
}

var errUnsyncedChunk = errors.New("a spill file could not be synced and has yet to be rewritten")

// checkpoint makes the journal unnecessary up to its last applied record.
func (s *store) checkpoint() error {
	var m manifest
	var all []*destination
	var shared opWriter
	var failure error
	s.journal.Snapshot(func(position journal.Position) {
		m.position, all = position, s.engine.everListed()
		for _, d := range s.changed {
			d.save()
		}
		s.engine.encodeShared(&shared)
		if cluster := s.engine.cluster; cluster != nil {
			var state []byte
			state, failure = cluster.State()
			(&clusterOp{state: state}).encode(&shared)
		}
		s.changed = nil
		s.deleted.Store(0)
	})
	if failure != nil {
		return failure
	}
	// Messages that are settled from here on are left out. Their acks follow
	// the position, so recovery will not look for them.
	w := opWriter{b: make([]byte, 0, s.manifest.size)}
	var files []uint64
	for _, d := range all {
		if d.state == nil {
			continue
		}
		w.key(d.state)
		for _, l := range d.copyLanes() {
			chunks, err := s.spillSaved(l)
			if err != nil {
				return err
			}
			if len(chunks) > 0 {
				w.chunks(l.key, chunks)
			}
			for _, c := range chunks {
				files = append(files, c.value.File)
			}
		}
	}
	if err := s.spill.Sync(); err != nil {
		return err
	}
	if slices.ContainsFunc(slices.Compact(files), s.spill.Tainted) {
		return errUnsyncedChunk
	}
	m.ops = w.key(shared.b).b
	if err := s.manifest.write(&m); err != nil {
		return err
	}
	s.journal.Retire(m.position)
	for _, ref := range s.moved {
		s.spill.Release(ref)
	}
	s.moved, s.copied = nil, 0
	return nil
}

func (d *destination) save() {
	d.lock()
	defer d.unlock()
	d.changed, d.state = false, nil
	if d.removed.Load() {
		return
	}
	var w opWriter
	d.encodeState(&w)
	d.state = w.b
	for _, l := range d.lanes {
		if l.durable {
			l.savedEnd = l.end
		}
	}
}

// encodeState writes the operations that restore d, but for its chunks.
func (d *destination) encodeState(w *opWriter) {
	if isVirtual(d.name) {
		(&declareOp{d}).encode(w)
	}
	for _, s := range d.subs {
		if s.name.durable && s.active {
			if (&subscribeOp{s}).encode(w); s.owner != s.name.user {
				(&adoptOp{s, s.owner, s.noLocal}).encode(w)
			}
		}
	}
	for _, l := range d.lanes {
		if !l.durable {
			continue
		}
		(&laneOp{l, l.end}).encode(w)
		for _, c := range l.cursors {
			if c.durable && c.sub.active {
				c.encodeState(w)
			}
		}
	}
}

func (c *cursor) encodeState(w *opWriter) {
	if !c.owed.empty() {
		(&owedOp{c, c.owed}).encode(w)
	}
	if c.mark > 0 {
		(&markOp{c, c.mark}).encode(w)
	}
	for _, level := range c.failed {
		(&failedOp{cursor: c, failureLevel: level}).encode(w)
	}
	for _, r := range c.resting {
		(&failedOp{cursor: c, failureLevel: failureLevel{messages: r.messages}, until: r.until}).encode(w)
	}
}

// spillSaved puts the messages below l.savedEnd in chunks, and lists those. A
// chunk that the pager has filled further is cut there, since the journal
// replays the rest.
func (s *store) spillSaved(l *lane) (extents[chunk], error) {
	for more := l.savedEnd > 0; more; {
		var err error
		if more, err = s.spillChunk(l, l.savedEnd); err != nil {
			return nil, err
		}
	}
	l.dest.lock()
	defer l.dest.unlock()
	chunks := slices.Clone(l.stored)
	chunks.remove(span{l.savedEnd, everything.end}, func(span, chunk) {})
	return chunks, nil
}

func (s *store) stopping() bool {
	select {
	case <-s.stop:
		return true
	default:
		return false
	}
}

func (d *destination) copyLanes() []*lane {
	d.lock()
	defer d.unlock()
	return slices.Clone(d.lanes)
}
