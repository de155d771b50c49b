package spillway

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/engine"
)

// User is someone who may log in, with their rights. docs/security.md explains them.
type User = engine.User

// HashPassword returns a [User.PasswordHash].
func HashPassword(password string) (string, error) { return engine.HashPassword(password) }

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
	// HTTP has addresses for the dashboard, the API, metrics and health. See also [Broker.Handler].
	HTTP []string
	// HTTPHosts are the names, beside localhost and IP addresses, under which those are reached.
	HTTPHosts []string
	// Pprof serves Go's profiles there too, to admins.
	Pprof bool
	// Probe has addresses for only health, readiness and metrics. They need no
	// login, even where other machines can reach them.
	Probe []string

	// Users, if there are any, are the only ones who may connect over a socket.
	Users []User
	// AllowAnonymous permits an address that other machines can reach although there are no users.
	AllowAnonymous bool
	// TLS, if set, is for every TCP address of Listen, OpenWire, STOMP and HTTP,
	// but for one that starts with "plain:".
	TLS *tls.Config
	// MaxConnections and MaxDestinations are limits below those that memory and descriptors set.
	MaxConnections, MaxDestinations int
	// LoginTimeout is how long a client has to log in, 30 seconds by default.
	LoginTimeout time.Duration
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

	// Cluster, if it has peers, makes the broker one node of several.
	Cluster Cluster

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
	case slices.Contains(slices.Concat(cfg.Listen, cfg.OpenWire, cfg.STOMP, cfg.Line, cfg.HTTP, cfg.Probe), ""):
		return errors.New("an address to listen on is empty")
	case len(cfg.Line) > 0 && len(cfg.Users) > 0:
		return errors.New("the line protocol has no login, so it cannot be open on a broker that has users")
	case cfg.MaxConnections < 0 || cfg.LoginTimeout < 0:
		return errors.New("the limit on connections and the login timeout cannot be negative")
	}
	settings := cfg.engineConfig()
	return cmp.Or(settings.Validate(), cfg.validateCluster())
}

// mayBeExposed reports whether an address may be one that other machines can reach.
func (cfg Config) mayBeExposed() bool { return cfg.AllowAnonymous || len(cfg.Users) > 0 }

func (cfg Config) engineConfig() engine.Config {
	return engine.Config{
		Logger:          cfg.Logger,
		MemoryLimit:     cfg.MemoryLimit,
		DiskLimit:       cfg.DiskLimit,
		MaxBodySize:     cfg.MaxMessageSize,
		SubscriberLimit: cfg.SubscriberLimit,
		HoldTimeout:     cfg.HoldTimeout,
		MaxDestinations: cfg.MaxDestinations,
		Policies:        cfg.Policies,
		Users:           cfg.Users,
	}
}
