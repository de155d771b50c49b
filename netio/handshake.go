package netio

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// handshakeGrace is how long a handshake keeps its place while others wait for one.
const handshakeGrace = 2 * time.Second

var (
	errCrowdedOut = codec.Errorf(codec.CodeTimeout, "its TLS handshake took over %v while others were waiting", handshakeGrace)
	errWantsTLS   = codec.Errorf(codec.CodeProtocol, "this port speaks TLS, and the client does not")
	errHasNoTLS   = codec.Errorf(codec.CodeProtocol, "the client speaks TLS, and this port does not")
)

// handshakes keeps a flood of them to an eighth of the memory and half of the cores.
type handshakes struct {
	places    tokens
	computing tokens
	giveWay   chan struct{} // whichever has been past its grace for longest receives
}

func newHandshakes(memoryLimit int64, cores int) handshakes {
	return handshakes{make(tokens, max(memoryLimit/8/tlsMemory, 1)), make(tokens, cores), make(chan struct{})}
}

// admit waits for a place. New connections wait with the kernel meanwhile.
func (h handshakes) admit(closed <-chan struct{}) bool {
	for !h.places.tryTake() {
		select {
		case h.places <- struct{}{}:
			return true
		case <-closed:
			return false
		case h.giveWay <- struct{}{}:
		}
		select { // so that only one gives way
		case h.places <- struct{}{}:
			return true
		case <-time.After(handshakeGrace / 100):
		}
	}
	return true
}

func (t *stream) leaveHandshakes() {
	if t.opening {
		t.opening = false
		t.conn.server.handshakes.places.giveBack()
	}
}

// handshake returns the connection's input. After a failure that is still read,
// and dropped, since closing would reset the connection and lose the reason.
func (t *stream) handshake(config *tls.Config) io.Reader {
	secure := tls.Server(&t.records, config)
	err := t.records.negotiate(secure.Handshake)
	state := secure.ConnectionState()
	if err == nil && state.Version < tls.VersionTLS12 {
		err = errors.New("versions before 1.2 are not allowed")
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake()
	c := &t.conn
	switch header, _ := errors.AsType[tls.RecordHeaderError](err); {
	case t.closed:
	case err == nil:
		if len(state.VerifiedChains) > 0 {
			c.certified = state.VerifiedChains[0][0].Subject.CommonName
		}
		if t.seal = secure; c.reserved { // otherwise only its place bounds its memory
			t.leaveHandshakes()
		}
		return secure
	case t.records.heard == 0: // a health check
		t.close()
	case header.Conn != nil:
		t.seal = &t.records // so that it can read the farewell
		c.end(errWantsTLS)
	default:
		t.seal = io.Discard
		c.end(codec.Errorf(codec.CodeProtocol, "the TLS handshake failed: %.200s", err))
	}
	return &t.records
}

// startsTLS reports whether a connection's first input is a handshake record.
func startsTLS(data []byte) bool { return len(data) > 1 && data[0] == 22 && data[1] == 3 }
