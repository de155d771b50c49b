package netio

import (
	"io"
	"sync"
)

// pipe runs a connection on the goroutines that read and write it.
type pipe struct {
	woken chan struct{}

	mu      sync.Mutex
	conn    Conn
	closed  bool
	resumed sync.Cond // for a writer whose session has paused
}

// Pipe returns the client's end of a new connection that has no socket. Its
// owner must close it, and is dropped like any peer if it stops reading.
func (s *Server) Pipe(protocol Protocol) (io.ReadWriteCloser, error) {
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	if s.closing.Load() {
		return nil, errShutdown
	}
	p := &pipe{woken: make(chan struct{}, 1)}
	p.conn = Conn{server: s, remote: "in process", protocol: "spillway", login: login{trusted: true}, wake: p.wake, nudge: p.nudge}
	p.resumed.L = &p.mu
	p.mu.Lock()
	defer p.mu.Unlock()
	s.remember(&p.conn)
	p.conn.open(protocol, nil)
	return p, nil
}

func (p *pipe) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// nudge keeps heartbeats and endings going while the owner is not reading.
func (p *pipe) nudge() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	if p.conn.advance(); p.conn.phase == finished {
		p.close()
	}
	p.wake()
}

func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && !p.conn.wantsInput() {
		p.resumed.Wait()
	}
	if p.closed {
		return 0, io.ErrClosedPipe
	}
	p.conn.receive(data)
	p.wake()
	return len(data), nil
}

func (p *pipe) Read(buf []byte) (int, error) {
	for {
		if n, err := p.tryRead(buf); n > 0 || err != nil || len(buf) == 0 {
			return n, err
		}
		<-p.woken
	}
}

func (p *pipe) tryRead(buf []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return 0, io.EOF
	}
	c := &p.conn
	c.advance()
	p.resumed.Broadcast()
	n := c.out.copyTo(buf)
	c.sent(n)
	if n == 0 && c.out.size == 0 && c.phase >= lingering {
		p.close()
		return 0, io.EOF
	}
	return n, nil
}

func (p *pipe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.close()
	}
	return nil
}

func (p *pipe) close() {
	p.closed = true
	p.conn.close()
	p.resumed.Broadcast()
	p.wake()
}
