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
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/admin"
	"github.com/spillway-mq/spillway/netio/line"
	"github.com/spillway-mq/spillway/netio/native"
	"github.com/spillway-mq/spillway/netio/openwire"
	"github.com/spillway-mq/spillway/netio/stomp"
)

// Errors of [Start], to test for with errors.Is.
var (
	// ErrLocked means that another broker is using the data directory.
	ErrLocked = disk.ErrLocked
	// ErrExposed means that a listener is not on loopback, and that there
	// are neither [Config.Users] nor [Config.AllowAnonymous].
	ErrExposed = netio.ErrExposed
	// ErrClustered means that the data directory is that of a cluster's node. See [Detach].
	ErrClustered = engine.ErrClustered
	// ErrDamaged means that the data directory needs [Check] and [Repair].
	ErrDamaged = errors.New("cannot recover the data directory")
)

// Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	mu       sync.Mutex // guards engine, and the users and policies in cfg
	cfg      Config
	exposed  bool // whether other machines can reach a listener that needs a login
	engine   *engine.Engine
	dir      disk.FS // nil in memory
	server   *netio.Server
	admin    *admin.Server
	native   *native.Adapter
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
	b.cfg = cfg
	b.native = &native.Adapter{Version: Version()}
	b.protocol = b.native.Open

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
			ln, err := b.listen(p.scheme, address)
			if err != nil {
				return err
			}
			unserved = append(unserved, listener{ln, p.protocol})
		}
	}
	if err := b.startHTTP(); err != nil {
		return err
	}
	err := b.openStore()
	if err != nil {
		return err
	}
	b.closers = append(b.closers, b.native.Close, b.server.Close, b.admin.Drain)
	for len(unserved) > 0 && err == nil {
		err = b.server.Serve(unserved[0].Listener, unserved[0].protocol)
		unserved = unserved[1:]
	}
	return err
}

// listen binds an address of a protocol that has the broker's users, if there are any.
func (b *Broker) listen(scheme, address string) (*netio.Listener, error) {
	address, plain := strings.CutPrefix(strings.TrimSpace(address), "plain:")
	ln, err := netio.Listen(scheme, address, b.cfg.mayBeExposed())
	if err != nil {
		return nil, err
	}
	if !plain && scheme != "line" && ln.Addr().Network() == "tcp" {
		ln.TLS = b.cfg.TLS
	}
	b.exposed, b.urls = b.exposed || ln.Exposed(), append(b.urls, ln.URL())
	return ln, nil
}

type listener struct {
	*netio.Listener
	protocol netio.Protocol
}

// openStore ends with a call to serve.
func (b *Broker) openStore() (err error) {
	cfg := b.cfg
	var peers net.Listener
	if cfg.clustered() {
		if peers, err = cfg.listenForPeers(); err != nil {
			return err
		}
		b.closers = append(b.closers, func() error { _ = peers.Close(); return nil }) // unless the node has
	}
	if !cfg.InMemory {
		dir, err := disk.OpenDir(cfg.DataDir)
		if err != nil {
			return err
		}
		b.closers, b.dir = append(b.closers, dir.Close), dir
	}
	if peers != nil {
		err = b.joinCluster(peers)
	} else {
		err = b.openAlone()
	}
	switch _, damaged := errors.AsType[*disk.DamageError](err); {
	case damaged && peers != nil:
		return fmt.Errorf("%w: %w; start the node on an empty directory, and the others will fill it", ErrDamaged, err)
	case damaged:
		return fmt.Errorf("%w: %w; run \"spillway check %s\" to see what can be salvaged", ErrDamaged, err, cfg.DataDir)
	}
	return err
}

func (b *Broker) openAlone() error {
	e, err := engine.Open(b.engineConfig())
	if err == nil {
		b.closers = append(b.closers, e.Close)
		b.serve(e)
	}
	return err
}

func (b *Broker) engineConfig() engine.Config {
	b.mu.Lock()
	defer b.mu.Unlock()
	settings := b.cfg.engineConfig()
	settings.FS, settings.Observer = b.dir, b.admin.Observer()
	return settings
}

// serve gives clients an engine. A node of a cluster has one after another.
func (b *Broker) serve(e *engine.Engine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cfg := b.cfg; b.server == nil {
		b.server = netio.NewServer(netio.Config{Engine: e, Logger: cfg.Logger, Heartbeat: cfg.heartbeat(), LoginTimeout: cfg.LoginTimeout, MaxConnections: cfg.MaxConnections})
	} else {
		_ = e.Reload(cfg.engineConfig()) // one may have come while it was opening, and is valid
		b.server.Resume(e)
	}
	b.engine = e
	b.admin.Ready(e)
}

// URLs returns what a client dials for each address: those of [Config.Listen],
// then OpenWire's (tcp://), STOMP's, the line protocol's, HTTP's and the probe's.
func (b *Broker) URLs() []string { return slices.Clone(b.urls) }

// Stats describes the broker. It is zero while a node of a cluster opens its directory again.
func (b *Broker) Stats() (stats client.Stats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.engine != nil {
		stats = b.engine.Stats()
		stats.Version = Version()
	}
	return stats
}

// Reload replaces the users and the policies. Whoever loses a right or a password
// is disconnected. After an error nothing has changed.
func (b *Broker) Reload(users []User, policies []Policy) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	cfg := b.cfg
	cfg.Users, cfg.Policies = users, policies
	if err := cfg.Validate(); err != nil {
		return err
	}
	if b.exposed && !cfg.mayBeExposed() {
		return fmt.Errorf("cannot remove the last user, because of a listener: %w", ErrExposed)
	}
	if b.cfg.Users, b.cfg.Policies = users, policies; b.engine == nil {
		return nil
	}
	return b.engine.Reload(cfg.engineConfig())
}

// Connect returns a client connection that uses no socket, needs no login and has
// every right. It ends when the broker closes.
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
