package netio

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// maxRetryAfter bounds the pause between writes to a full socket that has no
// descriptor to wait on.
const maxRetryAfter = 100 * time.Millisecond

// socket runs a connection on an event loop, which owns all its fields.
//
// It writes to the descriptor itself. gnet would copy what the kernel refuses
// into a buffer without bound, and cannot say when that has drained.
type socket struct {
	Wakeable[*socket]
	conn     Conn
	loop     *loop
	gnet     gnet.Conn
	fd       int
	protocol Protocol
	slot     tokens // where its descriptor is counted
	refusal  error
	closed   bool // the descriptor may belong to something else now
	shutDown bool

	detached *os.File    // see detach.go
	drained  atomic.Bool // until there is more input

	broken     bool        // the peer takes no more output
	blocked    atomic.Bool // until the kernel takes output again
	watched    *os.File    // a second descriptor, to wait on while blocked
	retryAfter time.Duration
	probedAt   int // the connection's stalledFor at the last write
}

func (s *socket) open(gc gnet.Conn) {
	s.gnet, s.fd, s.Value, s.conn.socket = gc, gc.Fd(), s, s
	sockets := len(s.conn.server.descriptors)
	limitUnsent(s.fd, sockets)
	s.conn.wake = func() { s.loop.wake(s) }
	s.conn.nudge = s.conn.wake
	s.conn.server.remember(&s.conn)
	if s.conn.open(s.protocol, s.refusal); s.conn.pausable != nil {
		limitInput(s.fd, sockets)
	}
}

// step does what is due.
func (s *socket) step() {
	if s.closed {
		return
	}
	if s.detached != nil {
		s.readDetached()
	}
	if s.advance() {
		s.followSession()
		return
	}
	if s.conn.phase = finished; s.detached != nil {
		s.close()
	} else {
		_ = s.loop.events.Close(s.gnet)
	}
}

// advance reports whether the socket should stay open.
func (s *socket) advance() bool {
	c := &s.conn
	c.advance()
	if c.phase == finished {
		return false
	}
	s.write()
	switch {
	case c.phase != lingering:
	case c.inputEnded:
		return c.out.size > 0 && !s.broken
	case c.out.size == 0 && !s.shutDown:
		// Closing with input unread would reset the connection and could discard
		// the farewell, so the peer gets to close first.
		s.shutDown = true
		return unix.Shutdown(s.fd, unix.SHUT_WR) == nil
	}
	return true
}

func (s *socket) received() (received, lost bool) { return reachedPeer(s.fd, s.broken) }

func reachedPeer(fd int, broken bool) (received, lost bool) {
	state := []unix.PollFd{{Fd: int32(fd)}}
	_, _ = unix.Poll(state, 0)
	lost = broken || state[0].Revents&unix.POLLERR != 0
	return !lost && unacknowledged(fd) == 0, lost
}

func (s *socket) write() {
	c := &s.conn
	if c.out.size == 0 {
		return
	}
	blocked := s.blocked.Load()
	if !blocked {
		s.unwatch()
	} else if s.probedAt == c.stalledFor() {
		return
	}
	// The kernel reports room only once much of its buffer is free, which may
	// take a slow reader many heartbeats. So each one is followed by a try.
	parts := c.out.peek(s.loop.iovecs[:0])
	n, err := unix.Writev(s.fd, parts)
	clear(parts)
	switch {
	case err == nil:
		s.retryAfter = 0
		if c.sent(n); c.out.size > 0 {
			c.Wake()
		}
	case errors.Is(err, unix.EINTR):
		c.Wake()
	case errors.Is(err, unix.EAGAIN):
		if !blocked {
			s.watch()
		}
	default:
		// The peer takes no more, but what it sent first may hold acks. The
		// end of its input closes the socket, or else the heartbeats do.
		s.broken = true
		s.blocked.Store(true)
	}
	s.probedAt = c.stalledFor()
}

// watch wakes the socket when it can be written again.
func (s *socket) watch() {
	s.blocked.Store(true)
	unblock := func() {
		s.blocked.Store(false)
		s.conn.Wake()
	}
	if s.watched = s.duplicate(); s.watched == nil {
		s.retryAfter = min(2*s.retryAfter+time.Millisecond, maxRetryAfter)
		time.AfterFunc(s.retryAfter, unblock)
		return
	}
	await(s.watched, unix.POLLOUT, unblock)
}

// duplicate returns nil if there is no descriptor to spare. Stalled readers
// get none of those that new connections and the journal need.
func (s *socket) duplicate() *os.File {
	descriptors := s.conn.server.descriptors
	if 2*len(descriptors) >= cap(descriptors) || !descriptors.tryTake() {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		descriptors.giveBack()
		return nil
	}
	return os.NewFile(uintptr(fd), "")
}

func (s *socket) unwatch() {
	if s.watched != nil {
		_ = s.watched.Close()
		s.watched = nil
		s.conn.server.descriptors.giveBack()
	}
}

func (s *socket) close() {
	s.closed = true
	s.unwatch()
	if s.detached != nil {
		_ = s.detached.Close()
	}
	s.loop.sockets.Add(-1)
	s.slot.giveBack()
	s.conn.close()
}
