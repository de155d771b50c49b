package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/journal"
)

// Log orders records, and has them applied once they are safe. For a single
// node that is the journal, whose methods these are.
type Log interface {
	Append(head, body []byte, r Record) error
	Snapshot(func(journal.Position))
	Retire(journal.Position)
	Stats() journal.Stats
	Close() error
}

// Cluster is what makes an engine one of several replicas. The engine starts as
// a follower, which is a recovery that does not end: it applies what it is
// given, and has no clients. Once it has led it cannot follow again, and is
// closed and opened anew.
type Cluster interface {
	// OpenLog is called by [Open].
	OpenLog(*Replica) (Log, error)
	// State returns what the cluster wants kept with a checkpoint. It is called
	// within [Log.Snapshot].
	State() ([]byte, error)
	// Leased reports that no other node can have become the leader yet.
	Leased() bool
	Status() codec.ClusterStatus
	// Change blocks until a change of members has taken effect, or a transfer has begun.
	Change(context.Context, codec.ClusterChange) error
}

// ErrClustered means that a data directory belongs to a node of a cluster.
var ErrClustered = errors.New("the data directory belongs to a node of a cluster")

// Cluster returns nil for a single node.
func (e *Engine) Cluster() Cluster { return e.cluster }

// DenyFollower returns the error for a client of a node that does not lead, which
// names the leader by the first of its URLs that has one of schemes. Where there
// is no leader to name, it reports that one may be about to be elected.
func (e *Engine) DenyFollower(schemes ...string) (err *codec.Error, undecided bool) {
	status := e.cluster.Status()
	if status.Leader == 0 || status.Leader == status.Node {
		up := 0
		for _, m := range status.Members {
			if m.Connected {
				up++
			}
		}
		if len(status.Members) == 0 {
			return codec.Errorf(codec.CodeNotLeader, "node %d has yet to join its cluster", status.Node), true
		}
		return codec.Errorf(codec.CodeNotLeader, "node %d knows of no leader; it reaches %d of %d nodes", status.Node, up, len(status.Members)), true
	}
	err = codec.Errorf(codec.CodeNotLeader, "node %d is not the leader; node %d is", status.Node, status.Leader)
	for _, m := range status.Members {
		for _, url := range m.URLs {
			if scheme, _, _ := strings.Cut(url, ":"); m.Node == status.Leader && err.Leader == "" && slices.Contains(schemes, scheme) {
				err.Leader, err.Reason = url, err.Reason+", at "+url
			}
		}
	}
	return err, false
}

// Following reports that the engine takes no clients, since another node may be the leader.
func (e *Engine) Following() bool { return e.following.Load() }

// Replica is the engine as its [Cluster] sees it. Of Replay, Commit, BeginTerm
// and Lead, one runs at a time, and never during [Log.Snapshot].
type Replica struct {
	store *store
	from  journal.Position
}

// State returns what the last checkpoint kept of [Cluster.State], or nil.
func (r *Replica) State() []byte { return r.store.engine.clusterState }

// From returns where the last checkpoint has left off.
func (r *Replica) From() journal.Position { return r.from }

// OpenJournal opens r's journal at the last checkpoint.
func OpenJournal[T any](r *Replica, o journal.Options[T]) (*journal.Journal[T], error) {
	s := r.store
	o.SegmentSize, o.Changed, o.Synced = s.fileSize, s.wakeKeeper, s.engine.observer.Synced
	return journal.Open(journalDisk{s.fs, s}, r.from, o)
}

// Replay applies a record that another process has appended. It borrows it.
func (r *Replica) Replay(record []byte) error { return r.store.replay(record) }

// Commit applies records that this engine has appended, or with an error gives them up.
func (r *Replica) Commit(records []Record, err error) { r.store.commit(records, err) }

// ConfirmEarly confirms the plain sends among records, ahead of their Commit.
func (r *Replica) ConfirmEarly(records []Record) {
	for _, record := range records {
		last := record.op
		if list, ok := last.(ops); ok && len(list) > 0 {
			last = list[len(list)-1]
		}
		if o, ok := last.(*publishOp); ok && o.producer != nil && o.stream != nil {
			o.producer.commit(o.batch.First.Seq+uint64(o.batch.Count), 0)
		}
	}
}

// BeginTerm rolls back the transactions that the last leader has left open.
func (r *Replica) BeginTerm() { r.store.engine.abortOpen() }

// CaughtUp says that all has been applied that an earlier process may have.
// Until then the checkpoint may name chunks that are gone.
func (r *Replica) CaughtUp() { r.store.behind.Store(false) }

// Lead ends the recovery, and lets clients in.
func (r *Replica) Lead() error {
	r.CaughtUp()
	if err := r.store.resume(); err != nil {
		return err
	}
	r.store.engine.run()
	return nil
}

// Checkpoint puts [Cluster.State] on disk.
func (r *Replica) Checkpoint() error {
	r.store.keeping.Lock()
	defer r.store.keeping.Unlock()
	return r.store.checkpoint()
}

// Backup is [Engine.Backup], and calls during at the moment that it copies.
func (r *Replica) Backup(during func()) (io.ReadCloser, error) { return r.store.backup(during) }

// HasData reports whether there is a message or a subscription to lose.
func (r *Replica) HasData() bool {
	for d := range r.store.engine.destinations() {
		if d.held.Load() > 0 || d.durableSubs.Load() > 0 || isVirtual(d.name) && d.journalled.Load() {
			return true
		}
	}
	return false
}

// SpareDisk returns how much of the disk no message has a claim on.
func (r *Replica) SpareDisk() int64 { return r.store.spare() }

// Failure returns why the disk cannot be written just now, if it cannot.
func (r *Replica) Failure() error { return r.store.failure() }

// Overfull reports that nothing more may be replayed until spilling works again.
// It allows what a single node's recovery may need: a whole journal in memory. A leader
// is bounded by its producers' credit, and must go on applying the acks that make room.
func (r *Replica) Overfull() bool {
	s := r.store
	return s.engine.Following() && s.spillErr.get() != nil && s.engine.budget.used.Load() > s.engine.budget.limit()+journalSegments*s.fileSize
}

// clusterOp keeps [Cluster.State] in a manifest. It is never in a backup.
type clusterOp struct {
	engine *Engine
	state  []byte
}

func (o *clusterOp) encode(w *opWriter) {
	if len(o.state) > 0 {
		w.begin(opCluster)
		w.b = msgp.AppendBytes(w.b, o.state)
		w.end()
	}
}

func (o *clusterOp) apply() { o.engine.clusterState = o.state }

// forgetDispatch keeps a follower's sets from growing. Nobody takes messages out
// of them, and [cursor.resume] makes them anew.
func (c *cursor) forgetDispatch(settled *seqSet) {
	c.pending, c.delayed = seqSet{}, seqSet{}
	for len(c.resting) > 0 {
		if c.resting[0].messages.removeAll(settled, everything); c.resting[0].until > time.Now().UnixMicro() {
			break
		}
		c.resting = c.resting[1:]
	}
}
