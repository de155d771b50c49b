package cluster

import (
	"cmp"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// An asynchronous leader confirms ahead of its majority only within these.
const (
	maxRiskBytes = 16 << 20
	maxRiskAge   = time.Second
)

// loop is what belongs to the goroutine that drives Raft.
type loop struct {
	raft   *raft.RawNode
	shared shared // as of the last entry that has gone to the applier
	ballot ballot // the last that has gone to the journal
	commit uint64

	appended uint64  // records
	writes   []write // oldest first

	leaderTerm  uint64      // if this session has been elected
	unnumbered  []*proposal // proposed, and not yet on their way to the journal
	uncommitted []*proposal
	confirmed   int   // how many of those were confirmed early
	atRisk      int64 // and their size

	links      map[uint64]*link  // by node
	callers    map[uint64]*hello // by Raft id
	heardAt    time.Time         // from the leader
	pursuit    pursuit
	staged     *staged
	afterReady func() // runs once, when Raft has nothing more to say
	steering
}

// write is what waits until the journal has so many records on disk.
type write struct {
	records   uint64
	lastIndex uint64
	responses []*pb.Message
	since     time.Time
}

var errReplaced = errors.New("a snapshot replaces the directory")

func (s *session) run() error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	s.failing = map[uint64]bool{}
	s.relink()
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case <-ticker.C:
			s.tick()
		case f := <-s.calls:
			f()
		case m := <-s.inbox:
			s.step(m)
		case <-s.woken:
		}
		for range len(s.inbox) {
			s.step(<-s.inbox)
		}
		if err := s.advance(); errors.Is(err, errReplaced) {
			s.end(nil)
			return nil
		} else if err != nil {
			return err
		}
		if f := s.afterReady; f != nil {
			s.afterReady = nil
			f()
		}
	}
}

func (s *session) tick() {
	s.raft.Tick()
	// Raft reads what it has not heard to be applied before it campaigns, checkpoint or not.
	s.unapplied.Store(s.raft.BasicStatus().Applied + 1)
	if s.leaderTerm != 0 && !s.ended() {
		// The answer to this proves that a majority has heard from the leader since now.
		s.raft.ReadIndex(be.AppendUint64(nil, uint64(time.Since(s.started))))
		s.steer()
	} else if s.shared.Cluster == 0 {
		s.found()
	}
	s.publishStatus()
}

func (s *session) step(m *pb.Message) {
	switch kind := m.GetType(); {
	case m.GetTo() != s.hello.ID:
		return // it is for this node's last directory
	case kind == pb.MsgVote || kind == pb.MsgPreVote:
		// The last session may have granted a lease. Only a transfer, which has a context, ends that early.
		if time.Since(s.started) < lease && len(m.GetContext()) == 0 {
			return
		}
	case kind == pb.MsgHeartbeatResp:
		s.failing[m.GetFrom()] = m.GetReject()
	case (kind == pb.MsgApp || kind == pb.MsgHeartbeat) && m.GetTerm() >= s.ballot.Term:
		if s.heardAt = time.Now(); kind == pb.MsgHeartbeat {
			s.pursuit.hear(m.GetIndex(), s.heardAt)
		}
	}
	_ = s.raft.Step(m) // it refuses only answers from nodes that are no members
}

// advance does all that is due.
func (s *session) advance() error {
	for {
		s.finishWrites()
		if err := s.propose(); err != nil {
			return err
		}
		if !s.raft.HasReady() {
			return nil
		}
		ready := s.raft.Ready()
		if ready.SoftState != nil || ready.HardState != nil && ready.GetTerm() != s.ballot.Term {
			s.changeRole()
		}
		for _, read := range ready.ReadStates {
			if !s.ended() && s.transferTicks == 0 {
				s.leaseEnd.Store(int64(be.Uint64(read.RequestCtx)) + int64(lease))
			}
		}
		for _, m := range ready.Messages {
			if err := s.route(m); err != nil {
				return err
			}
		}
	}
}

func (s *session) changeRole() {
	switch status := s.raft.BasicStatus(); {
	case s.leaderTerm == 0 && status.RaftState == raft.StateLeader:
		s.leaderTerm = status.GetTerm()
	case s.leaderTerm != 0 && !s.ended() && (status.RaftState != raft.StateLeader || status.GetTerm() != s.leaderTerm):
		if s.transferTicks == 0 {
			s.logger.Warn("this node is no longer the leader", "term", s.leaderTerm)
		}
		s.end(nil)
	}
	s.publishStatus()
}

func (s *session) propose() error {
	if s.leaderTerm == 0 || s.transferTicks > 0 || s.ended() {
		return nil
	}
	// A message may have deposed it since the last Ready, or even had it elected again.
	if status := s.raft.BasicStatus(); status.RaftState != raft.StateLeader || status.GetTerm() != s.leaderTerm {
		return nil
	}
	for _, p := range s.log.take() {
		if err := s.raft.Propose(p.data); err != nil {
			return err
		}
		s.unnumbered = append(s.unnumbered, p)
	}
	return nil
}

