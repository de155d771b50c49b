package cluster

import (
	"time"

	"go.etcd.io/raft/v3"

	"github.com/spillway-mq/spillway/codec"
)

// doubtAfter is how long a leader may be silent before clients are no longer sent to it.
const doubtAfter = 4 * tick

// caughtUpWithin is how far a follower may trail and count as caught up. Under load it always trails.
const caughtUpWithin = 2 * time.Second

// pursuit measures a follower's lag in time.
type pursuit struct {
	goal              uint64    // what the leader had committed at goalAt, which is zero once that is applied
	goalAt, reachedAt time.Time // reachedAt is the goalAt of the last goal that was
}

func (p *pursuit) hear(committed uint64, now time.Time) {
	if p.goalAt.IsZero() {
		p.goal, p.goalAt = committed, now
	}
}

func (p *pursuit) caughtUp(applied uint64) bool {
	if !p.goalAt.IsZero() && applied >= p.goal {
		p.reachedAt, p.goalAt = p.goalAt, time.Time{}
	}
	return time.Since(p.reachedAt) < caughtUpWithin
}

func (s *session) publishStatus() {
	basic := s.raft.BasicStatus()
	status := &codec.ClusterStatus{
		Node: s.cfg.Node, Role: codec.RoleCandidate, Term: basic.GetTerm(), Async: s.cfg.Async,
		Committed: basic.GetCommit(), Applied: basic.Applied, AtRisk: s.atRisk,
	}
	leads := basic.RaftState == raft.StateLeader && !s.engine.Following() && !s.ended()
	if leads || basic.RaftState == raft.StateFollower && s.reaches(basic.Lead) && time.Since(s.heardAt) < doubtAfter {
		status.Leader = nodeOf(basic.Lead)
	}
	status.CaughtUp = leads || s.pursuit.caughtUp(basic.Applied) && status.Leader != 0
	last, _ := s.log.storage.LastIndex()
	progress := s.progress()
	for _, m := range s.shared.Members {
		node := nodeOf(m.ID)
		entry := codec.ClusterMember{Node: node, Address: s.addressOf(m), Role: codec.RoleFollower, Connected: s.reaches(m.ID)}
		if m.Learner {
			entry.Role = codec.RoleLearner
		} else if node == status.Leader {
			entry.Role = codec.RoleLeader
		}
		if h := s.links[node].peer(); h != nil {
			entry.URLs = h.URLs
		}
		if p := progress[m.ID]; m.ID == s.hello.ID {
			if entry.URLs = s.cfg.URLs; status.Leader != 0 {
				status.Role = entry.Role
			}
		} else if leads {
			entry.Lag = last - min(p.Match, last)
			entry.LagBytes, _ = s.log.storage.bytesFrom(p.Match + 1)
		}
		status.Members = append(status.Members, entry)
	}
	if s.member(s.hello.ID) == nil {
		status.Role = codec.RoleJoining
	}
	s.status.Store(status)
}
