package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/certs"
)

// server is a running serve command.
type server struct {
	started   *serveCmd
	command   *kong.Context
	endpoints []endpoint
	log       *slog.Logger
	certs     *certs.Files // nil without TLS
	broker    *spillway.Broker
	hasUsers  bool
}

func (c *serveCmd) Run(ctx context.Context, command *kong.Context, std *streams) (err error) {
	s := &server{started: c, command: command, log: c.logger(std.err)}
	if s.endpoints, err = c.endpoints(); err != nil {
		return err
	}
	if c.Check {
		_, err := fmt.Fprintf(std.out, "the settings are valid (listeners: %d, users: %d, policies: %d, TLS: %t)\n",
			len(s.endpoints), len(c.users), len(c.policies), c.TLSCert != "")
		return err
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	if ctx.Err() == nil {
		for _, url := range s.broker.URLs() {
			fmt.Fprintln(std.out, "listening on", url)
		}
	}
	var background sync.WaitGroup
	background.Go(func() { returnIdleMemory(ctx, s.broker) })
	for ctx.Err() == nil {
		select {
		case <-std.hangups:
			s.reload(ctx)
		case <-ctx.Done():
		}
	}
	background.Wait()
	if err := s.broker.Close(); err != nil {
		return err
	}
	s.log.Info("stopped")
	return nil
}

func (c *serveCmd) logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.LogLevel)) // the flag takes nothing else
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func (s *server) start(ctx context.Context) (err error) {
	cfg, began := s.started.config(), time.Now()
	cfg.Logger = s.log
	if s.certs, err = s.started.openCerts(s.log); err != nil {
		return err
	}
	if s.certs != nil {
		cfg.TLS = s.certs.Config()
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MemoryLimit + runtimeAllowance)
	}
	if s.broker, err = spillway.Start(cfg); err != nil {
		return s.withRemedy(err)
	}
	s.logSummary(ctx, cfg, time.Since(began))
	s.noteUsers(cfg.Users)
	return nil
}

func (s *server) logSummary(ctx context.Context, cfg spillway.Config, took time.Duration) {
	summary := []any{
		"version", version(), "listeners", strings.Join(s.broker.URLs(), " "), "data", cmp.Or(cfg.DataDir, "in memory"),
		"users", len(cfg.Users), "policies", len(cfg.Policies), "memory_limit", humanize.IBytes(uint64(cfg.MemoryLimit)),
	}
	if cfg.DiskLimit > 0 {
		summary = append(summary, "disk_limit", humanize.IBytes(uint64(cfg.DiskLimit)))
	}
	if cfg.MaxConnections > 0 {
		summary = append(summary, "max_connections", cfg.MaxConnections)
	}
	if cfg.MaxDestinations > 0 {
		summary = append(summary, "max_destinations", cfg.MaxDestinations)
	}
	if c := cfg.Cluster; c.Node != 0 {
		summary = append(summary, "node", c.Node, "replication", s.started.Replication)
	} else if destinations, err := s.destinations(ctx); err == nil { // a signal may have cut it short
		var backlog int64
		for _, d := range destinations {
			backlog += d.Backlog
		}
		summary = append(summary, "destinations", len(destinations), "backlog", backlog)
	}
	s.log.Info("started", append(summary, "took", took.Round(time.Millisecond).String())...)
}

func (s *server) destinations(ctx context.Context) ([]client.DestinationInfo, error) {
	conn, err := s.broker.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Destinations(ctx)
}

// noteUsers warns when there are first users whose passwords could be overheard.
func (s *server) noteUsers(users []spillway.User) {
	var inClear []string
	for _, e := range s.endpoints {
		if e.inClear {
			inClear = append(inClear, "--"+e.flag+" "+e.address)
		}
	}
	hasPassword := slices.ContainsFunc(users, func(u spillway.User) bool { return u.PasswordHash != "" })
	if !s.hasUsers && hasPassword && len(inClear) > 0 {
		s.log.Warn("passwords will cross the network without TLS; see --tls-cert", "listeners", strings.Join(inClear, ", "))
	}
	s.hasUsers = len(users) > 0
}

func (s *server) withRemedy(err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		flag := "that listener"
		for _, e := range s.endpoints {
			if strings.Contains(err.Error(), " "+e.address+":") {
				flag = "--" + e.flag
			}
		}
		return fmt.Errorf("%w; stop the program that has it, or give %s another address or off", err, flag)
	case errors.Is(err, spillway.ErrClustered):
		return fmt.Errorf("%w; start it with --node and --peers, or see \"spillway cluster detach\"", err)
	case errors.Is(err, spillway.ErrLocked):
		return fmt.Errorf("%w; stop that broker, or choose another directory with --data", err)
	}
	return err
}
