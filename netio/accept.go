package netio

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/codec"
)

// refusalSlots is how many connections past the descriptor limit can be told
// so at one time.
const refusalSlots = 8

// tokens counts descriptors in use, up to its capacity.
type tokens chan struct{}

func (t tokens) tryTake() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t tokens) take() { t <- struct{}{} }

func (t tokens) giveBack() { <-t }

// maxSockets leaves descriptors for the journal and the spill files, for
// refusals, and two for each event loop.
func maxSockets(loops int) int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 1 << 10
	}
	n := int(min(limit.Cur, 1<<30))
	return max(n-min(n/2, 64)-refusalSlots-2*loops, refusalSlots)
}

func (s *Server) accept(ln *Listener, protocol Protocol, loops []*loop) {
	for !s.closing.Load() {
		nc, err := ln.Accept()
		if err == nil {
			// gnet needs a second descriptor for a moment, and hangs up
			// without a word if there is none.
			for full := spareDescriptor(nc); full != nil && s.pause(ln, full); {
				full = spareDescriptor(nc)
			}
			err = s.enroll(nc, ln, protocol, loops)
		}
		if err != nil {
			s.pause(ln, err)
		}
	}
}

// pause waits after a failure to accept, and reports whether to try again.
func (s *Server) pause(ln *Listener, err error) bool {
	if s.closing.Load() {
		return false
	}
	s.warn("cannot accept a connection", "listener", ln.URL(), "error", err)
	select {
	case <-time.After(50 * time.Millisecond):
		return true
	case <-s.closed:
		return false
	}
}

// spareDescriptor returns an error if the process has no descriptor left.
func spareDescriptor(nc net.Conn) (err error) {
	raw, _ := nc.(syscall.Conn).SyscallConn() // fails only for a nil connection
	_ = raw.Control(func(fd uintptr) {
		var spare int
		if spare, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			_ = unix.Close(spare)
		}
	})
	return err
}

func (s *Server) enroll(nc net.Conn, ln *Listener, protocol Protocol, loops []*loop) error {
	slot := s.descriptors
	var refusal error
	if !s.descriptors.tryTake() {
		select {
		case s.descriptors <- struct{}{}:
		case s.refusals <- struct{}{}:
			slot = s.refusals
			refusal = codec.Errorf(codec.CodeLimit,
				"the broker's descriptor limit allows only %d connections; raise it with ulimit -n", cap(s.descriptors))
		case <-s.closed:
			return nc.Close()
		}
	}
	if tcp, ok := nc.(*net.TCPConn); ok && ln.TLS != nil {
		return s.serveTLS(tcp, ln, protocol, slot, refusal)
	}
	remote := nc.RemoteAddr().String()
	if addr, ok := nc.LocalAddr().(*net.UnixAddr); ok {
		remote = "a client of " + addr.Name // it has no address of its own
	}
	sock := &socket{conn: Conn{server: s, remote: remote, protocol: ln.scheme}, protocol: protocol, slot: slot, refusal: refusal}
	l := slices.MinFunc(loops, func(a, b *loop) int { return cmp.Compare(a.sockets.Load(), b.sockets.Load()) })
	sock.loop = l
	l.sockets.Add(1)
	_, err := l.client.EnrollContext(nc, sock)
	if err == nil && sock.gnet == nil {
		err = errors.New("the event loop could not take it")
	}
	if err != nil {
		l.sockets.Add(-1)
		sock.slot.giveBack()
	}
	return err
}
