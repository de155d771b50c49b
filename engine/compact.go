package engine

import (
	"errors"

	"github.com/spillway-mq/spillway/engine/disk"
)

// compact rewrites the chunks that are in sparse files, and those that are
// mostly settled and no longer being drained. So a few old messages pin little
// more than their own size.
func (s *store) compact() error {
	files := s.spill.Survey()
	for d := range s.engine.destinations() {
		if len(files) == 0 && !d.thinned.Load() {
			continue
		}
		d.thinned.Store(false)
		for _, l := range d.copyLanes() {
			for _, old := range l.survey(files) {
				if s.stopping() {
					return nil
				}
				// Space comes back only at a checkpoint, so copy a few files' worth
				// at a time. But no checkpoint succeeds until tainted files are empty.
				if s.copied > 2*s.fileSize && !s.spill.Tainted(old.value.File) {
					d.thinned.Store(true)
					continue
				}
				if err := s.rewrite(l, old); err != nil {
					d.thinned.Store(true)
					return err
				}
			}
		}
	}
	return nil
}

// survey returns the chunks that are due to be rewritten.
func (l *lane) survey(files map[uint64]bool) (due extents[chunk]) {
	l.dest.lock()
	defer l.dest.unlock()
	for i := range l.stored {
		c := &l.stored[i].value
		if files[c.File] && !c.damaged || c.thin() && c.owed == c.owedAtSurvey {
			due = append(due, l.stored[i])
		} else {
			l.noteIfThin(c)
		}
		c.owedAtSurvey = c.owed
	}
	return due
}

// rewrite replaces a chunk with a copy of what is still owed of it.
func (s *store) rewrite(l *lane, old extent[chunk]) error {
	d := l.dest
	d.lock()
	wanted := l.owedWithin(old.span)
	d.unlock()
	batches, err := s.readChunk(l, old)
	defer releaseAll(batches)
	var parts [][]byte
	var copied chunk
	if err == nil {
		parts, copied = encodeChunk(l.key, batches, &wanted)
		copied.Ref, err = s.spill.Append(l.durable, parts)
	}

	d.lock()
	defer d.unlock()
	current := l.current(old)
	_, damaged := errors.AsType[*disk.DamageError](err)
	switch {
	case current == nil && err == nil:
		s.spill.Release(copied.Ref)
		return nil
	case current == nil:
		return nil
	case damaged: // it stays where it is, for a repair, and stops nobody else
		current.value.damaged = true
		s.engine.log.Error("found damaged messages", "destination", d.name.String(), "error", err)
		return nil
	case err != nil:
		return err
	}
	copied.tally = current.value.tally
	current.value = copied
	d.held.Add(copied.Size - old.value.Size)
	if copied.count < old.value.count {
		l.reload(old.span)
	}
	if l.durable && s.spill.Synced(old.value.Ref) { // so a manifest may name it
		s.moved, s.copied = append(s.moved, old.value.Ref), s.copied+copied.Size
	} else {
		s.spill.Release(old.value.Ref)
	}
	return nil
}

// reload drops cached batches that are cut differently from their chunk.
func (l *lane) reload(s span) {
	l.uncache(s)
	for _, c := range l.cursors {
		c.sub.feedIdle()
	}
}
