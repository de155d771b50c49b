package netio

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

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
	refusal  error
	closed   bool // the descriptor may belong to something else now
	shutDown bool

	blocked atomic.Bool // until the kernel takes output again
	watched *os.File    // a second descriptor, to wait on while blocked
}

func (s *socket) open(gc gnet.Conn) {
	s.gnet, s.Value = gc, s
	s.conn.wake = func() { s.loop.wake(s) }
	s.conn.server.remember(&s.conn, func() {})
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
	if s.conn.out.size == 0 || s.blocked.Load() {
		return
	}
	s.unwatch()
	parts := s.conn.out.peek(s.loop.iovecs[:0])
	n, err := unix.Writev(s.gnet.Fd(), parts)
	clear(parts)
	switch {
	case errors.Is(err, unix.EAGAIN):
		s.watch()
		return
	case errors.Is(err, unix.EINTR):
		n = 0
	case err != nil:
		// The peer has gone, but what it sent first may hold acks. Reading
		// on to the end of the input closes the socket.
		n = s.conn.out.size
	}
	s.conn.sent(n)
	if s.conn.out.size > 0 {
		s.conn.Wake()
	}
}

// watch wakes the socket when it can be written again.
func (s *socket) watch() {
	s.blocked.Store(true)
	unblock := func() {
		s.blocked.Store(false)
		s.conn.Wake()
	}
	fd, err := s.gnet.Dup()
	if err != nil {
		time.AfterFunc(5*time.Millisecond, unblock) // out of descriptors
		return
	}
	s.watched = os.NewFile(uintptr(fd), "")
	raw, _ := s.watched.SyscallConn() // fails only for a nil file
	go func() {
		_ = raw.Write(func(fd uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
			return n > 0 || err != nil
		})
		unblock()
	}()
}

func (s *socket) unwatch() {
	if s.watched != nil {
		_ = s.watched.Close()
		s.watched = nil
	}
}

func (s *socket) close() {
	s.closed = true
	s.unwatch()
	s.conn.close()
	s.loop.sockets.Add(-1)
	<-s.conn.server.descriptors
}