func (s *session) route(m *pb.Message) error {
	switch m.GetTo() {
	case raft.LocalAppendThread:
		return s.persist(m)
	case raft.LocalApplyThread:
		return s.commitEntries(m)
	case s.hello.ID:
		_ = s.raft.Step(m)
	default:
		if m.GetType() == pb.MsgHeartbeat { // its Commit stops at what the follower has, and Raft leaves Index unused
			m.Index = new(s.commit)
		} else if m.GetType() == pb.MsgHeartbeatResp { // whose Reject is unused too
			m.Reject = new(s.log.replica.Failure() != nil)
		}
		s.send(m)
	}
	return nil
}

// persist does not wait for the disk: finishWrites sends the responses.
func (s *session) persist(m *pb.Message) error {
	if m.GetSnapshot() != nil {
		return s.install()
	}
	journal := s.log.storage.journal
	var head [entryHeaderSize]byte
	if next := (ballot{m.GetTerm(), m.GetVote()}); m.Term != nil && next != s.ballot {
		if err := journal.Append(appendBallot(head[:0], next), nil, written{ballot: next}); err != nil {
			return err
		}
		s.ballot = next
		s.appended++
	}
	s.commit = max(s.commit, m.GetCommit())
	w := write{responses: m.GetResponses(), since: time.Now()}
	for _, e := range m.GetEntries() {
		w.lastIndex = e.GetIndex()
		if err := journal.Append(appendEntryHeader(head[:0], e, min(s.commit, w.lastIndex)), e.GetData(), written{entry: e}); err != nil {
			return err
		}
		if s.appended++; s.isOwn(e) && len(e.GetData()) > 0 {
			p := s.unnumbered[0]
			p.index, s.unnumbered[0], s.unnumbered, s.uncommitted = w.lastIndex, nil, s.unnumbered[1:], append(s.uncommitted, p)
		}
	}
	w.records = s.appended
	s.writes = append(s.writes, w)
	return nil
}

func (s *session) isOwn(e *pb.Entry) bool {
	return e.GetTerm() == s.leaderTerm && e.GetType() == pb.EntryNormal
}

func (s *session) finishWrites() {
	for synced := s.log.synced.Load(); len(s.writes) > 0 && s.writes[0].records <= synced; {
		w := s.writes[0]
		s.writes[0], s.writes = write{}, s.writes[1:]
		if s.cfg.Async {
			s.confirmEarly(w.lastIndex)
		}
		for _, m := range w.responses {
			_ = s.route(m) // a response is for this node or another, which cannot fail
		}
	}
}

// confirmEarly confirms what is on this node's disk, up to an index.
func (s *session) confirmEarly(index uint64) {
	for ; s.confirmed < len(s.uncommitted); s.confirmed++ {
		p := s.uncommitted[s.confirmed]
		if p.index > index || s.atRisk+int64(len(p.data)) > maxRiskBytes || time.Since(s.uncommitted[0].since) > maxRiskAge || !s.Leased() {
			return
		}
		s.atRisk += int64(len(p.data))
		s.log.replica.ConfirmEarly(p.records)
	}
}

// commitEntries changes the members at once, and leaves the rest to the applier.
func (s *session) commitEntries(m *pb.Message) error {
	job := applyJob{responses: m.GetResponses(), leaderTerm: s.leaderTerm}
	for _, e := range m.GetEntries() {
		if e.GetType() == pb.EntryConfChange {
			change := new(pb.ConfChange)
			if err := proto.Unmarshal(e.GetData(), change); err != nil {
				return err
			}
			s.raft.ApplyConfChange(change)
			s.shared.Members = changed(s.shared.Members, change)
			s.noteChange(change, e.GetIndex())
		}
		if e.GetTerm() > s.shared.AppliedTerm {
			s.changedAt = e.GetIndex()
		}
		s.shared.Applied, s.shared.AppliedTerm = e.GetIndex(), e.GetTerm()
		job.entries = append(job.entries, committed{e, s.shared.Members})
	}
	for len(s.uncommitted) > 0 && s.uncommitted[0].index <= s.shared.Applied {
		if s.confirmed > 0 {
			s.confirmed, s.atRisk = s.confirmed-1, s.atRisk-int64(len(s.uncommitted[0].data))
		}
		s.uncommitted[0], s.uncommitted = nil, s.uncommitted[1:]
	}
	s.applier.add(job)
	return nil
}

func (s *session) addressOf(m member) string { return cmp.Or(s.cfg.Peers[nodeOf(m.ID)], m.Address) }
