package engine

import (
	"cmp"
	"fmt"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

// openStore loads the last checkpoint and replays the journal after it. It
// reads no spill file, so its time does not depend on the backlog.
func (e *Engine) openStore(cfg Config) error {
	s := &store{
		engine:    e,
		fs:        cfg.FS,
		diskLimit: cfg.DiskLimit,
		loader:    loader{wake: make(chan struct{}, 1)},
		chores:    make(chan struct{}, 1),
		stop:      make(chan struct{}),
	}
	e.store = s
	free, err := s.fs.Free()
	if err != nil {
		return err
	}
	space := min(free, cmp.Or(cfg.DiskLimit, free))
	s.fileSize = cmp.Or(cfg.fileSize, min(max(space/32, minFileSize), maxFileSize))

	var m *manifest
	if s.manifest, m, err = openManifest(s.fs); err != nil {
		return err
	}
	wakeKeeper := func() { signal(s.chores) }
	if s.spill, err = spill.Open(s.fs, s.fileSize, m.chunks(), wakeKeeper); err != nil {
		return err
	}
	for i := range m.lanes {
		e.restoreLane(&m.lanes[i])
	}
	s.journal, err = journal.Open(s.fs, m.position, journal.Options[record]{
		SegmentSize: s.fileSize,
		Replay:      s.replay,
		Apply:       s.commit,
		Changed:     wakeKeeper,
	})
	if err != nil {
		s.spill.Abandon()
		return err
	}
	if err := cmp.Or(s.resume(), s.measureVolume()); err != nil {
		_ = s.journal.Close()
		s.spill.Abandon()
		return err
	}
	wakeKeeper()
	return nil
}

func (e *Engine) restoreLane(state *laneState) {
	l := e.destination(state.name).lane(state.priority, true)
	queue := l.cursors[0]
	l.end, l.stored = state.end, state.stored
	queue.settled, queue.mark = state.settled, state.mark
	for _, chunk := range l.stored {
		l.dest.addStored(chunk.value, 1)
	}
	l.raiseFloor()
}

func (s *store) replay(data []byte) error {
	r, err := s.engine.parseRecord(data)
	if err != nil {
		return fmt.Errorf("a journal record cannot be read: %w", err)
	}
	if r.batch != nil {
		r.lane.dest.addUnspilled(r.batch.cost())
	}
	r.apply()
	// With no space to spill, recovery goes on in memory: the journal is short.
	if s.engine.budget.tight() && s.spillErr.get() == nil {
		s.report(&s.spillErr, "spill", s.relieve(0))
	}
	return nil
}

// resume turns the recovered state into queues that are ready to dispatch.
func (s *store) resume() error {
	for _, d := range s.engine.destinations() {
		d.published, d.acked, d.subs[0].backlog = 0, 0, 0
		for _, l := range d.lanes {
			l.cursors[0].resume()
			for _, chunk := range l.stored {
				if err := s.spill.Verify(chunk.value); err != nil {
					return fmt.Errorf("messages of %v: %w", d.name, err)
				}
			}
			if missing, ok := l.firstMissing(); ok {
				return &disk.DamageError{
					Path:   s.fs.Path(manifestNames[0]),
					Reason: fmt.Sprintf("message %d of %v is neither stored nor acknowledged", missing, d.name),
				}
			}
		}
	}
	return nil
}

// firstMissing finds a pending message that no chunk or batch holds.
func (l *lane) firstMissing() (uint64, bool) {
	for _, pending := range l.cursors[0].pending {
		for seq := pending.first; seq < pending.end; {
			if chunk := l.stored.find(seq); chunk != nil {
				seq = chunk.end
			} else if b := l.fresh.find(seq); b != nil {
				seq = b.end
			} else {
				return seq, true
			}
		}
	}
	return 0, false
}
