package codec

// The roles of a cluster's node.
const (
	RoleLeader    = "leader"
	RoleFollower  = "follower"
	RoleLearner   = "learner"   // it is catching up, and has no vote yet
	RoleCandidate = "candidate" // it knows of no leader
	RoleJoining   = "joining"   // it has yet to get the cluster's state
)

// ClusterStatus is one node's view of its cluster.
type ClusterStatus struct {
	Node uint64 `msgpack:"node" json:"node"`
	Role string `msgpack:"role" json:"role"`
	// Leader is 0 while this node knows of none, or has not heard from it lately.
	Leader uint64 `msgpack:"leader" json:"leader"`
	Term   uint64 `msgpack:"term" json:"term"`
	Async  bool   `msgpack:"async" json:"async"`
	// Committed and Applied are indexes of the log.
	Committed uint64 `msgpack:"committed" json:"committed"`
	Applied   uint64 `msgpack:"applied" json:"applied"`
	// CaughtUp says that it leads, or has applied all that the leader had committed a moment ago.
	CaughtUp bool `msgpack:"caught_up" json:"caught_up"`
	// AtRisk is how many bytes the leader has confirmed that no majority has yet.
	// A failover can lose them. It is always 0 unless Async is set.
	AtRisk  int64           `msgpack:"at_risk_bytes" json:"at_risk_bytes"`
	Members []ClusterMember `msgpack:"members" json:"members"`
}

// ClusterMember describes a node.
type ClusterMember struct {
	Node    uint64   `msgpack:"node" json:"node"`
	Address string   `msgpack:"address" json:"address"` // for its peers
	URLs    []string `msgpack:"urls" json:"urls"`       // for its clients, if it has been reached
	Role    string   `msgpack:"role" json:"role"`
	// Connected says whether the node that reports has a connection to this one.
	Connected bool `msgpack:"connected" json:"connected"`
	// Lag is how many of the leader's entries it lacks, and LagBytes about their
	// size. Only the leader knows them.
	Lag      uint64 `msgpack:"lag" json:"lag"`
	LagBytes int64  `msgpack:"lag_bytes" json:"lag_bytes"`
}

// ClusterAction is what an operator asks of a cluster.
type ClusterAction string

// The actions.
const (
	ClusterAdd      ClusterAction = "add"      // Node, which is running at Address
	ClusterRemove   ClusterAction = "remove"   // Node
	ClusterTransfer ClusterAction = "transfer" // leadership, to Node or with 0 to any
)

// ClusterChange is an action and what it is about.
type ClusterChange struct {
	Action  ClusterAction `msgpack:"action"`
	Node    uint64        `msgpack:"node,omitempty"`
	Address string        `msgpack:"address,omitempty"`
}
