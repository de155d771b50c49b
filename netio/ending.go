package netio

import (
	"runtime/debug"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// guard runs a session's code, and ends the connection if it fails or panics.
func (c *Conn) guard(f func() error) {
	defer func() {
		if p := recover(); p != nil {
			if c.server.panics.Allow() {
				c.server.log.Error("a connection panicked", "remote", c.remote, "panic", p, "stack", string(debug.Stack()))
			}
			c.end(codec.Errorf(codec.CodeInternal, "internal error in the broker; see its log"))
		}
	}()
	if err := f(); err != nil {
		c.end(err)
	}
}

// end stops input. Once what was accepted is on disk, advance confirms it and
// tells the peer why.
func (c *Conn) end(err error) {
	if c.phase != serving {
		return
	}
	c.reason = codec.AsError(err)
	if c.reason != errShutdown && c.reason != ErrDone && c.reason.Code != codec.CodeNotLeader {
		c.Warn("dropped a connection", "reason", c.reason.Reason)
	}
	c.enter(settling)
	c.engine.Sync(func(err error) {
		c.synced.Store(err == nil)
		c.settled.Store(true)
		c.Wake()
	})
}

// enter starts a step of the ending.
func (c *Conn) enter(p phase) {
	c.phase, c.deadline = p, time.Now().Add(c.server.endTimeout)
	c.timer.Reset(c.server.endTimeout)
}

func (c *Conn) closeSession() {
	if session := c.session; session != nil {
		c.session = nil
		c.guard(func() error { session.Close(); return nil })
	}
}

// close is the transport's last call.
func (c *Conn) close() {
	c.phase = finished
	c.timer.Stop()
	c.endLogin()
	c.closeSession()
	c.out.discard(c.out.size)
	c.account()
	if c.reserved {
		c.engine.Unreserve(connMemory + c.memory)
		c.server.admitted.Add(-c.places())
	}
	c.server.forget(c)
}
