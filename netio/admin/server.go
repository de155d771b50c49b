// Package admin is the broker's HTTP side: health, metrics, the JSON API and the
// dashboard. docs/http.md describes them.
//
// A [Server] exists before its engine does, so that health answers during recovery.
package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

const (
	// These two bound what is outside the memory budget, which health must not
	// depend on. Many short headers take twenty times their size once parsed.
	maxConnections = 256 // of one listener
	maxHeaderSize  = 8 << 10
	// requestTimeout bounds a request's work, and then the writing of its answer.
	requestTimeout = 30 * time.Second
	// stopTimeout is how long requests get to finish when the broker stops.
	stopTimeout = time.Second
)

// Config sets up a [Server].
type Config struct {
	Version string
	Logger  *slog.Logger
	// Hosts are the names, beside localhost and IP addresses, that a request may ask for.
	Hosts []string
	Pprof bool
	// LoginTimeout is how long a request's headers may take.
	LoginTimeout time.Duration
}

// Server answers HTTP requests about one engine.
type Server struct {
	cfg     Config
	started time.Time
	tenure  atomic.Pointer[tenure] // nil during recovery
	recovery
	metrics *metrics

	// Changes may wait for room, so they have slots of their own.
	reading, changing chan struct{}

	admitting sync.RWMutex // orders a new client before or after stopping, or the end of a tenure
	stopping  atomic.Bool
	clients   sync.WaitGroup
	ended     context.Context // done once requests have had their time to finish
	end       func()

	servers []*http.Server
	serving sync.WaitGroup
}

// tenure is the time of one engine. A node of a cluster has one after another,
// and each counts from zero.
type tenure struct {
	engine *engine.Engine
	census census
	labels labels // the lock of the server's metrics guards it
	over   context.Context
	end    func()
}

// New returns a server that reports a recovery until [Server.Ready].
func New(cfg Config) *Server {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	s := &Server{cfg: cfg, started: time.Now(), reading: make(chan struct{}, 16), changing: make(chan struct{}, 64)}
	s.ended, s.end = context.WithCancel(context.Background())
	s.metrics = newMetrics()
	s.watchRecovery()
	return s
}

// Observer returns what the engine must be opened with.
func (s *Server) Observer() engine.Observer { return observer{&s.recovery, s.metrics} }

type observer struct {
	*recovery
	*metrics
}

// Ready says that e has recovered, and that the broker takes connections. With
// nil it is recovering again, and the last engine may close once Ready returns.
func (s *Server) Ready(e *engine.Engine) {
	s.endRecovery()
	var next *tenure
	if e != nil {
		next = &tenure{engine: e}
		next.over, next.end = context.WithCancel(context.Background())
	}
	s.admitting.Lock()
	defer s.admitting.Unlock()
	if last := s.tenure.Swap(next); last != nil {
		last.end()
		s.clients.Wait()
	}
}

// Serve takes over ln. It is not safe for concurrent use with itself or with Close.
func (s *Server) Serve(ln *netio.Listener, handler http.Handler) {
	var open atomic.Int64
	server := &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    maxHeaderSize,
		ReadHeaderTimeout: cmp.Or(s.cfg.LoginTimeout, netio.DefaultLoginTimeout),
		IdleTimeout:       time.Minute,
		// Peers decide how often this is written to, as with a failed handshake.
		ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelDebug),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > maxConnections {
				_ = c.Close()
			}
		},
	}
	var accepted net.Listener = ln
	if ln.TLS != nil {
		accepted = tls.NewListener(ln, ln.TLS)
	}
	s.servers = append(s.servers, server)
	s.serving.Go(func() {
		if err := server.Serve(accepted); !errors.Is(err, http.ErrServerClosed) {
			s.cfg.Logger.Error("an HTTP listener has failed", "listener", ln.URL(), "error", err)
		}
	})
}

// Drain fails readiness and ends the requests' work, after which the engine may
// close. Health still answers.
func (s *Server) Drain() error {
	s.admitting.Lock()
	s.stopping.Store(true)
	s.admitting.Unlock()
	defer time.AfterFunc(stopTimeout, s.end).Stop()
	s.clients.Wait()
	s.end()
	return nil
}

// Close drains the server, if that has not been done, and closes its listeners.
func (s *Server) Close() error {
	s.endRecovery()
	err := s.Drain()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	for _, server := range s.servers {
		if server.Shutdown(ctx) != nil {
			err = errors.Join(err, server.Close())
		}
	}
	s.serving.Wait()
	return err
}
