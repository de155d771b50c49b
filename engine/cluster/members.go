package cluster

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/spillway-mq/spillway/codec"
)

// steering is the leader's work on its members.
type steering struct {
	changing      *pb.ConfChange // proposed, and not yet committed
	changedAt     uint64         // the index of the last, or of the term's first entry
	joining       map[uint64]string
	transferee    uint64
	transferTicks int // since a transfer began, from 1
	ticks         int
	target        uint64 // a learner that has reached this index has caught up
	waitingSaid   bool
}

// found starts a cluster, once every peer has said that it has none. Any that is
// silent might have one, or the messages of a single node.
func (s *session) found() {
	founder, members := &s.hello, []member(nil)
	for _, node := range slices.Sorted(maps.Keys(s.cfg.Peers)) {
		h := &s.hello
		if node != s.cfg.Node {
			h = s.links[node].peer()
		}
		switch {
		case h == nil:
			s.sayWaiting("a new cluster needs all its peers, and one has yet to answer", node)
			return
		case h.Cluster != 0 && s.hello.HasData:
			s.sayWaiting("this node cannot join, since it has messages of its own; give it an empty directory", node)
			return
		case h.Cluster != 0:
			s.sayWaiting(`this node waits for the leader; a new one needs "spillway cluster add"`, node)
			return
		case h.HasData && founder.HasData && h != founder:
			s.sayWaiting("a cluster can grow from only one directory, and another peer has messages too", node)
			return
		case h.HasData || !founder.HasData && node < nodeOf(founder.ID):
			founder = h
		}
		members = append(members, member{ID: h.ID, Address: s.cfg.Peers[node]})
	}
	if founder != &s.hello || s.ended() {
		return
	}
	// The log starts after an entry that no other node has, so each gets a snapshot.
	s.log.applying.Lock()
	s.log.state.shared = shared{Cluster: rand.Uint64() | 1, Applied: 1, AppliedTerm: 1, Members: members}
	s.log.applying.Unlock()
	s.logger.Info("founded a cluster", "nodes", len(members))
	s.end(s.log.replica.Checkpoint())
}

func (s *session) sayWaiting(why string, peer uint64) {
	if !s.waitingSaid && time.Since(s.started) > 5*time.Second {
		s.waitingSaid = true
		s.logger.Warn(why, "peer", peer)
	}
}

// steer follows each tick of a leader.
func (s *session) steer() {
	if s.ticks++; s.transferee != 0 {
		s.transfer()
		return
	}
	if s.diskIsStuck() && s.chooseTransferee(0) == nil {
		s.logger.Warn("this node cannot write its journal, and hands the leadership over")
		return
	}
	progress := s.progress()
	s.keepLogFor(progress)
	if s.changing == nil && !s.engine.Following() && s.ticks%4 == 0 {
		s.reconcile(progress)
		s.target = s.commit
	}
}

// stuckAfter is how long a leader's own disk may hold up what the others have.
const stuckAfter = 3 * time.Second

// diskIsStuck is false where all the disks are slow, since no other leader would do better.
func (s *session) diskIsStuck() bool {
	return len(s.writes) > 0 && s.writes[0].lastIndex <= s.commit && time.Since(s.writes[0].since) > stuckAfter
}

func (s *session) progress() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	s.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { all[id] = p })
	return all
}

// How much of the journal is kept for a follower that is catching up, and for
// one that is away. Beyond that it gets a snapshot.
const (
	maxKept     = 8 << 30
	maxKeptAway = 256 << 20
	awayAfter   = 30 * time.Second
)

