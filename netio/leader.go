package netio

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

const (
	// electionWait is how long a client is kept waiting for an election, which
	// this node may win. Sent away at once, it would back off for longer.
	electionWait = 1500 * time.Millisecond
	electionPoll = 10 * time.Millisecond
)

// AwaitLeader reports whether the engine takes clients. With neither that nor an
// error, call it again after the connection's next wake.
func (c *Conn) AwaitLeader() (bool, error) {
	if !c.engine.Following() {
		return true, nil
	}
	if c.electionAt.IsZero() {
		c.electionAt = time.Now()
	}
	err, undecided := c.engine.DenyFollower(c.protocol, secureSchemes[c.protocol])
	if !undecided || time.Since(c.electionAt) > electionWait {
		return false, err
	}
	if !c.polling.Swap(true) {
		time.AfterFunc(electionPoll, func() {
			c.polling.Store(false)
			c.Wake()
		})
	}
	return false, nil
}

var errWithdrawn = codec.Errorf(codec.CodeNotLeader, "the node is no longer the leader")

// Withdraw drops every connection without a word, since nobody can tell what
// has become of what they sent. New ones are dropped too, until [Server.Resume].
func (s *Server) Withdraw() {
	s.mu.Lock()
	old := s.engine.Swap(nil)
	s.mu.Unlock()
	old.Interrupt()
	dropped := s.connections()
	for _, c := range dropped {
		c.evicted.Store(errWithdrawn)
		c.nudge()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range dropped {
		for _, open := s.conns[c]; open; _, open = s.conns[c] {
			s.forgotten.Wait()
		}
	}
}

// Resume serves an engine after [Server.Withdraw].
func (s *Server) Resume(e *engine.Engine) { s.engine.Store(e) }
