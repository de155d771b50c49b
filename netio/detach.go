package netio

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/codec"
)

// gnet cannot stop reading a socket, and closes it at the end of its input. So
// a [Pausable] session that needs either takes a duplicate of the descriptor,
// and lets gnet close its own. The socket stays on its loop, which then reads
// it when the runtime's poller says so.

const detachedReadSize = 64 << 10

// detach makes s use a descriptor of its own.
func (s *socket) detach() bool {
	fd, err := s.gnet.Dup()
	if err == nil {
		s.fd, s.detached = fd, os.NewFile(uintptr(fd), "")
	}
	return err == nil
}

// readDetached reads once, if the session wants input and there may be some.
func (s *socket) readDetached() {
	c := &s.conn
	if !c.wantsInput() || s.drained.Load() {
		return
	}
	if s.loop.scratch == nil {
		s.loop.scratch = make([]byte, detachedReadSize)
	}
	switch n, err := unix.Read(s.fd, s.loop.scratch); {
	case errors.Is(err, unix.EAGAIN):
		s.drained.Store(true)
		await(s.detached, unix.POLLIN, func() {
			s.drained.Store(false)
			c.Wake()
		})
	case errors.Is(err, unix.EINTR):
	case n > 0:
		c.receive(s.loop.scratch[:n])
	default:
		s.broken = s.broken || err != nil
		c.endInput()
	}
}

// followSession starts or stops reading, as the session now wants.
func (s *socket) followSession() {
	switch c := &s.conn; {
	case s.detached != nil:
		if c.wantsInput() && !s.drained.Load() {
			c.Wake()
		}
	case c.wantsInput():
	case s.detach():
		_ = s.loop.events.Close(s.gnet)
	default:
		c.end(codec.Errorf(codec.CodeLimit, "the broker has no descriptor left to hold a sender back with"))
	}
}

// onClose is called as gnet closes its descriptor.
func (s *socket) onClose(cause error) {
	switch c := &s.conn; {
	case s.detached != nil:
	case c.pausable != nil && c.phase <= settling && s.detach():
		s.broken = s.broken || !errors.Is(cause, io.EOF)
		c.endInput()
		c.Wake()
	default:
		s.close()
	}
}

// await calls then, on another goroutine, once f has one of events or is closed.
func await(f syscall.Conn, events int16, then func()) {
	raw, _ := f.SyscallConn() // fails only for a nil file
	wait := raw.Read
	if events == unix.POLLOUT {
		wait = raw.Write
	}
	go func() {
		_ = wait(func(fd uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
			return n > 0 || err != nil
		})
		then()
	}()
}
