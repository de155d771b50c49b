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
	protocol Protocol
	slot     tokens // where its descriptor is counted
	refusal  error
	closed   bool // the descriptor may belong to something else now
	shutDown bool

	blocked    atomic.Bool // until the kernel takes output again
	watched    *os.File    // a second descriptor, to wait on while blocked
	retryAfter time.Duration
	probedAt   int // the connection's stalledFor at the last write
}

func (s *socket) open(gc gnet.Conn) {
	s.gnet, s.Value = gc, s
	limitUnsent(gc.Fd(), len(s.conn.server.descriptors))
	s.conn.wake = func() { s.loop.wake(s) }
	s.conn.nudge = s.conn.wake
	s.conn.server.remember(&s.conn)
	s.conn.open(s.protocol, s.refusal)
}

// step does what is due, and reports whether the socket should stay open.
func (s *socket) step() bool {
	c := &s.conn
	c.advance()
	if c.phase == finished {
		return false
	}
	s.write()
	// Closing with input unread would reset the connection and could discard
	// the farewell, so the peer gets to close first.
	if c.phase == lingering && c.out.size == 0 && !s.shutDown {
		s.shutDown = true
		return unix.Shutdown(s.gnet.Fd(), unix.SHUT_WR) == nil
	}
	return true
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
	n, err := unix.Writev(s.gnet.Fd(), parts)
	clear(parts)
	switch {
	case err == nil:
		s.retryAfter = 0
		if c.sent(n); c.out.size > 0 {
			c.Wake()
		}
	case errors.Is(err, unix.EINTR):
		c.Wake()
	case blocked:
	case errors.Is(err, unix.EAGAIN):
		s.watch()
	default:
		// The peer takes no more, but what it sent first may hold acks. The
		// end of its input closes the socket, or else the heartbeats do.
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
	raw, _ := s.watched.SyscallConn() // fails only for a nil file
	go func() {
		_ = raw.Write(func(fd uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
			return n > 0 || err != nil
		})
		unblock()
	}()
}

// duplicate returns nil if there is no descriptor to spare. Stalled readers
// get none of those that new connections and the journal need.
func (s *socket) duplicate() *os.File {
	descriptors := s.conn.server.descriptors
	if 2*len(descriptors) >= cap(descriptors) || !descriptors.tryTake() {
		return nil
	}
	fd, err := s.gnet.Dup()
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
	s.loop.sockets.Add(-1)
	s.slot.giveBack()
	s.conn.close()
}