func (s *session) keepLogFor(progress map[uint64]tracker.Progress) {
	wanted, spare := uint64(noneWanted), s.log.replica.SpareDisk()
	for id, p := range progress {
		next, most := p.Next, int64(maxKept)
		switch p.State {
		case tracker.StateReplicate:
			next = p.Match + 1
		case tracker.StateSnapshot:
			next = p.PendingSnapshot + 1
		}
		if l := s.links[nodeOf(id)]; l == nil || time.Since(l.lastUp()) > awayAfter {
			most = maxKeptAway
		}
		// What is kept is no longer spare, so this leaves messages half of the room.
		if bytes, ok := s.log.storage.bytesFrom(next); ok && bytes <= min(most, spare) {
			wanted = min(wanted, next)
		}
	}
	s.wanted.Store(wanted)
}

// reconcile takes one step toward having, as voters, whoever is at the members' addresses.
func (s *session) reconcile(progress map[uint64]tracker.Progress) {
	for node, address := range s.joining {
		if h := s.links[node].peer(); h != nil && h.mayJoin() && s.member(h.ID) == nil {
			s.proposeChange(pb.ConfChangeAddLearnerNode, h.ID, address)
			return
		}
	}
	for _, m := range s.shared.Members {
		switch h, p := s.links[nodeOf(m.ID)].peer(), progress[m.ID]; {
		case h == nil || !h.mayJoin():
			continue
		case h.ID != m.ID && s.member(h.ID) == nil:
			s.logger.Warn("a node has a new directory, and takes the place of its old self", "node", nodeOf(m.ID))
			s.proposeChange(pb.ConfChangeAddLearnerNode, h.ID, s.addressOf(m))
		case h.ID != m.ID:
			s.proposeChange(pb.ConfChangeRemoveNode, m.ID, "")
		case m.Learner && p.State == tracker.StateReplicate && p.Match >= s.target && len(s.idsOf(nodeOf(m.ID))) == 1:
			s.proposeChange(pb.ConfChangeAddNode, m.ID, m.Address)
		default:
			continue
		}
		return
	}
}

func (s *session) member(id uint64) *member {
	if i := slices.IndexFunc(s.shared.Members, func(m member) bool { return m.ID == id }); i >= 0 {
		return &s.shared.Members[i]
	}
	return nil
}

