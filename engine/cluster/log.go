package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/journal"
)

// maxEntrySize bounds an entry of several records, which is copied as it grows.
// Several entries share a message and a sync.
const maxEntrySize = 64 << 10

// log is the engine's side of a session: it gathers records into proposals, and
// applies the entries that are committed.
type log struct {
	replica *engine.Replica
	storage *storage
	wake    func()        // tells of a proposal, or of a write
	synced  atomic.Uint64 // records

	applying        sync.Mutex // held while an entry is applied; guards this group
	state           state
	offered, saving mark   // where the last snapshot starts, and the checkpoint that is under way
	broken          error  // an entry is half applied, so no checkpoint may follow
	whole           uint64 // an earlier process has applied no entry beyond this

	mu       sync.Mutex
	gathered []*proposal
	proposed []*proposal // Raft has them
	closed   bool
}

// proposal is the records of one entry.
type proposal struct {
	data    []byte
	records []engine.Record
	index   uint64 // once Raft has given it one
	since   time.Time
}

// openLog gives a directory that has no id one for node.
func openLog(r *engine.Replica, node uint64, cacheSize int64, wake func()) (*log, error) {
	l := &log{replica: r, wake: wake, state: state{ID: newID(node)}}
	if kept := r.State(); kept != nil {
		if err := json.Unmarshal(kept, &l.state); err != nil {
			return nil, fmt.Errorf("cannot read the node's state: %w", err)
		}
	}
	if own := nodeOf(l.state.ID); node != 0 && own != node {
		return nil, fmt.Errorf("the data directory is that of node %d, not %d", own, node)
	}
	s := newStorage(&l.state, r.From(), cacheSize)
	var err error
	var stored uint64
	l.storage = s
	s.journal, err = engine.OpenJournal(r, journal.Options[written]{
		Replay: func(record []byte) error {
			if s.replay(record) {
				return nil
			}
			return r.Replay(record) // it is from the directory's time as a single node
		},
		Apply: func(records []written, err error) {
			if err == nil {
				s.store(records)
				stored += uint64(len(records))
			}
		},
		Passed: func(end journal.Position) {
			s.passed(end)
			l.synced.Store(stored)
			wake()
		},
	})
	if err == nil && s.adrift {
		return nil, errors.Join(fmt.Errorf("the journal lacks entry %d, and has later ones", s.last+1), s.journal.Close())
	}
	l.whole = s.last
	return l, err
}

// InitialState is part of [raft.Storage].
func (l *log) InitialState() (*pb.HardState, *pb.ConfState, error) {
	s := l.storage
	return &pb.HardState{Term: new(s.ballot.Term), Vote: new(s.ballot.Vote), Commit: new(s.committed)}, l.state.confState(), nil
}

// Append is part of [engine.Log].
func (l *log) Append(head, body []byte, r engine.Record) error {
	size := len(head) + len(body)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return journal.ErrClosed
	}
	var length [4]byte
	be.PutUint32(length[:], uint32(size))
	n := len(l.gathered)
	if n == 0 || len(l.gathered[n-1].data)+size > maxEntrySize {
		l.gathered, n = append(l.gathered, &proposal{since: time.Now()}), n+1
		l.wake()
	}
	p := l.gathered[n-1]
	if p.data == nil {
		p.data = bytes.Join([][]byte{length[:], head, body}, nil) // which does not clear its memory first
	} else {
		p.data = append(append(append(p.data, length[:]...), head...), body...)
	}
	p.records = append(p.records, r)
	return nil
}

// take returns what has gathered, which the caller must now propose.
func (l *log) take() []*proposal {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.gathered
	l.gathered, l.proposed = nil, append(l.proposed, taken...)
	return taken
}

// apply applies a committed entry. own says that this session has proposed it,
// if it has records. members is what holds after it.
func (l *log) apply(e *pb.Entry, own bool, members []member) (err error) {
	l.applying.Lock()
	defer l.applying.Unlock()
	if e.GetTerm() > l.state.AppliedTerm {
		l.replica.BeginTerm()
	}
	switch {
	case e.GetType() != pb.EntryNormal || len(e.GetData()) == 0:
	case own:
		l.mu.Lock()
		p := l.proposed[0]
		l.proposed[0], l.proposed = nil, l.proposed[1:]
		l.mu.Unlock()
		l.replica.Commit(p.records, nil)
	default:
		err = eachPart(e.GetData(), l.replica.Replay)
	}
	if err != nil {
		l.broken = fmt.Errorf("cannot apply entry %d: %w", e.GetIndex(), err)
		return l.broken
	}
	if l.state.Applied, l.state.AppliedTerm, l.state.Members = e.GetIndex(), e.GetTerm(), members; e.GetIndex() >= l.whole {
		l.replica.CaughtUp()
	}
	return nil
}

func (l *log) lead() error {
	l.applying.Lock()
	defer l.applying.Unlock()
	return l.replica.Lead()
}

func (l *log) current() state {
	l.applying.Lock()
	defer l.applying.Unlock()
	return l.state
}

// Snapshot is part of [engine.Log].
func (l *log) Snapshot(f func(journal.Position)) {
	l.applying.Lock()
	defer l.applying.Unlock()
	var m mark
	m, l.state.ballot = l.storage.checkpoint(l.state.Applied)
	l.offered = m
	f(m.position)
}

// checkpointState is [engine.Cluster.State].
func (l *log) checkpointState() ([]byte, error) {
	l.saving = l.offered
	return encode(&l.state), l.broken
}

// Retire is part of [engine.Log]. The session retires the journal itself, since
// followers may need more of it than a recovery does.
func (l *log) Retire(journal.Position) {
	l.applying.Lock()
	defer l.applying.Unlock()
	l.storage.noteSaved(l.saving)
}

// Stats is part of [engine.Log].
func (l *log) Stats() journal.Stats {
	stats := l.storage.journal.Stats()
	stats.Unretired = l.storage.unsaved()
	return stats
}

var errUncommitted = errors.New("the node is no longer the leader")

// Close is part of [engine.Log]. Nothing may be applied any more.
func (l *log) Close() error {
	l.mu.Lock()
	open := append(l.proposed, l.gathered...) //nolint:gocritic // both are given up
	l.proposed, l.gathered, l.closed = nil, nil, true
	l.mu.Unlock()
	for _, p := range open {
		l.replica.Commit(p.records, errUncommitted)
	}
	return l.storage.journal.Close()
}

// raftStorage puts [raft.Storage] together.
type raftStorage struct {
	*storage
	initial  func() (*pb.HardState, *pb.ConfState, error)
	snapshot func() *pb.Snapshot
}

var _ raft.Storage = raftStorage{}

func (s raftStorage) InitialState() (*pb.HardState, *pb.ConfState, error) { return s.initial() }
func (s raftStorage) Snapshot() (*pb.Snapshot, error)                     { return s.snapshot(), nil }
