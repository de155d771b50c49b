package netio

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway-mq/spillway/engine"
)

// defaultHeartbeat is the default of [Config.Heartbeat].
const defaultHeartbeat = 10 * time.Second

// Config sets up a [Server].
type Config struct {
	Engine    *engine.Engine
	Logger    *slog.Logger
	Heartbeat time.Duration
	// LoginTimeout is how long a connection may take to log in.
	LoginTimeout time.Duration
	// MaxConnections bounds those that have a socket. By default only descriptors and memory do.
	MaxConnections int
}

// Server runs the connections of one engine at a time.
type Server struct {
	engine           atomic.Pointer[engine.Engine] // it changes under mu
	log              *slog.Logger
	heartbeat        time.Duration
	loginTimeout     time.Duration
	maxConnections   int
	admitted         atomic.Int64  // sockets that count against that
	endTimeout       time.Duration // bounds each step of an orderly ending
	warnings, panics *rate.Limiter
	unread           atomic.Int64 // what connections buffer beyond their ownBuffers

	loopCount   int
	loops       []*loop
	listeners   []*Listener
	running     sync.WaitGroup // the acceptors and the sweeps
	descriptors tokens         // one for each socket that is served, and each that is watched
	refusals    tokens         // one for each socket that is being turned away
	handshakes  handshakes

	admitting sync.RWMutex // orders a new pipe before or after closing
	closing   atomic.Bool
	closed    chan struct{}

	mu        sync.Mutex
	conns     map[*Conn]struct{}
	forgotten sync.Cond
	open      sync.WaitGroup
}

// NewServer returns a server that has no listener yet.
func NewServer(cfg Config) *Server {
	// The other cores are for the journal, the pager, and clients on this host.
	loopCount := max(runtime.GOMAXPROCS(0)/2, 1)
	s := &Server{
		log:            cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		heartbeat:      cmp.Or(cfg.Heartbeat, defaultHeartbeat),
		loginTimeout:   cmp.Or(cfg.LoginTimeout, DefaultLoginTimeout),
		maxConnections: cfg.MaxConnections,
		warnings:       rate.NewLimiter(1, 20),
		panics:         rate.NewLimiter(1, 20),
		endTimeout:     2 * time.Second,
		loopCount:      loopCount,
		descriptors:    make(tokens, maxSockets(loopCount)),
		refusals:       make(tokens, refusalSlots),
		handshakes:     newHandshakes(cfg.Engine.MemoryLimit(), loopCount),
		closed:         make(chan struct{}),
		conns:          map[*Conn]struct{}{},
	}
	s.engine.Store(cfg.Engine)
	s.forgotten.L = &s.mu
	s.running.Go(s.runSweeps)
	return s
}

// Serve takes over ln and speaks protocol on what it accepts. It is not safe
// for concurrent use with itself or with Close.
func (s *Server) Serve(ln *Listener, protocol Protocol) error {
	s.listeners = append(s.listeners, ln)
	for len(s.loops) < s.loopCount {
		l, err := startLoop(s.log)
		if err != nil {
			return err
		}
		s.loops = append(s.loops, l)
	}
	loops := s.loops
	s.running.Go(func() { s.accept(ln, protocol, loops) })
	return nil
}

// warn logs at a bounded rate, since peers decide how often it is called.
func (s *Server) warn(msg string, args ...any) {
	if s.warnings.Allow() {
		s.log.Warn(msg, args...)
	}
}

func (s *Server) remember(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c], c.engine = struct{}{}, s.engine.Load()
	s.open.Add(1)
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.forgotten.Broadcast()
	s.open.Done()
}

func (s *Server) connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// Close stops listening, confirms what each connection has sent, tells it
// that the broker is shutting down, and closes it. Call it once.
func (s *Server) Close() error {
	s.admitting.Lock()
	if e := s.engine.Load(); e != nil {
		e.Interrupt()
	}
	s.closing.Store(true)
	s.admitting.Unlock()
	close(s.closed)
	var errs []error
	for _, ln := range s.listeners {
		errs = append(errs, ln.Close())
	}
	s.running.Wait()

	for _, c := range s.connections() {
		c.nudge()
	}
	s.open.Wait() // each connection's own timer bounds this
	for _, l := range s.loops {
		errs = append(errs, l.stop())
	}
	return errors.Join(errs...)
}
