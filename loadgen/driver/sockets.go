package driver

import (
	"context"
	"net"
	"sync"
)

// Sockets dials for a client, so that its calls can be ended even while the broker is frozen.
type Sockets struct {
	mu     sync.Mutex
	open   []net.Conn
	closed bool
}

// Dial opens a TCP connection that lasts until Close at most.
func (s *Sockets) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		socket.Close()
		return nil, net.ErrClosed
	}
	s.open = append(s.open, socket)
	return socket, nil
}

// Close closes every connection, and refuses new ones.
func (s *Sockets) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, socket := range s.open {
		socket.Close()
	}
}
