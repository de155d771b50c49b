// Package spillway runs a message broker inside a Go program.
//
//	broker, err := spillway.Start(spillway.Config{DataDir: "spillway-data"})
//	if err != nil { ... }
//	defer broker.Close()
//	conn, err := broker.Connect(ctx)
//
// The connection is that of package client, without a socket. An embedded
// broker installs no signal handler, never exits the process, and writes only
// to its data directory and its logger.
package spillway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/line"
	"github.com/spillway-mq/spillway/netio/native"
	"github.com/spillway-mq/spillway/netio/stomp"
	"github.com/spillway-mq/spillway/netio/openwire"
)

// Errors of [Start], to test for with errors.Is.
var (
	// ErrLocked means that another broker is using the data directory.
	ErrLocked = disk.ErrLocked
	// ErrExposed means that a listener is not on loopback, and that
	// [Config.AllowAnonymous] is not set.
	ErrExposed = netio.ErrExposed
	// ErrDamaged means that the data directory needs [Check] and [Repair].
	ErrDamaged = errors.New("cannot recover the data directory")
)

// Policy sets the rules of some queues or topics. docs/messaging.md explains them.
type Policy = engine.Policy

// Config describes a broker. It needs DataDir or InMemory; a zero value in any
// other field takes the default.
type Config struct {
	// DataDir holds persistent messages, and whatever outgrows memory. It is
	// created if need be.
	DataDir string
	// InMemory runs without a disk. No message outlives the broker, and
	// producers are held back once memory is full.
	InMemory bool

	// Listen has addresses for native clients: "host:port" or "unix:PATH".
	// Port 0 takes any free port; see [Broker.URLs]. By default there is none.
	Listen []string
	// OpenWire, STOMP and Line have addresses for those protocols, likewise.
	OpenWire, STOMP, Line []string
	// AllowAnonymous permits an address that other machines can reach.
	AllowAnonymous bool
	// Heartbeat is how often connections are checked, 10 seconds by default.
	// A client is dropped after three in which it sends, or reads, nothing.
	Heartbeat time.Duration

	// MemoryLimit bounds the broker's messages, buffers and bookkeeping, in
	// bytes. The default is 256 MiB.
	MemoryLimit int64
	// DiskLimit bounds DataDir, in bytes. By default only the volume does.
	DiskLimit int64
	// MaxMessageSize bounds a body, in bytes. The default is 64 MiB, and it is
	// never more than half of MemoryLimit.
	MaxMessageSize int
	// SubscriberLimit is how many bytes a topic's consumer may fall behind
	// before it is dropped. The default is 1 GiB, and it is never more than
	// half of the room that there is for messages.
	SubscriberLimit int64
	// HoldTimeout is how long a send waits for room before it is refused. The
	// default is 10 seconds.
	HoldTimeout time.Duration

	// Policies declare queues and topics, and set their rules.
	Policies []Policy

	// Logger gets warnings and errors. The default is slog.Default().
	Logger *slog.Logger
}

// Validate reports a setting that [Start] would refuse.
func (cfg Config) Validate() error {
	switch {
	case cfg.InMemory == (cfg.DataDir != ""):
		return errors.New("a broker needs either a data directory or the in-memory setting")
	case cfg.Heartbeat != 0 && cfg.Heartbeat < time.Millisecond:
		return errors.New("the heartbeat interval must be at least a millisecond")
	case slices.Contains(slices.Concat(cfg.Listen, cfg.OpenWire, cfg.STOMP, cfg.Line), ""):
		return errors.New("an address to listen on is empty")
	}
	settings := cfg.engineConfig()
	return settings.Validate()
}

func (cfg Config) engineConfig() engine.Config {
	return engine.Config{
		Logger:          cfg.Logger,
		MemoryLimit:     cfg.MemoryLimit,
		DiskLimit:       cfg.DiskLimit,
		MaxBodySize:     cfg.MaxMessageSize,
		SubscriberLimit: cfg.SubscriberLimit,
		HoldTimeout:     cfg.HoldTimeout,
		Policies:        cfg.Policies,
	}
}

// Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	server   *netio.Server
	protocol netio.Protocol
	urls     []string
	closers  []func() error // in order of opening
	close    func() error
}

// Start recovers what the data directory holds and opens the listeners.
func Start(cfg Config) (*Broker, error) {
	b := &Broker{}
	b.close = sync.OnceValue(b.closeAll)
	if err := b.start(cfg); err != nil {
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Broker) start(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	adapter := &native.Adapter{Version: Version()}
	b.protocol = adapter.Open

	// Binding comes first, so that a taken port leaves no directory behind.
	var unserved []listener
	defer func() {
		for _, ln := range unserved {
			_ = ln.Close()
		}
	}()
	for _, p := range [...]struct {
		scheme    string
		addresses []string
		protocol  netio.Protocol
	}{
		{"spillway", cfg.Listen, b.protocol},
		{"tcp", cfg.OpenWire, openwire.Protocol(Version())},
		{"stomp", cfg.STOMP, stomp.Protocol(Version())},
		{"line", cfg.Line, line.Protocol()},
	} {
		for _, address := range p.addresses {
			ln, err := netio.Listen(p.scheme, address, cfg.AllowAnonymous)
			if err != nil {
				return err
			}
			unserved, b.urls = append(unserved, listener{ln, p.protocol}), append(b.urls, ln.URL())
		}
	}
	eng, err := b.openEngine(cfg)
	if err != nil {
		return err
	}
	b.server = netio.NewServer(netio.Config{Engine: eng, Logger: cfg.Logger, Heartbeat: cfg.Heartbeat})
	b.closers = append(b.closers, adapter.Close, b.server.Close)
	for len(unserved) > 0 && err == nil {
		err = b.server.Serve(unserved[0].Listener, unserved[0].protocol)
		unserved = unserved[1:]
	}
	return err
}

type listener struct {
	*netio.Listener
	protocol netio.Protocol
}

func (b *Broker) openEngine(cfg Config) (*engine.Engine, error) {
	settings := cfg.engineConfig()
	if !cfg.InMemory {
		dir, err := disk.OpenDir(cfg.DataDir)
		if err != nil {
			return nil, err
		}
		b.closers = append(b.closers, dir.Close)
		settings.FS = dir
	}
	eng, err := engine.Open(settings)
	if _, damaged := errors.AsType[*disk.DamageError](err); damaged {
		return nil, fmt.Errorf("%w: %w; run \"spillway check %s\" to see what can be salvaged", ErrDamaged, err, cfg.DataDir)
	}
	if err != nil {
		return nil, err
	}
	b.closers = append(b.closers, eng.Close)
	return eng, nil
}

// URLs returns what a client dials for each address: those of [Config.Listen],
// then OpenWire's (tcp://), STOMP's and the line protocol's.
func (b *Broker) URLs() []string { return slices.Clone(b.urls) }

// Connect returns a client connection that uses no socket. It ends when the
// broker closes.
func (b *Broker) Connect(ctx context.Context, options ...client.ConnectionOption) (*client.Connection, error) {
	return client.Open(ctx, func(context.Context) (io.ReadWriteCloser, error) { return b.server.Pipe(b.protocol) }, options...)
}

// Close confirms what clients have sent, ends their connections, and leaves
// nothing running. Every call waits for that, and returns the same result.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) closeAll() error {
	var errs []error
	for _, closer := range slices.Backward(b.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// Version returns the version of this module in the running program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/spillway-mq/spillway" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
}
