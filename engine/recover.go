package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

// openStore loads the last checkpoint and replays the journal after it. It
// reads only the headers of spill files, so a deep backlog hardly slows it.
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
	e.observer.Recovering("reading the checkpoint and the spill files")
	var m *manifest
	var err error
	if s.manifest, m, err = openManifest(s.fs); err != nil {
		return err
	}
	if s.spill, err = spill.Open(s.fs, s.wakeKeeper); err != nil {
		return err
	}
	if err := e.applyStored(m.ops, nil); err != nil {
		return &disk.DamageError{Path: s.fs.Path(manifestNames[0]), Reason: err.Error()}
	}
	if err := cmp.Or(s.findReserve(), s.chooseFileSize(cfg)); err != nil {
		return err
	}
	e.observer.Recovering("replaying the journal")
	s.journal, err = s.openLog(&Replica{s, m.position})
	if err != nil {
		s.spill.Abandon()
		return err
	}
	e.observer.Recovering("checking the queues")
	if e.cluster == nil {
		err = s.resume()
	}
	if err := cmp.Or(err, s.measureVolume()); err != nil {
		_ = s.journal.Close()
		s.spill.Abandon()
		return err
	}
	s.wakeKeeper()
	return nil
}

func (s *store) openLog(r *Replica) (Log, error) {
	switch e := s.engine; {
	case e.cluster != nil:
		s.behind.Store(true)
		return e.cluster.OpenLog(r)
	case e.clusterState != nil:
		return nil, ErrClustered
	}
	return OpenJournal(r, journal.Options[Record]{Replay: s.replay, Apply: s.commit, Urgency: Record.urgency})
}

func (s *store) chooseFileSize(cfg Config) error {
	free, err := s.fs.Free()
	space := min(free, 1<<56) + s.spill.Size() + s.reserved.Load()
	space = min(space, cmp.Or(cfg.DiskLimit, space))
	s.fileSize = cmp.Or(cfg.fileSize, min(max(space/32, minFileSize), maxFileSize))
	s.spill.FileSize = s.fileSize
	return err
}

func (s *store) replay(data []byte) error {
	encoded, bodies, err := splitRecord(data)
	if err == nil {
		err = s.engine.applyStored(encoded, bodies)
	}
	if err != nil {
		return fmt.Errorf("a journal record cannot be read: %w", err)
	}
	s.engine.observer.Replayed(len(data))
	// With no space to spill, recovery goes on in memory: the journal is short.
	if s.engine.budget.tight() && s.spillErr.get() == nil {
		s.report(&s.spillErr, "spill", s.relieve(0))
	}
	return nil
}

// resume turns the recovered state into queues that are ready to dispatch.
func (s *store) resume() error {
	s.engine.abortOpen()
	now := time.Now().UnixMicro()
	for d := range s.engine.destinations() {
		if err := s.resumeDestination(d, now); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) resumeDestination(d *destination, now int64) error {
	d.lock() // a follower's pager and keeper are running
	defer d.unlock()
	d.counts = counts{}
	for _, l := range d.lanes {
		for _, c := range l.cursors {
			c.resume(now)
		}
		for _, stored := range l.stored {
			if err := s.spill.Verify(stored.value.Ref); err != nil {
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
	return nil
}

// firstMissing finds a message that is owed, and that no chunk or batch holds.
func (l *lane) firstMissing() (uint64, bool) {
	for _, c := range l.cursors {
		for seq, ok := c.owed.next(0); ok; {
			end, t := l.holder(seq)
			if t == nil {
				return seq, true
			}
			seq, ok = c.owed.next(end)
		}
	}
	return 0, false
}