func (s *session) idsOf(node uint64) (ids []uint64) {
	for _, m := range s.shared.Members {
		if nodeOf(m.ID) == node {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func (s *session) proposeChange(kind pb.ConfChangeType, id uint64, address string) {
	// Raft would silently drop a change while it has yet to hear that the last was applied.
	if s.changing != nil || s.raft.BasicStatus().Applied < s.changedAt {
		return
	}
	change := &pb.ConfChange{Type: kind.Enum(), NodeId: new(id), Context: []byte(address)}
	if s.raft.ProposeConfChange(change) == nil {
		s.changing = change
	}
}

// noteChange follows a committed change, at an index.
func (s *session) noteChange(change *pb.ConfChange, index uint64) {
	s.changing, s.changedAt = nil, index
	if s.relink(); index > s.log.whole {
		what := map[pb.ConfChangeType]string{
			pb.ConfChangeAddLearnerNode: "a node is catching up", pb.ConfChangeAddNode: "a node has caught up, and has a vote", pb.ConfChangeRemoveNode: "a node has been removed",
		}
		s.logger.Info(what[change.GetType()], "node", nodeOf(change.GetNodeId()))
	}
}

// transfer cannot be undone: the order to take over may be on its way, whatever the lease.
func (s *session) transfer() {
	if s.transferTicks++; s.transferTicks == 1 {
		s.leaseEnd.Store(0)
		s.raft.TransferLeader(s.transferee)
	} else if s.transferTicks > electionTicks {
		s.end(nil)
	}
}

// Change is part of [engine.Cluster].
func (s *session) Change(ctx context.Context, change codec.ClusterChange) error {
	defer s.call(func() {
		delete(s.joining, change.Node)
		s.relink()
	})
	type outcome struct {
		done bool
		err  error
	}
	for outcomes := make(chan outcome, 1); ; {
		s.call(func() {
			done, err := s.tryChange(change)
			outcomes <- outcome{done, err}
		})
		select {
		case o := <-outcomes:
			if o.done || o.err != nil {
				return o.err
			}
		case <-s.over:
		}
		select {
		case <-time.After(tick):
		case <-s.over:
			return codec.Errorf(codec.CodeNotLeader, "the node has stopped being the leader")
		case <-ctx.Done():
			return codec.Errorf(codec.CodeTimeout, "could not %s node %d in time; is it running, with these peers and this secret?", change.Action, change.Node)
		}
	}
}

func (s *session) tryChange(change codec.ClusterChange) (done bool, err error) {
	ids := s.idsOf(change.Node)
	switch {
	case s.leaderTerm == 0 || s.transferee != 0:
		return false, codec.Errorf(codec.CodeNotLeader, "node %d is not the leader", s.cfg.Node)
	case change.Action == codec.ClusterAdd:
		return s.tryAdd(change, ids)
	case change.Action == codec.ClusterTransfer:
		return true, s.chooseTransferee(change.Node)
	case change.Action != codec.ClusterRemove:
		return false, codec.Errorf(codec.CodeProtocol, "unknown action %.40q", change.Action)
	case len(ids) == 0:
		return true, nil
	case change.Node == s.cfg.Node:
		return false, codec.Errorf(codec.CodeInUse, "node %d is the leader; transfer the leadership first", change.Node)
	}
	voters, reached := 0, 0
	for _, m := range s.shared.Members {
		if !m.Learner && m.ID != ids[0] {
			if voters++; s.reaches(m.ID) {
				reached++
			}
		}
	}
	if 2*reached <= voters {
		return false, codec.Errorf(codec.CodeInUse, "without node %d, only %d of %d nodes would be up", change.Node, reached, voters)
	}
	s.proposeChange(pb.ConfChangeRemoveNode, ids[0], "")
	return false, nil
}

func (s *session) reaches(id uint64) bool {
	h := s.links[nodeOf(id)].peer()
	return id == s.hello.ID || h != nil && h.ID == id
}

func (s *session) tryAdd(change codec.ClusterChange, ids []uint64) (done bool, err error) {
	if err := checkMember(change.Node, change.Address); err != nil {
		return false, codec.Errorf(codec.CodeProtocol, "%v", err)
	}
	if len(ids) > 0 {
		if address := s.addressOf(*s.member(ids[0])); address != change.Address {
			return false, codec.Errorf(codec.CodeInUse, "node %d is a member already, at %s; remove it first", change.Node, address)
		}
		return true, nil
	}
	if address := s.cfg.Peers[change.Node]; address != "" && address != change.Address {
		return false, codec.Errorf(codec.CodeInUse, "the leader was started with node %d at %s; give the new node another number", change.Node, address)
	}
	if h := s.links[change.Node].peer(); h != nil && !h.mayJoin() {
		return false, codec.Errorf(codec.CodeInUse, "node %d has messages of its own; give it an empty directory", change.Node)
	}
	if s.joining == nil {
		s.joining = map[uint64]string{}
	}
	s.joining[change.Node] = change.Address
	s.relink()
	return false, nil
}

// chooseTransferee takes, for node 0, the voter that has most of the log.
func (s *session) chooseTransferee(node uint64) error {
	progress := s.progress()
	for _, m := range s.shared.Members {
		fits := (node == 0 || node == nodeOf(m.ID)) && !m.Learner && m.ID != s.hello.ID && s.reaches(m.ID) && progress[m.ID].State == tracker.StateReplicate
		if fits && progress[m.ID].Match >= progress[s.transferee].Match {
			s.transferee = m.ID
		}
	}
	switch {
	case s.transferee != 0 || node == s.cfg.Node:
		return nil
	case node == 0:
		return codec.Errorf(codec.CodeNotFound, "no other node is up to date")
	}
	return codec.Errorf(codec.CodeNotFound, "node %d is not a follower that is up to date", node)
}
