package cluster

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// maxNode is the highest number that a node may have.
const maxNode = 1<<16 - 1

// newID returns a Raft id, which ends in the node's number.
func newID(node uint64) uint64 { return (rand.Uint64()>>17|1)<<16 | node }

func nodeOf(id uint64) uint64 { return id & maxNode }

// state is what a checkpoint keeps of a node.
type state struct {
	ID uint64 `json:"id"`
	ballot
	shared
}

// ballot is the part of Raft's hard state that must never be forgotten.
type ballot struct {
	Term uint64 `json:"term"`
	Vote uint64 `json:"vote"`
}

func (b *ballot) raise(to ballot) {
	if to.Term > b.Term || to.Term == b.Term && to.Vote != 0 {
		*b = to
	}
}

// shared is the same on every node that has applied as much.
type shared struct {
	Cluster     uint64   `json:"cluster"` // 0 until the node has the cluster's state
	Applied     uint64   `json:"applied"`
	AppliedTerm uint64   `json:"applied_term"`
	Members     []member `json:"members"` // it is replaced, and never changed
}

type member struct {
	ID      uint64 `json:"id"`
	Address string `json:"address"`
	Learner bool   `json:"learner,omitempty"`
}

func encode(v any) []byte {
	b, _ := json.Marshal(v) // these are plain structs
	return b
}

func (s *shared) confState() *pb.ConfState {
	conf := new(pb.ConfState)
	for _, m := range s.Members {
		if m.Learner {
			conf.Learners = append(conf.Learners, m.ID)
		} else {
			conf.Voters = append(conf.Voters, m.ID)
		}
	}
	return conf
}

func (s *shared) snapshot() *pb.Snapshot {
	return &pb.Snapshot{Data: encode(s), Metadata: &pb.SnapshotMetadata{ConfState: s.confState(), Index: new(s.Applied), Term: new(s.AppliedTerm)}}
}

// changed returns the members after a change, whose context is the address.
func changed(members []member, change *pb.ConfChange) []member {
	id := change.GetNodeId()
	next := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.ID == id })
	if kind := change.GetType(); kind != pb.ConfChangeRemoveNode {
		next = append(next, member{id, string(change.GetContext()), kind == pb.ConfChangeAddLearnerNode})
	}
	sortMembers(next)
	return next
}

func sortMembers(members []member) {
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(nodeOf(a.ID), nodeOf(b.ID)) })
}
