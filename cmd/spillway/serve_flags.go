package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/internal/certs"
	"github.com/spillway-mq/spillway/netio"
)

const defaultDataDir = "./spillway-data"

type serveCmd struct {
	Config          string        `env:"SPILLWAY_CONFIG" placeholder:"FILE" help:"YAML with a key for any flag, the users, and the policies of queues and topics. Flags and variables override it."`
	Check           bool          `help:"Validate the settings and exit. Nothing is bound, locked or written."`
	Data            string        `env:"SPILLWAY_DATA" placeholder:"DIR" help:"Where messages are kept (default: ./spillway-data)."`
	InMemory        bool          `env:"SPILLWAY_IN_MEMORY" help:"Use no disk. No message outlives the broker."`
	Listen          []string      `env:"SPILLWAY_LISTEN" default:"127.0.0.1:7420" help:"HOST:PORT, unix:PATH or off. May be repeated."`
	OpenWire        []string      `name:"openwire" env:"SPILLWAY_OPENWIRE" default:"127.0.0.1:61616" help:"The same, for ActiveMQ's Java clients."`
	STOMP           []string      `env:"SPILLWAY_STOMP" default:"127.0.0.1:61613" help:"The same, for STOMP clients."`
	Line            []string      `env:"SPILLWAY_LINE" default:"off" help:"The same, for the line protocol that netcat can speak."`
	HTTP            []string      `name:"http" env:"SPILLWAY_HTTP" default:"127.0.0.1:8161" help:"The same, for the dashboard, the API, metrics and health."`
	HTTPHost        []string      `name:"http-host" env:"SPILLWAY_HTTP_HOST" placeholder:"NAME" help:"A DNS name, beside localhost, under which --http is reached. May be repeated."`
	Probe           []string      `env:"SPILLWAY_PROBE" default:"off" help:"An address for only health, readiness and metrics, with no login."`
	Pprof           bool          `env:"SPILLWAY_PPROF" help:"Serve Go's profiles on --http, to admins."`
	TLSCert         string        `name:"tls-cert" env:"SPILLWAY_TLS_CERT" placeholder:"FILE" help:"A PEM certificate chain. TCP addresses then speak TLS, but for plain:HOST:PORT, --line and --probe."`
	TLSKey          string        `name:"tls-key" env:"SPILLWAY_TLS_KEY" placeholder:"FILE" help:"Its private key."`
	TLSClientCA     string        `name:"tls-client-ca" env:"SPILLWAY_TLS_CLIENT_CA" placeholder:"FILE" help:"Require client certificates that one of these has signed."`
	AllowAnonymous  bool          `env:"SPILLWAY_ALLOW_ANONYMOUS" help:"Permit an address that other machines can reach although there are no users."`
	MemoryLimit     byteSize      `env:"SPILLWAY_MEMORY_LIMIT" default:"256MiB" help:"A backlog beyond this spills to disk."`
	DiskLimit       byteSize      `env:"SPILLWAY_DISK_LIMIT" placeholder:"SIZE" help:"The most that the data directory may hold (default: what is free)."`
	MaxMessageSize  byteSize      `env:"SPILLWAY_MAX_MESSAGE_SIZE" default:"64MiB" help:"The largest body; never more than half of the memory limit."`
	SubscriberLimit byteSize      `env:"SPILLWAY_SUBSCRIBER_LIMIT" default:"1GiB" help:"How far a topic's consumer may fall behind before it is dropped."`
	HoldTimeout     time.Duration `env:"SPILLWAY_HOLD_TIMEOUT" default:"10s" help:"How long a send waits for room before it is refused."`
	Heartbeat       time.Duration `env:"SPILLWAY_HEARTBEAT" placeholder:"10s" help:"A client is dropped after three of these in which it sends, or reads, nothing (default: 10s, and 1s in a cluster)."`
	LoginTimeout    time.Duration `env:"SPILLWAY_LOGIN_TIMEOUT" default:"30s" help:"How long a client has to log in."`
	MaxConnections  count         `env:"SPILLWAY_MAX_CONNECTIONS" placeholder:"N" help:"The most clients at once (default: what memory and descriptors allow)."`
	MaxDestinations count         `env:"SPILLWAY_MAX_DESTINATIONS" placeholder:"N" help:"The most queues and topics (default: what memory allows)."`
	Node            count         `env:"SPILLWAY_NODE" placeholder:"ID" help:"This node's number among --peers."`
	Peers           []string      `env:"SPILLWAY_PEERS" placeholder:"ID=HOST:PORT" help:"Where the nodes of a cluster reach each other, this one included."`
	PeerListen      string        `env:"SPILLWAY_PEER_LISTEN" placeholder:"HOST:PORT" help:"The address to bind for them (default: this node's own in --peers)."`
	ClusterSecret   string        `env:"SPILLWAY_CLUSTER_SECRET" placeholder:"TEXT" help:"What the nodes know each other by; it turns TLS on between them. Give it in the environment or the file."`
	Replication     string        `env:"SPILLWAY_REPLICATION" default:"sync" enum:"sync,async" help:"sync confirms once a majority has synced. async confirms a plain send once the leader has, so a failover can lose it."`
	LogLevel        string        `env:"SPILLWAY_LOG_LEVEL" default:"info" enum:"debug,info,warn,error" help:"The least that is logged: debug, info, warn or error."`
	LogFormat       string        `env:"SPILLWAY_LOG_FORMAT" default:"text" enum:"text,json" help:"How the log on stderr is written: text or json."`

	policies []spillway.Policy
	users    []spillway.User
}

