package netio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/codec"
)

const (
	// maxHandshake is what a client may send in one: several times a long chain of certificates.
	maxHandshake = 32 << 10
	// maxAnswers bounds the records that package tls writes of its own accord.
	maxAnswers = 4 << 10
	readAhead  = 128 << 10
)

// records is the socket as package tls sees it. After the handshake it collects
// what is written, so that many records go in one call that never blocks.
type records struct {
	*net.TCPConn
	raw syscall.RawConn
	fd  int // valid until Close

	// Only the goroutine that reads changes these, and only until the handshake ends.
	computing tokens // nil after that
	heard     int

	// Only that goroutine uses these. Package tls would read one record at a time.
	eager  bool // whether input is always taken at once, so that ahead is soon given back
	ahead  *codec.Buffer
	unread []byte

	mu     sync.Mutex
	buf    *codec.Buffer // nil while there is nothing to send
	unsent []byte
	limit  int
}

func (r *records) open(nc *net.TCPConn, computing tokens) {
	r.TCPConn, r.computing = nc, computing
	r.raw, _ = nc.SyscallConn() // fails only for a nil connection
	_ = r.raw.Control(func(fd uintptr) { r.fd = int(fd) })
}

// negotiate runs a handshake, which holds a token except while it waits for the peer.
func (r *records) negotiate(handshake func() error) error {
	r.computing.take()
	err := handshake()
	r.computing.giveBack()
	r.computing = nil
	return err
}

func (r *records) Read(p []byte) (int, error) {
	switch {
	case r.computing == nil && r.eager:
		return r.readEagerly(p)
	case r.computing == nil:
		return r.TCPConn.Read(p)
	case r.heard > maxHandshake:
		return 0, fmt.Errorf("it is over the limit of %d bytes", maxHandshake)
	}
	r.computing.giveBack()
	defer r.computing.take()
	n, err := r.TCPConn.Read(p)
	r.heard += n
	return n, err
}

// readEagerly holds no buffer while it waits.
func (r *records) readEagerly(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		closed := r.raw.Read(func(fd uintptr) bool {
			r.ahead = codec.GetBuffer(readAhead)
			for n, err = 0, unix.EINTR; errors.Is(err, unix.EINTR); {
				n, err = unix.Read(int(fd), r.ahead.B[:readAhead])
			}
			if n > 0 {
				r.unread = r.ahead.B[:n]
			} else {
				codec.PutBuffer(r.ahead)
				r.ahead = nil
			}
			return !errors.Is(err, unix.EAGAIN)
		})
		if len(r.unread) == 0 {
			return 0, cmp.Or(closed, err, io.EOF)
		}
	}
	n = copy(p, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		codec.PutBuffer(r.ahead)
		r.ahead, r.unread = nil, nil
	}
	return n, nil
}

func (r *records) Write(p []byte) (int, error) {
	if r.computing != nil {
		r.computing.giveBack()
		defer r.computing.take()
		return r.TCPConn.Write(p)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unsent)+len(p) > r.limit+maxAnswers {
		return 0, errors.New("the client keeps asking for new keys and does not read the answers")
	}
	r.unsent = append(r.unsent, p...)
	return len(p), nil
}

// expect makes room for the records of n bytes.
func (r *records) expect(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limit = n + n/8 + 128 // the first records are small, and each has a header and a tag
	r.buf = codec.GetBuffer(len(r.unsent) + r.limit)
	r.unsent = append(r.buf.B, r.unsent...)
}

// flush writes what the kernel takes at once. held is the memory that the rest takes.
func (r *records) flush() (written, held int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unsent) > 0 {
		written, err = unix.Write(r.fd, r.unsent)
		written = max(written, 0)
	}
	if r.unsent = r.unsent[written:]; len(r.unsent) == 0 && r.buf != nil {
		codec.PutBuffer(r.buf)
		r.buf, r.unsent, r.limit = nil, nil, 0
	}
	if len(r.unsent) == 0 {
		return written, 0, err
	}
	return written, r.limit + maxAnswers, err
}
