// Package cluster replicates an engine's journal with etcd's Raft.
//
// The journal is the Raft log. The records that gather while the leader is busy
// make one entry, and an entry is one record of the journal on every node. A
// follower applies them with the code that recovery uses. The journal only grows,
// so an entry that Raft overwrites is merely followed by its replacement.
//
// A [Node] opens its directory many times, and each time is a session. One ends
// when the node stops being the leader, since its engine then holds state that
// was never committed, and when a snapshot replaces the directory.
//
// Raft knows a node by an id that is drawn when its directory is made. So a node
// whose directory was wiped is a stranger that has promised nothing, and the
// leader puts it in the old one's place.
package cluster
