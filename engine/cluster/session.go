package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
)

// An election begins after 0.6 to 1.2 seconds without a leader.
const (
	tick          = 60 * time.Millisecond
	electionTicks = 10
	// lease is how long after a heartbeat those who answered it will vote for
	// nobody else, with a margin for ticks that come early.
	lease = (electionTicks - 3) * tick
	// lastWords is how long a leader that has stepped down goes on voting.
	lastWords = 2 * tick
)

// maxMessageSize bounds the entries that go to a follower at once.
const maxMessageSize = 1 << 20

// session is one opening of a node's directory.
type session struct {
	cfg     *Config
	logger  *slog.Logger
	dir     disk.FS
	engine  *engine.Engine
	log     *log
	hello   hello
	started time.Time

	ctx     context.Context
	cancel  func()
	running sync.WaitGroup
	woken   chan struct{}
	calls   chan func() // to run on the loop
	inbox   chan *pb.Message

	over    chan struct{} // closed when the session should be
	endOnce sync.Once
	failure error
	finish  func() error // if set, it follows the engine's close

	applier     applier
	leaseEnd    atomic.Int64 // since started
	status      atomic.Pointer[codec.ClusterStatus]
	wanted      atomic.Uint64 // the oldest entry that a follower needs of the journal
	unapplied   atomic.Uint64 // and that Raft itself does
	receiving   sync.Mutex    // a snapshot
	memoryLimit int64
	loop
}

func (n *Node) open() (*session, error) {
	settings := n.cfg.Engine()
	s := &session{
		cfg: &n.cfg, logger: n.cfg.Logger, dir: settings.FS, memoryLimit: settings.Memory(), over: make(chan struct{}),
		woken: make(chan struct{}, 1), calls: make(chan func(), 64), inbox: make(chan *pb.Message, 1024),
	}
	s.status.Store(&codec.ClusterStatus{Node: n.cfg.Node, Role: codec.RoleCandidate})
	if err := finishInstall(s.dir); err != nil {
		return nil, err
	}
	var err error
	settings.Cluster = s
	if s.engine, err = engine.Open(settings); err != nil {
		return nil, err
	}
	if s.log.replica.State() == nil { // nobody may learn an id that a crash would lose
		err = s.log.replica.Checkpoint()
	}
	if err == nil {
		err = guard(s.startRaft)
	}
	if err != nil {
		return nil, errors.Join(err, s.engine.Close())
	}
	n.cfg.Serve(s.engine)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.spawn(s.run)
	s.spawn(s.applyAll)
	s.running.Go(s.retireAll)
	s.running.Go(func() { s.acceptAll(n.streams) })
	return s, nil
}

// OpenLog is part of [engine.Cluster].
func (s *session) OpenLog(r *engine.Replica) (_ engine.Log, err error) {
	s.log, err = openLog(r, s.cfg.Node, s.memoryLimit/16, s.wake)
	return s.log, err
}

// State is part of [engine.Cluster].
func (s *session) State() ([]byte, error) { return s.log.checkpointState() }

// Leased is part of [engine.Cluster].
func (s *session) Leased() bool { return int64(time.Since(s.started)) < s.leaseEnd.Load() }

// Status is part of [engine.Cluster].
func (s *session) Status() codec.ClusterStatus { return *s.status.Load() }

func (s *session) startRaft() (err error) {
	own := s.log.current()
	s.hello = hello{ID: own.ID, Cluster: own.Cluster, Address: s.cfg.Peers[s.cfg.Node], URLs: s.cfg.URLs, HasData: s.log.replica.HasData()}
	s.started, s.applier.woken = time.Now(), make(chan struct{}, 1)
	s.loop = loop{shared: own.shared, ballot: s.log.storage.ballot, links: map[uint64]*link{}, callers: map[uint64]*hello{}}
	s.wanted.Store(noneWanted)
	s.unapplied.Store(own.Applied + 1)
	s.raft, err = raft.NewRawNode(&raft.Config{
		ID: own.ID, Applied: own.Applied, ElectionTick: electionTicks, HeartbeatTick: electionTicks / 2,
		Storage:            raftStorage{s.log.storage, s.log.InitialState, s.shared.snapshot},
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessageSize, MaxInflightMsgs: linkDepth / 4,
		MaxInflightBytes: uint64(max(s.memoryLimit/32, maxMessageSize)), MaxCommittedSizePerReady: uint64(s.memoryLimit / 32),
		Logger: raftLogger{s.logger},
	})
	return err
}

// guard turns a panic, which is how Raft reports a log that cannot be right, into an error.
func guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("raft: %v", p)
		}
	}()
	return f()
}

func (s *session) spawn(f func() error) {
	s.running.Go(func() {
		if err := guard(f); err != nil {
			s.end(err)
		}
	})
}

func (s *session) wake() { signal(s.woken) }

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// call has the loop run f, unless the session ends first.
func (s *session) call(f func()) {
	select {
	case s.calls <- f:
	case <-s.ctx.Done():
	}
}

// end stops deliveries and applying, and has the node close the session.
func (s *session) end(failure error) {
	s.endOnce.Do(func() {
		s.leaseEnd.Store(0)
		s.failure = failure
		close(s.over)
	})
}

func (s *session) ended() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}

// handOver returns when the node does not lead.
func (s *session) handOver() {
	ctx, cancel := context.WithTimeout(s.ctx, 2*electionTicks*tick)
	defer cancel()
	if s.Status().Role == codec.RoleLeader && s.Change(ctx, codec.ClusterChange{Action: codec.ClusterTransfer}) == nil {
		select {
		case <-s.over:
		case <-ctx.Done():
		}
	}
}

func (s *session) close() error {
	if s.end(nil); !s.engine.Following() {
		time.Sleep(lastWords)
	}
	s.cancel()
	s.running.Wait()
	err := errors.Join(s.failure, s.engine.Close())
	if s.finish != nil && err == nil {
		err = s.finish()
	}
	return err
}

const noneWanted = 1<<64 - 1

func (s *session) retireAll() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			s.log.storage.retire(min(s.wanted.Load(), s.unapplied.Load()))
		}
	}
}

// raftLogger passes on what Raft finds wrong. Its account of elections is for debugging.
type raftLogger struct{ log *slog.Logger }

func (raftLogger) Debug(...any)                  {}
func (raftLogger) Debugf(string, ...any)         {}
func (r raftLogger) Info(v ...any)               { r.log.Debug("raft", "says", fmt.Sprint(v...)) }
func (r raftLogger) Infof(f string, v ...any)    { r.Info(fmt.Sprintf(f, v...)) }
func (r raftLogger) Warning(v ...any)            { r.Info(v...) }
func (r raftLogger) Warningf(f string, v ...any) { r.Infof(f, v...) }
func (r raftLogger) Error(v ...any)              { r.log.Error("raft", "says", fmt.Sprint(v...)) }
func (r raftLogger) Errorf(f string, v ...any)   { r.Error(fmt.Sprintf(f, v...)) }
func (raftLogger) Fatal(v ...any)                { panic(fmt.Sprint(v...)) }
func (raftLogger) Fatalf(f string, v ...any)     { panic(fmt.Sprintf(f, v...)) }
func (raftLogger) Panic(v ...any)                { panic(fmt.Sprint(v...)) }
func (raftLogger) Panicf(f string, v ...any)     { panic(fmt.Sprintf(f, v...)) }
