package cluster

import (
	"context"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/spillway-mq/spillway/codec"
)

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
			return codec.Errorf(codec.CodeTimeout, "could not %s node %d in time; is it running, with these peers and this secret? The leader's log may say more", change.Action, change.Node)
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

// chooseTransferee takes, for node 0, the voter that has most of the log, of those
// whose disks work. Where all fail, elections would only keep consumers from making room.
func (s *session) chooseTransferee(node uint64) error {
	progress := s.progress()
	for _, m := range s.shared.Members {
		fits := (node == 0 && !s.failing[m.ID] || node == nodeOf(m.ID)) && !m.Learner && m.ID != s.hello.ID && s.reaches(m.ID) && progress[m.ID].State == tracker.StateReplicate
		if fits && progress[m.ID].Match >= progress[s.transferee].Match {
			s.transferee = m.ID
		}
	}
	switch {
	case s.transferee != 0 || node == s.cfg.Node:
		return nil
	case node == 0:
		return codec.Errorf(codec.CodeNotFound, "no other node is up to date and has a disk that works")
	}
	return codec.Errorf(codec.CodeNotFound, "node %d is not a follower that is up to date", node)
}
