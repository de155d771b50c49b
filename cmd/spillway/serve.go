package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/spillway-mq/spillway"
)

const defaultDataDir = "./spillway-data"

// runtimeAllowance is what the Go runtime may use beyond the memory limit
// before it collects garbage harder.
const runtimeAllowance = 16 << 20

type serveCmd struct {
	Config          string        `env:"SPILLWAY_CONFIG" placeholder:"FILE" help:"YAML with a key for any flag, and the policies of queues and topics. Flags and variables override it."`
	Data            string        `env:"SPILLWAY_DATA" placeholder:"DIR" help:"Where messages are kept (default: ./spillway-data)."`
	InMemory        bool          `env:"SPILLWAY_IN_MEMORY" help:"Use no disk. No message outlives the broker."`
	Listen          []string      `env:"SPILLWAY_LISTEN" default:"127.0.0.1:7420" help:"HOST:PORT, unix:PATH or off. May be repeated."`
	OpenWire        []string      `name:"openwire" env:"SPILLWAY_OPENWIRE" default:"127.0.0.1:61616" help:"The same, for ActiveMQ's Java clients."`
	STOMP           []string      `env:"SPILLWAY_STOMP" default:"127.0.0.1:61613" help:"The same, for STOMP clients."`
	Line            []string      `env:"SPILLWAY_LINE" default:"off" help:"The same, for the line protocol that netcat can speak."`
	AllowAnonymous  bool          `env:"SPILLWAY_ALLOW_ANONYMOUS" help:"Permit an address that other machines can reach. There is no login."`
	MemoryLimit     byteSize      `env:"SPILLWAY_MEMORY_LIMIT" default:"256MiB" help:"A backlog beyond this spills to disk."`
	DiskLimit       byteSize      `env:"SPILLWAY_DISK_LIMIT" placeholder:"SIZE" help:"The most that the data directory may hold (default: what is free)."`
	MaxMessageSize  byteSize      `env:"SPILLWAY_MAX_MESSAGE_SIZE" default:"64MiB" help:"The largest body; never more than half of the memory limit."`
	SubscriberLimit byteSize      `env:"SPILLWAY_SUBSCRIBER_LIMIT" default:"1GiB" help:"How far a topic's consumer may fall behind before it is dropped."`
	HoldTimeout     time.Duration `env:"SPILLWAY_HOLD_TIMEOUT" default:"10s" help:"How long a send waits for room before it is refused."`
	Heartbeat       time.Duration `env:"SPILLWAY_HEARTBEAT" default:"10s" help:"A client is dropped after three of these in which it sends, or reads, nothing."`

	policies []spillway.Policy
}

func (*serveCmd) Help() string {
	return `Prints "listening on URL" for each listener once it is ready. SIGINT or SIGTERM confirms what was accepted and exits with status 0.

Examples:

	spillway serve
	spillway serve --data /var/lib/spillway --memory-limit 1GiB
	spillway serve --config spillway.yaml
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
	for flag, addresses := range map[string][]string{"listen": c.Listen, "openwire": c.OpenWire, "stomp": c.STOMP, "line": c.Line} {
		if len(addresses) == 0 {
			return fmt.Errorf("--%s needs HOST:PORT, unix:PATH or off", flag)
		}
	}
	// Config would take a zero for its default.
	if c.MemoryLimit == 0 || c.MaxMessageSize == 0 || c.SubscriberLimit == 0 || c.HoldTimeout == 0 || c.Heartbeat == 0 {
		return errors.New("--memory-limit, --max-message-size, --subscriber-limit, --hold-timeout and --heartbeat cannot be 0")
	}
	return c.config().Validate()
}

func (c *serveCmd) config() spillway.Config {
	cfg := spillway.Config{
		InMemory:        c.InMemory,
		Listen:          unlessOff(c.Listen),
		OpenWire:        unlessOff(c.OpenWire),
		STOMP:           unlessOff(c.STOMP),
		Line:            unlessOff(c.Line),
		AllowAnonymous:  c.AllowAnonymous,
		Heartbeat:       c.Heartbeat,
		MemoryLimit:     int64(c.MemoryLimit),
		DiskLimit:       int64(c.DiskLimit),
		MaxMessageSize:  int(c.MaxMessageSize),
		SubscriberLimit: int64(c.SubscriberLimit),
		HoldTimeout:     c.HoldTimeout,
		Policies:        c.policies,
	}
	if !c.InMemory {
		cfg.DataDir = cmp.Or(c.Data, defaultDataDir)
	}
	return cfg
}

func unlessOff(addresses []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == "off" })
}

func (c *serveCmd) Run(ctx context.Context, std *streams) error {
	cfg := c.config()
	cfg.Logger = slog.New(slog.NewTextHandler(std.err, nil))
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MemoryLimit + runtimeAllowance)
	}
	broker, err := spillway.Start(cfg)
	if err != nil {
		return withRemedy(err)
	}
	cfg.Logger.Info("started", "version", version(), "data", cmp.Or(cfg.DataDir, "in memory"))
	for _, url := range broker.URLs() {
		fmt.Fprintln(std.out, "listening on", url)
	}
	returnIdleMemory(ctx, broker)
	return broker.Close()
}

// returnIdleMemory gives the system what a burst has left behind, until ctx
// ends. An idle Go program would keep that for minutes. It is not part of the
// broker, since a collection is the business of whoever owns the process.
func returnIdleMemory(ctx context.Context, broker *spillway.Broker) {
	const (
		interval = 2 * time.Second
		busyCPU  = interval / 50
		worthIt  = 4 << 20
	)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var leastSlack int64
	var cpu, cpuAtLook time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		before := cpu
		if cpu = cpuTime(); cpu-before > busyCPU || cpu-cpuAtLook < busyCPU {
			continue // still at work, or nothing has happened
		}
		if slack := memorySlack(ctx, broker); slack < leastSlack+worthIt {
			leastSlack = min(leastSlack, slack)
		} else {
			runtime.GC() // buffer pools take two collections to empty
			debug.FreeOSMemory()
			leastSlack = memorySlack(ctx, broker)
		}
		cpuAtLook = cpuTime()
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// memorySlack returns how much more the runtime holds than the broker accounts
// for, or 0 if the broker does not say.
func memorySlack(ctx context.Context, broker *spillway.Broker) int64 {
	conn, err := broker.Connect(ctx)
	if err != nil {
		return 0
	}
	defer conn.Close()
	stats, err := conn.Stats(ctx)
	if err != nil {
		return 0
	}
	var held runtime.MemStats
	runtime.ReadMemStats(&held)
	return int64(held.Sys-held.HeapReleased) - stats.MemoryUsed
}

func withRemedy(err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w; stop the program that has it, or give that listener (--listen, --openwire, --stomp or --line) another address or off", err)
	case errors.Is(err, spillway.ErrLocked):
		return fmt.Errorf("%w; stop that broker, or choose another directory with --data", err)
	case errors.Is(err, spillway.ErrExposed):
		return fmt.Errorf("%w; listen on 127.0.0.1, or pass --allow-anonymous", err)
	}
	return err
}