func (*serveCmd) Help() string {
	return `Prints "listening on URL" for each listener once it is ready. SIGINT or SIGTERM confirms what was accepted and exits with status 0. SIGHUP reloads users, policies and certificates.

Examples:

	spillway serve
	spillway serve --data /var/lib/spillway --memory-limit 1GiB
	spillway serve --config spillway.yaml
	spillway serve --config spillway.yaml --check
	spillway serve --in-memory --listen unix:/tmp/spillway.sock`
}

func (c *serveCmd) Validate(command *kong.Context) error {
	if c.Config != "" {
		return c.loadConfig(command)
	}
	return c.validate()
}

func (c *serveCmd) validate() error {
	if c.InMemory && c.Data != "" {
		return errors.New("--data and --in-memory cannot be used together")
	}
	// Config would take a zero for its default.
	if c.MemoryLimit == 0 || c.MaxMessageSize == 0 || c.SubscriberLimit == 0 || c.HoldTimeout == 0 || c.LoginTimeout == 0 {
		return errors.New("--memory-limit, --max-message-size, --subscriber-limit, --hold-timeout and --login-timeout cannot be 0")
	}
	if _, err := parsePeers(c.Peers); err != nil {
		return err
	}
	cfg := c.config()
	if err := cfg.Validate(); errors.Is(err, spillway.ErrNoSecret) {
		return fmt.Errorf("%w; give each node the same SPILLWAY_CLUSTER_SECRET", err)
	} else if err != nil {
		return err
	}
	if info, err := os.Stat(cfg.DataDir); err == nil && !info.IsDir() || errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("--data: %s is not a directory", cfg.DataDir)
	}
	if _, err := c.endpoints(); err != nil {
		return err
	}
	_, err := c.openCerts(slog.New(slog.DiscardHandler))
	return err
}

