//go:build interop && linux

package interop

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/bench/peers"
)

// broker is Spillway or ActiveMQ, in a process that ends with the test.
type broker struct {
	name                    string
	openwire, stomp, native string // host:port; only Spillway has the last
	pid                     int
	restart                 func() error // kills it, and starts it on the same ports and data
}

func startActiveMQ(ctx context.Context, tb testing.TB) (*broker, error) {
	options := peers.Options{Dir: tb.TempDir(), Synced: true}
	p, err := peers.ActiveMQ(ctx, options)
	if err != nil {
		return nil, err
	}
	tb.Cleanup(p.Stop)
	return &broker{
		name: "activemq", openwire: p.Address, stomp: p.Other["stomp"], pid: p.PID,
		restart: func() error { return peers.RestartActiveMQ(ctx, p, options) },
	}, nil
}

func startSpillway(ctx context.Context, tb testing.TB, flags ...string) (*broker, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	const anyPort = "127.0.0.1:0"
	b := &broker{name: "spillway", openwire: anyPort, stomp: anyPort, native: anyPort}
	dir, log := tb.TempDir(), logFile(tb, "Spillway")
	var running *exec.Cmd
	stop := func() {
		if running != nil {
			kill(running)
		}
	}
	tb.Cleanup(stop)
	b.restart = func() error {
		stop()
		cmd := exec.CommandContext(ctx, path, append([]string{
			"serve", "--data", dir, "--listen", b.native, "--openwire", b.openwire, "--stomp", b.stomp, "--http", "off",
		}, flags...)...)
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SPILLWAY_") })
		cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		running, b.pid = cmd, cmd.Process.Pid
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		return b.readAddresses(bufio.NewScanner(out))
	}
	return b, b.restart()
}

// readAddresses returns once Spillway has announced every listener.
func (b *broker) readAddresses(out *bufio.Scanner) error {
	awaited := map[string]*string{"spillway": &b.native, "tcp": &b.openwire, "stomp": &b.stomp}
	for len(awaited) > 0 {
		if !out.Scan() {
			return fmt.Errorf("the broker ended with %d listeners to open", len(awaited))
		}
		scheme, address, _ := strings.Cut(strings.TrimPrefix(out.Text(), "listening on "), "://")
		if field := awaited[scheme]; field != nil {
			*field = address
			delete(awaited, scheme)
		}
	}
	return nil
}
