package netio

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// connMemory is what a connection takes from the budget, with room for a
// partial request.
const connMemory = 6 << 10

type phase int

const (
	serving   phase = iota
	settling        // input is ignored; what was accepted is reaching the disk
	lingering       // the session is closed; its farewell is reaching the peer
	finished        // the transport must close
)

// Conn is the transport-neutral core of a connection. Only [Conn.Wake] may be
// called from outside the session's methods.
type Conn struct {
	engine   *engine.Engine // nil if it came while the server had none
	server   *Server
	remote   string
	protocol string
	session  Session
	pausable Pausable                                      // the session, if it is one
	socket   interface{ received() (received, lost bool) } // nil for a pipe
	memory   int64                                         // what its transport needs beside connMemory
	waits    Waits
	wake     func() // makes the transport call advance, when it next can send
	nudge    func() // the same, even if nobody reads; not for a session's methods
	out      output
	paused   bool // whether Full has told the session to stop
	copied   int  // what its transport holds of out in a buffer of its own
	lent     int  // its part of the server's unread

	phase      phase
	inputEnded bool
	reason     *codec.Error
	reserved   bool
	timer      *time.Timer
	timerDue   atomic.Bool
	deadline   time.Time   // of the current step of the ending
	settled    atomic.Bool // the wait for the disk is over
	synced     atomic.Bool // and it ended well

	heartbeat
	login

	// Shared with the server's sweep.
	held          atomic.Int64 // unsent bytes that are in the engine's batches
	stalledSweeps atomic.Int32
	evicted       atomic.Pointer[codec.Error] // it ends without a farewell
}

func (c *Conn) open(protocol Protocol, refusal error) {
	c.waits.conn = c
	c.heartbeat = heartbeat{interval: c.server.heartbeat, silentLimit: codec.MissedHeartbeats, stalledLimit: codec.MissedHeartbeats}
	c.timer = time.AfterFunc(c.interval, c.onTimer)
	if c.startLoginTimer(); c.engine == nil {
		c.phase = finished
		c.Wake()
		return
	}
	c.guard(func() error {
		c.session = protocol(c)
		c.pausable, _ = c.session.(Pausable)
		if refusal == nil {
			refusal = c.reserve()
			c.reserved = refusal == nil
		}
		return refusal
	})
}

// reserve takes the connection's memory, and its place among those allowed.
func (c *Conn) reserve() (err error) {
	s := c.server
	if n := s.admitted.Add(c.places()); !c.trusted && s.maxConnections > 0 && n > int64(s.maxConnections) {
		err = codec.Errorf(codec.CodeLimit, "the broker is at its limit of %d connections", s.maxConnections)
	} else {
		err = c.engine.Reserve(connMemory + c.memory)
	}
	if err != nil {
		s.admitted.Add(-c.places())
	}
	return err
}

func (c *Conn) places() int64 {
	if c.trusted {
		return 0
	}
	return 1
}

func (c *Conn) onTimer() {
	c.timerDue.Store(true)
	c.nudge()
}

// Engine returns the engine that the connection serves.
func (c *Conn) Engine() *engine.Engine { return c.engine }

// Wake asks for a call to [Session.Flush]. Any goroutine may call it, even
// after the connection has closed.
func (c *Conn) Wake() { c.wake() }

// Warn logs something that the peer has caused, at a bounded rate.
func (c *Conn) Warn(msg string, args ...any) {
	c.server.warn(msg, append([]any{"remote", c.remote}, args...)...)
}

// Write queues a copy of p.
func (c *Conn) Write(p []byte) { c.out.write(p) }

// WriteHeld queues p, and releases hold once it is done with p.
func (c *Conn) WriteHeld(p []byte, hold engine.Hold) { c.out.writeHeld(p, hold) }

// Received reports whether all the output has reached the peer's host. lost says
// that the peer has gone, and may not have read it.
func (c *Conn) Received() (received, lost bool) {
	if c.socket != nil {
		if received, lost = c.socket.received(); !received {
			return false, lost
		}
	}
	return c.out.size == 0, false
}

// wantsInput is true of a connection that is ending, whose input is dropped.
func (c *Conn) wantsInput() bool {
	return !c.inputEnded && (c.phase != serving || c.pausable == nil || !c.pausable.Paused())
}

func (c *Conn) endInput() {
	if c.inputEnded = true; c.phase == serving {
		c.pausable.EndOfInput()
	}
}

func (c *Conn) receive(data []byte) {
	if c.silentBeats = 0; !c.loggedIn {
		if c.beforeLogin == 0 && startsTLS(data) {
			c.end(errHasNoTLS)
		}
		c.beforeLogin += len(data)
	}
	if c.phase == serving {
		c.guard(func() error { return c.session.Receive(data) })
	}
}

// sent drops n bytes that the transport has taken.
func (c *Conn) sent(n int) {
	c.out.discard(n)
	if n > 0 {
		c.stalledBeats = 0
		c.stalledSweeps.Store(0)
	}
	c.account()
	if c.paused && !c.full() {
		c.paused = false
		c.Wake()
	}
}

// stalledFor grows with each check that finds no output taken since the last.
func (c *Conn) stalledFor() int { return c.stalledBeats + int(c.stalledSweeps.Load()) }

// advance does all that is due.
func (c *Conn) advance() {
	timerDue := c.timerDue.Load() && c.timerDue.Swap(false)
	switch {
	case c.evicted.Load() != nil:
		c.end(c.evicted.Load())
		c.phase = finished // a farewell would wait behind the output that has to go
	case c.phase == serving:
		c.guard(func() error { return c.serve(timerDue) })
	case !timerDue || time.Now().Before(c.deadline): // left over from an earlier phase
	case c.phase == lingering:
		c.phase = finished
	default:
		c.settled.Store(true) // the disk is stuck, so the rest stays unconfirmed
	}
	if c.phase == settling && c.settled.Load() {
		c.enter(lingering)
		if c.session != nil { // its protocol may have panicked
			c.guard(func() error { c.session.Farewell(c.reason); return nil })
		}
		if c.reason == errHasNoTLS && c.out.size == 0 {
			c.Write([]byte(c.reason.Reason)) // any text tells a TLS client more than a hang-up does
		}
		c.closeSession()
	}
}

func (c *Conn) serve(heartbeat bool) error {
	if c.server.closing.Load() {
		return errShutdown
	}
	if heartbeat {
		if err := c.beat(); err != nil {
			return err
		}
	}
	if err := c.session.Flush(); err != nil {
		return err
	}
	return cmp.Or(c.checkLogin(), c.CheckUnread())
}

var errShutdown = codec.Errorf(codec.CodeShutdown, "the broker is shutting down")