// openCerts returns nil if there is no TLS.
func (c *serveCmd) openCerts(log *slog.Logger) (*certs.Files, error) {
	if c.TLSCert+c.TLSKey+c.TLSClientCA == "" {
		return nil, nil
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	return certs.Open(c.TLSCert, c.TLSKey, c.TLSClientCA, log)
}

// endpoint is an address that serve will bind.
type endpoint struct {
	flag, address string
	resolved      net.Addr
	// inClear means that a password sent to it could cross a network without TLS.
	inClear bool
}

// endpoints resolves the addresses, and binds none.
func (c *serveCmd) endpoints() ([]endpoint, error) {
	var all []endpoint
	for _, l := range [...]struct {
		flag, scheme string
		addresses    []string
	}{
		{"listen", "spillway", c.Listen}, {"openwire", "tcp", c.OpenWire}, {"stomp", "stomp", c.STOMP},
		{"line", "line", c.Line}, {"http", "http", c.HTTP}, {"probe", "http", c.Probe},
	} {
		if len(l.addresses) == 0 {
			return nil, fmt.Errorf("--%s needs HOST:PORT, unix:PATH or off", l.flag)
		}
		hasLogin := l.flag != "probe"
		for _, address := range unlessOff(l.addresses) {
			var plain bool
			if hasLogin { // a probe has no TLS to opt out of
				address, plain = strings.CutPrefix(strings.TrimSpace(address), "plain:")
			}
			resolved, err := netio.Resolve(l.scheme, address, !hasLogin || c.AllowAnonymous || len(c.users) > 0)
			if errors.Is(err, netio.ErrExposed) {
				err = fmt.Errorf("%w; listen on 127.0.0.1, add users to the config file, or pass --allow-anonymous", err)
			}
			if err != nil {
				return nil, fmt.Errorf("--%s: cannot listen on %s: %w", l.flag, address, err)
			}
			if i := slices.IndexFunc(all, func(e endpoint) bool { return collide(e.resolved, resolved) }); i >= 0 {
				return nil, fmt.Errorf("--%s %s and --%s %s cannot both be bound", all[i].flag, all[i].address, l.flag, address)
			}
			tcp, _ := resolved.(*net.TCPAddr)
			inClear := hasLogin && tcp != nil && !tcp.IP.IsLoopback() && (plain || c.TLSCert == "")
			all = append(all, endpoint{l.flag, address, resolved, inClear})
		}
	}
	return all, nil
}

func collide(a, b net.Addr) bool {
	x, _ := a.(*net.TCPAddr)
	y, _ := b.(*net.TCPAddr)
	if x == nil || y == nil {
		return a.String() == b.String()
	}
	isAny := func(ip net.IP) bool { return ip == nil || ip.IsUnspecified() }
	return x.Port != 0 && x.Port == y.Port && (x.IP.Equal(y.IP) || isAny(x.IP) || isAny(y.IP))
}

func (c *serveCmd) config() spillway.Config {
	cfg := spillway.Config{
		InMemory:        c.InMemory,
		Listen:          unlessOff(c.Listen),
		OpenWire:        unlessOff(c.OpenWire),
		STOMP:           unlessOff(c.STOMP),
		Line:            unlessOff(c.Line),
		HTTP:            unlessOff(c.HTTP),
		HTTPHosts:       c.HTTPHost,
		Probe:           unlessOff(c.Probe),
		Pprof:           c.Pprof,
		Users:           c.users,
		MaxConnections:  int(c.MaxConnections),
		MaxDestinations: int(c.MaxDestinations),
		LoginTimeout:    c.LoginTimeout,
		AllowAnonymous:  c.AllowAnonymous,
		Heartbeat:       c.Heartbeat,
		MemoryLimit:     int64(c.MemoryLimit),
		DiskLimit:       int64(c.DiskLimit),
		MaxMessageSize:  int(c.MaxMessageSize),
		SubscriberLimit: int64(c.SubscriberLimit),
		HoldTimeout:     c.HoldTimeout,
		Policies:        c.policies,
	}
	peers, _ := parsePeers(c.Peers) // validate has
	cfg.Cluster = spillway.Cluster{Node: uint64(c.Node), Peers: peers, Listen: c.PeerListen, Secret: c.ClusterSecret, Async: c.Replication == "async"}
	if !c.InMemory {
		cfg.DataDir = cmp.Or(c.Data, defaultDataDir)
	}
	return cfg
}

func unlessOff(addresses []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return strings.EqualFold(strings.TrimSpace(address), "off") })
}

func parsePeers(list []string) (peers map[uint64]string, err error) {
	for _, text := range list {
		node, address, err := parseMember(text)
		if err != nil {
			return nil, fmt.Errorf("--peers: %w", err)
		}
		if peers == nil {
			peers = map[uint64]string{}
		} else if peers[node] != "" {
			return nil, fmt.Errorf("--peers has node %d twice", node)
		}
		peers[node] = address
	}
	return peers, nil
}

func parseMember(text string) (node uint64, address string, err error) {
	number, address, found := strings.Cut(text, "=")
	if node, err = strconv.ParseUint(strings.TrimSpace(number), 10, 64); err != nil || !found {
		return 0, "", fmt.Errorf("expected ID=HOST:PORT, such as 1=10.0.0.1:7430, not %.80q", text)
	}
	return node, strings.TrimSpace(address), nil
}
