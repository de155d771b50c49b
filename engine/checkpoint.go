package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

const keeperInterval = time.Second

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
	// Each step runs even if the last failed, since it may free what that lacked.
	errs := []error{s.spill.Reclaim()}
	if survey {
		errs = append(errs, s.compact(s.spill.Survey()))
	}
	if s.journal.Stats().Unretired >= checkpointSegments*s.fileSize || len(s.moved) > 0 {
		errs = append(errs, s.checkpoint())
	}
	return errors.Join(append(errs, s.measureVolume())...)
}

var errUnsyncedChunk = errors.New("a spill file could not be synced and has yet to be rewritten")

// checkpoint makes the journal unnecessary up to its last applied record.
func (s *store) checkpoint() error {
	var m manifest
	var lanes []*lane
	s.journal.Snapshot(func(position journal.Position) {
		m.position = position
		for _, d := range s.engine.destinations() {
			lanes, m.lanes = d.snapshot(lanes, m.lanes)
		}
	})
	// Messages that are settled from here on are left out. Their acks follow
	// the position, so recovery will not look for them.
	for i, l := range lanes {
		state := &m.lanes[i]
		for more := true; more; {
			var err error
			if more, err = s.spillChunk(l, state.end); err != nil {
				return err
			}
		}
		state.stored = l.storedBelow(state.end)
	}
	if err := s.spill.Sync(); err != nil {
		return err
	}
	if slices.ContainsFunc(m.chunks(), s.spill.Tainted) {
		return errUnsyncedChunk
	}
	if err := s.manifest.write(&m); err != nil {
		return err
	}
	s.journal.Retire(m.position)
	for _, ref := range s.moved {
		s.spill.Release(ref)
	}
	s.moved = nil
	return nil
}

// snapshot appends d's durable lanes and their state, without their chunks.
func (d *destination) snapshot(lanes []*lane, states []laneState) ([]*lane, []laneState) {
	d.lock()
	defer d.unlock()
	for _, l := range d.lanes {
		if l.durable {
			queue := l.cursors[0]
			lanes = append(lanes, l)
			states = append(states, laneState{name: d.name, priority: l.priority, end: l.end, mark: queue.mark, settled: slices.Clone(queue.settled)})
		}
	}
	return lanes, states
}

// storedBelow lists the chunks of the messages below end. A chunk that the
// pager has filled past end is cut there, since the journal replays the rest.
func (l *lane) storedBelow(end uint64) extents[spill.Ref] {
	l.dest.lock()
	defer l.dest.unlock()
	stored := slices.Clone(l.stored)
	stored.remove(span{end, l.end + 1}, func(span, spill.Ref) {})
	return stored
}

// compact copies the live chunks out of the given files.
func (s *store) compact(files map[uint64]bool) error {
	if len(files) == 0 {
		return nil
	}
	var errs []error
	for _, d := range s.engine.destinations() {
		for _, l := range d.copyLanes() {
			for _, chunk := range l.chunksIn(files) {
				if s.stopping() {
					return nil
				}
				// Space comes back only at a checkpoint, so copy a few files' worth at a time.
				if s.movedBytes() > 2*s.fileSize {
					return errors.Join(errs...)
				}
				errs = append(errs, s.moveChunk(l, chunk))
			}
		}
	}
	return errors.Join(errs...)
}

func (s *store) movedBytes() (total int64) {
	for _, ref := range s.moved {
		total += ref.Size
	}
	return total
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

func (l *lane) chunksIn(files map[uint64]bool) (chunks extents[spill.Ref]) {
	l.dest.lock()
	defer l.dest.unlock()
	for _, chunk := range l.stored {
		if files[chunk.value.File] {
			chunks = append(chunks, chunk)
		}
	}
	return chunks
}

func (s *store) moveChunk(l *lane, chunk extent[spill.Ref]) error {
	buf := codec.GetBuffer(int(chunk.value.Size))
	defer codec.PutBuffer(buf)
	payload, err := s.spill.Read(chunk.value, l.durable, buf.B)
	var ref spill.Ref
	if err == nil {
		ref, err = s.spill.Append(l.durable, [][]byte{payload})
	}

	l.dest.lock()
	defer l.dest.unlock()
	current := l.stored.find(chunk.first)
	switch {
	case current == nil && err == nil:
		s.spill.Release(ref)
	case current == nil:
	case err != nil:
		return err
	case l.durable:
		current.value = ref
		s.moved = append(s.moved, chunk.value)
	default:
		current.value = ref
		s.spill.Release(chunk.value)
	}
	return nil
}
