package netio

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/codec"
)

const (
	recordSize = 16 << 10 // the most that one TLS record holds
	// tlsMemory is what TLS adds to connMemory: two stacks, and a record both
	// as it arrives and decrypted.
	tlsMemory = 74 << 10
	// sealAtOnce is how much output is encrypted for one write. Its records fit in 128 KiB.
	sealAtOnce = 7 * recordSize
)

// stream runs a TLS connection, which an event loop cannot, on two goroutines.
// One reads, and the other answers wakes. Neither ever waits to write.
type stream struct {
	records records
	slot    tokens // where its descriptor is counted
	woken   chan struct{}
	blocked atomic.Bool // until the kernel takes output again

	mu       sync.Mutex
	resumed  sync.Cond // for the reader, while the session is paused
	conn     Conn
	seal     io.Writer // takes output to records; nil during the handshake
	sealed   int       // how much of the output is in records
	probedAt int       // the connection's stalledFor at the last write
	opening  bool      // it has one of the server's handshakes
	broken   bool      // the peer takes no more output
	shutDown bool
	closed   bool
}

// serveTLS takes over nc, whose descriptor is counted in slot.
func (s *Server) serveTLS(nc *net.TCPConn, ln *Listener, protocol Protocol, slot tokens, refusal error) error {
	if !s.handshakes.admit(s.closed) {
		slot.giveBack()
		return nc.Close()
	}
	t := &stream{slot: slot, woken: make(chan struct{}, 1), opening: true}
	t.records.open(nc, s.handshakes.computing)
	t.resumed.L = &t.mu
	t.conn = Conn{
		server: s, remote: nc.RemoteAddr().String(), protocol: ln.scheme, memory: tlsMemory,
		socket: t, wake: t.wake, nudge: t.wake,
	}
	sockets := len(s.descriptors)
	limitUnsent(t.records.fd, sockets)
	s.remember(&t.conn)
	if t.conn.open(protocol, refusal); t.conn.pausable != nil {
		limitInput(t.records.fd, sockets)
	}
	t.records.eager = t.conn.pausable == nil
	s.open.Go(t.run)
	s.open.Go(func() { t.read(t.handshake(ln.TLS)) })
	return nil
}

func (t *stream) wake() {
	select {
	case t.woken <- struct{}{}:
	default:
	}
}

func (t *stream) run() {
	grace := time.After(handshakeGrace)
	var giveWay <-chan struct{}
	for closed := false; !closed; {
		crowdedOut := false
		select {
		case <-t.woken:
		case <-grace:
			giveWay = t.conn.server.handshakes.giveWay
		case <-giveWay:
			crowdedOut = true
		}
		t.mu.Lock()
		if !t.opening {
			grace, giveWay = nil, nil
		} else if crowdedOut {
			t.conn.end(errCrowdedOut)
			t.close()
		}
		t.step()
		closed = t.closed
		t.mu.Unlock()
	}
}

func (t *stream) read(from io.Reader) {
	buf := make([]byte, recordSize)
	for {
		n, err := from.Read(buf)
		if !t.receive(buf[:n], err) || err != nil {
			return
		}
	}
}

// receive hands over the outcome of a read, and reports whether the stream is open.
func (t *stream) receive(data []byte, err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &t.conn
	t.broken = t.broken || err != nil && !errors.Is(err, io.EOF)
	for !t.closed && !c.wantsInput() {
		t.resumed.Wait()
	}
	if t.closed {
		return false
	}
	if len(data) > 0 {
		c.receive(data)
	}
	if err == nil && len(data) == recordSize {
		t.wake() // more is likely to follow, and one write can answer it all
		return true
	}
	switch t.step(); {
	case err == nil || t.closed:
	case c.pausable != nil:
		c.endInput()
		t.wake()
	default:
		t.close()
	}
	return !t.closed
}

// step does what is due.
func (t *stream) step() {
	if t.closed {
		return
	}
	if !t.advance() {
		t.close()
	}
	t.resumed.Signal()
}

// advance reports whether the stream should stay open.
func (t *stream) advance() bool {
	c := &t.conn
	if c.advance(); c.phase == finished {
		return false
	}
	if t.seal == nil { // only a refusal is worth finishing a handshake for
		return c.phase == serving || !c.reserved
	}
	t.write()
	switch {
	case c.phase != lingering:
	case c.inputEnded && t.broken:
		return false
	case c.out.size == 0 && !t.shutDown:
		t.shutDown = true
		if secure, ok := t.seal.(*tls.Conn); ok && secure.CloseWrite() == nil {
			_, _, _ = t.records.flush() // if it does not fit, the farewell has said as much
		}
		// As for a socket, the peer gets to close first.
		return !c.inputEnded && t.records.CloseWrite() == nil
	case c.out.size == 0:
		return !c.inputEnded
	}
	return true
}

// write leaves output with the connection until the kernel has its records, so
// that the connection's limits and its checks for a stall cover those too.
func (t *stream) write() {
	c := &t.conn
	blocked := t.blocked.Load()
	if c.out.size == 0 || blocked && t.probedAt == c.stalledFor() { // see socket.write
		return
	}
	var err error
	if t.sealed == 0 {
		err = t.sealOutput()
	}
	n, held := 0, 0
	if err == nil {
		n, held, err = t.records.flush()
	}
	switch {
	case err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
		t.broken = true
		t.blocked.Store(true)
	case held == 0:
		n, t.sealed, c.copied = t.sealed, 0, 0
		if c.sent(n); c.out.size > 0 {
			t.wake()
		}
	default:
		n = min(n, t.sealed-1)
		t.sealed, c.copied = t.sealed-n, held
		if c.sent(n); !blocked {
			t.blocked.Store(true)
			await(t.records.TCPConn, unix.POLLOUT, func() {
				t.blocked.Store(false)
				t.wake()
			})
		}
	}
	t.probedAt = c.stalledFor()
}

// sealOutput gathers small segments first, since each write would start a record.
func (t *stream) sealOutput() error {
	c := &t.conn
	t.sealed = min(c.out.size, sealAtOnce)
	if c.server.unread.Load() >= crowdedAt {
		t.sealed = min(t.sealed, ownBuffers)
	}
	plain := c.out.segments[0].data
	if len(plain) < t.sealed {
		buf := codec.GetBuffer(t.sealed)
		defer codec.PutBuffer(buf)
		plain = buf.B[:c.out.copyTo(buf.B[:t.sealed])]
	}
	plain = plain[:t.sealed]
	t.records.expect(len(plain))
	_, err := t.seal.Write(plain)
	return err
}

func (t *stream) received() (received, lost bool) { return reachedPeer(t.records.fd, t.broken) }

func (t *stream) close() {
	t.closed, t.conn.copied = true, 0
	t.conn.close()
	_ = t.records.Close()
	t.slot.giveBack()
	t.leaveHandshakes()
	t.resumed.Signal()
	t.wake()
}
