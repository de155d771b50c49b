package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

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
