package cluster

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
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
	failingTicks  int             // for how long this node's disk has failed
	failing       map[uint64]bool // whose disks fail, by Raft id, as of their last answers
}

// steer follows each tick of a leader.
func (s *session) steer() {
	if s.ticks++; s.transferee != 0 {
		s.transfer()
		return
	}
	if s.failingTicks++; s.log.replica.Failure() == nil {
		s.failingTicks = 0
	}
	if s.diskIsStuck() && s.chooseTransferee(0) == nil {
		s.logger.Warn("this node cannot write to its disk, and hands the leadership over")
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
	return s.failingTicks > int(stuckAfter/tick) ||
		len(s.writes) > 0 && s.writes[0].lastIndex <= s.commit && time.Since(s.writes[0].since) > stuckAfter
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
		node := nodeOf(change.GetNodeId())
		if len(s.idsOf(node)) > 0 {
			what[pb.ConfChangeRemoveNode] = "a node's old directory has been forgotten"
		}
		s.logger.Info(what[change.GetType()], "node", node)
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
