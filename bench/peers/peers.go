// Package peers starts other brokers on loopback, for tests and comparisons.
// `make peers` installs them into .tools/.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/spillway-mq/spillway/internal/freeport"
)

// Options sets a peer up.
type Options struct {
	Dir string // an empty directory for its data and log, which the caller removes
	// Synced makes it sync before each confirm, where that is a setting of the server.
	Synced bool
	// Stored makes it write each message to disk, where by default it does not (Redis).
	Stored bool

	// With a certificate, as PEM files, it also takes TLS on [Peer.SecureAddress].
	CertFile, KeyFile, CAFile string
	// With a user, that address needs this login.
	User, Password string
}

// Peer is a running broker.
type Peer struct {
	Address       string            // host:port
	SecureAddress string            // see [Options]
	Other         map[string]string // further listeners, by protocol
	PID           int               // of the process that does the work

	processes []*process
}

type process struct {
	*exec.Cmd
	log    string
	exited chan struct{}
}

// tool returns the path of something that `make peers` installs.
func tool(parts ...string) (string, error) {
	_, here, _, _ := runtime.Caller(0)
	path := filepath.Join(append([]string{filepath.Dir(here), "..", "..", ".tools"}, parts...)...)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; make peers installs it", err)
	}
	return path, nil
}

// freeAddresses returns n loopback addresses that nothing else will be given.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		address, err := freeport.Address()
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// start runs cmd until Stop, with its output in a file of dir, and makes it p's PID.
func (p *Peer) start(cmd *exec.Cmd, dir string) error {
	log, err := os.CreateTemp(dir, filepath.Base(cmd.Path)+"-*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	started := &process{cmd, log.Name(), make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(started.exited)
	}()
	p.processes, p.PID = append(p.processes, started), cmd.Process.Pid
	return nil
}

// await polls ready until it returns nil. If the last process ends first, or
// ctx does, it stops p and returns the end of the log.
func (p *Peer) await(ctx context.Context, ready func() error) error {
	last := p.processes[len(p.processes)-1]
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-last.exited:
		case <-ctx.Done():
		}
		p.Stop()
		log, readErr := os.ReadFile(last.log)
		return fmt.Errorf("%s did not start: %w\n%s", last.Path, errors.Join(err, readErr), log[max(len(log)-4000, 0):])
	}
}

// listening is a test for await.
func listening(address string) func() error {
	return func() error {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// Stop kills the peer's processes, whose data is of no further use.
func (p *Peer) Stop() {
	for _, started := range slices.Backward(p.processes) {
		select {
		case <-started.exited:
		default:
			_ = syscall.Kill(-started.Process.Pid, syscall.SIGKILL)
			<-started.exited
		}
	}
}
