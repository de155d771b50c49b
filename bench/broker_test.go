//go:build linux

package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// broker is "spillway serve" as a child process, with a data directory that
// outlives its restarts. Its methods fail the test on an error, so they belong
// to the test's goroutine.
type broker struct {
	testing.TB
	ctx       context.Context // ends a test that hangs
	dir       string
	flags     []string
	listen    string
	openFiles int // if set, the child's ulimit -n
	logPath   string

	cmd      *exec.Cmd // nil while it is down
	stdout   io.Reader
	launched time.Time
	url      string
}

// newBroker returns a broker that has yet to start.
func newBroker(tb testing.TB, flags ...string) *broker {
	scratch := tb.TempDir()
	ctx, cancel := context.WithTimeout(tb.Context(), sized(90*time.Second, 5*time.Minute))
	b := &broker{TB: tb, ctx: ctx, dir: filepath.Join(scratch, "data"), flags: flags, listen: "127.0.0.1:0", logPath: filepath.Join(scratch, "log")}
	tb.Cleanup(func() {
		cancel()
		if b.cmd != nil {
			b.kill()
		}
		if tb.Failed() {
			log, _ := os.ReadFile(b.logPath)
			tb.Logf("the end of the broker's log:\n%s", log[max(len(log)-4096, 0):])
		}
	})
	return b
}

func serve(tb testing.TB, flags ...string) *broker {
	tb.Helper()
	b := newBroker(tb, flags...)
	b.start()
	return b
}

// policyFile writes a config file that gives one destination a policy.
func policyFile(tb testing.TB, d client.Destination, settings ...string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "spillway.yaml")
	must(tb, os.WriteFile(path, fmt.Appendf(nil, "destinations: [{name: %q, %s}]\n", d, strings.Join(settings, ", ")), 0o600))
	return path
}

// launch starts the process, and does not wait for it to recover.
func (b *broker) launch() {
	b.Helper()
	args := append([]string{executable, "serve", "--data", b.dir, "--listen", b.listen, "--openwire", "off", "--stomp", "off", "--http", "off"}, b.flags...)
	if b.openFiles > 0 {
		args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, b.openFiles)}, args...)
	}
	log, err := os.OpenFile(b.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(b, err)
	defer log.Close()

	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SPILLWAY_") })
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	b.stdout, err = cmd.StdoutPipe()
	must(b, err)
	b.launched = time.Now()
	must(b, cmd.Start())
	b.cmd = cmd
}

// start returns once the broker listens.
func (b *broker) start() {
	b.Helper()
	b.launch()
	process := b.cmd.Process
	defer context.AfterFunc(b.ctx, func() { _ = process.Kill() })()
	line, err := bufio.NewReader(b.stdout).ReadString('\n')
	var ok bool
	if b.url, ok = strings.CutPrefix(strings.TrimSpace(line), "listening on "); !ok {
		b.Fatalf("the broker did not start: %q, %v", line, err)
	}
}

// kill is kill -9. It fails the test if the broker had already died.
func (b *broker) kill() {
	b.Helper()
	if state := b.signal(syscall.SIGKILL); state.Exited() {
		b.Errorf("the broker had ended by itself: %v", state)
	}
}

// stop asks the broker to exit, and requires that it does so cleanly.
func (b *broker) stop() {
	b.Helper()
	if state := b.signal(syscall.SIGTERM); !state.Success() {
		b.Fatalf("the broker did not stop cleanly: %v", state)
	}
}

func (b *broker) signal(sig os.Signal) *os.ProcessState {
	cmd := b.cmd
	b.cmd = nil
	_ = cmd.Process.Signal(sig) // its state tells what happened
	defer context.AfterFunc(b.ctx, func() { _ = cmd.Process.Kill() })()
	_ = cmd.Wait()
	return cmd.ProcessState
}

func (b *broker) crashAndRestart() {
	b.Helper()
	b.kill()
	b.start()
}

func (b *broker) connect() *client.Connection {
	b.Helper()
	conn, err := client.Dial(b.ctx, b.url, client.ReconnectFor(0)) // a restart changes the port
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (b *broker) producer(to client.Destination) *client.Producer {
	b.Helper()
	p, err := b.connect().Session().Producer(b.ctx, to)
	must(b, err)
	return p
}

func (b *broker) consumer(s *client.Session, from client.Destination, options ...client.ConsumerOption) *client.Consumer {
	b.Helper()
	c, err := s.Consumer(b.ctx, from, append(options, client.Borrow())...)
	must(b, err)
	return c
}

func (b *broker) stats() client.Stats {
	b.Helper()
	conn := b.connect()
	defer conn.Close()
	stats, err := conn.Stats(b.ctx)
	must(b, err)
	return stats
}

func (b *broker) destinations() []client.DestinationInfo {
	b.Helper()
	conn := b.connect()
	defer conn.Close()
	all, err := conn.Destinations(b.ctx)
	must(b, err)
	return all
}

func (b *broker) destination(d client.Destination) client.DestinationInfo {
	b.Helper()
	all := b.destinations()
	i := slices.IndexFunc(all, func(info client.DestinationInfo) bool { return info.Destination == d })
	if i < 0 {
		b.Fatalf("the broker has no %v", d)
	}
	return all[i]
}

// expectBacklog checks how many messages all destinations hold together.
func (b *broker) expectBacklog(want int) {
	b.Helper()
	got := 0
	for _, d := range b.destinations() {
		got += int(d.Backlog)
	}
	if got != want {
		b.Fatalf("the broker holds %d messages, want %d", got, want)
	}
}
