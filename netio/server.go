package netio

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// DefaultHeartbeat is the default of [Config.Heartbeat].
const DefaultHeartbeat = 10 * time.Second

// refusalSlots is how many connections past the descriptor limit can be told
// so at one time.
const refusalSlots = 8

// Config sets up a [Server].
type Config struct {
	Engine    *engine.Engine
	Logger    *slog.Logger
	Heartbeat time.Duration
}

// Server runs the connections of one engine.
type Server struct {
	engine    *engine.Engine
	log       *slog.Logger
	heartbeat time.Duration
	warnings  *rate.Limiter

	loops       []*loop
	listeners   []*Listener
	accepting   sync.WaitGroup
	descriptors chan struct{} // a token for each socket

	admitting sync.RWMutex // orders a new pipe before or after closing
	closing   atomic.Bool
	closed    chan struct{}

	mu    sync.Mutex
	conns map[*Conn]func() // with what closes each by force
	open  sync.WaitGroup
}

// NewServer returns a server that has no listener yet.
func NewServer(cfg Config) *Server {
	return &Server{
		engine:      cfg.Engine,
		log:         cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		heartbeat:   cmp.Or(cfg.Heartbeat, DefaultHeartbeat),
		warnings:    rate.NewLimiter(1, 20),
		descriptors: make(chan struct{}, maxSockets()),
		closed:      make(chan struct{}),
		conns:       map[*Conn]func(){},
	}
}

// maxSockets leaves descriptors for the journal and the spill files.
func maxSockets() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 1 << 10
	}
	n := int(min(limit.Cur, 1<<30))
	return max(n-min(n/2, 64), 2*refusalSlots)
}

// Serve takes over ln and speaks protocol on what it accepts. It is not safe
// for concurrent use with itself or with Close.
func (s *Server) Serve(ln *Listener, protocol Protocol) error {
	s.listeners = append(s.listeners, ln)
	// The other cores are for the journal, the pager, and clients on this host.
	for len(s.loops) < max(runtime.GOMAXPROCS(0)/2, 1) {
		l, err := startLoop(s.log)
		if err != nil {
			return err
		}
		s.loops = append(s.loops, l)
	}
	loops := s.loops
	s.accepting.Go(func() { s.accept(ln, protocol, loops) })
	return nil
}

func (s *Server) accept(ln *Listener, protocol Protocol, loops []*loop) {
	for {
		nc, err := ln.Accept()
		if err == nil {
			err = s.enroll(nc, protocol, loops)
		}
		if s.closing.Load() {
			return
		}
		if err != nil {
			s.warn("cannot accept a connection", "listener", ln.URL(), "error", err)
			select {
			case <-time.After(50 * time.Millisecond):
			case <-s.closed:
			}
		}
	}
}

func (s *Server) enroll(nc net.Conn, protocol Protocol, loops []*loop) error {
	select {
	case s.descriptors <- struct{}{}:
	case <-s.closed:
		return nc.Close()
	}
	l := slices.MinFunc(loops, func(a, b *loop) int { return cmp.Compare(a.sockets.Load(), b.sockets.Load()) })
	sock := &socket{conn: Conn{server: s, remote: nc.RemoteAddr().String()}, loop: l, protocol: protocol}
	if most := cap(s.descriptors) - refusalSlots; len(s.descriptors) > most {
		sock.refusal = codec.Errorf(codec.CodeLimit, "the broker's descriptor limit allows only %d connections; raise it with ulimit -n", most)
	}
	l.sockets.Add(1)
	_, err := l.client.EnrollContext(nc, sock)
	if err == nil && sock.gnet == nil {
		err = errors.New("the event loop could not take it")
	}
	if err != nil {
		l.sockets.Add(-1)
		<-s.descriptors
	}
	return err
}

// warn logs at a bounded rate, since peers decide how often it is called.
func (s *Server) warn(msg string, args ...any) {
	if s.warnings.Allow() {
		s.log.Warn(msg, args...)
	}
}

func (s *Server) remember(c *Conn, abort func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = abort
	s.open.Add(1)
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.open.Done()
}

func (s *Server) connections() map[*Conn]func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.conns)
}

// Close stops listening, confirms what each connection has sent, tells it
// that the broker is shutting down, and closes it. Call it once.
func (s *Server) Close() error {
	s.admitting.Lock()
	s.closing.Store(true)
	s.admitting.Unlock()
	close(s.closed)
	var errs []error
	for _, ln := range s.listeners {
		errs = append(errs, ln.Close())
	}
	s.accepting.Wait()

	for c := range s.connections() {
		c.Wake()
	}
	// A socket's own timers end it. A pipe that nobody reads needs help.
	force := time.AfterFunc(2*endTimeout, func() {
		for _, abort := range s.connections() {
			abort()
		}
	})
	s.open.Wait()
	force.Stop()
	for _, l := range s.loops {
		errs = append(errs, l.stop())
	}
	return errors.Join(errs...)
}
