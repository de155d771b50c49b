package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// noRaceSleep spares each child a second at exit under the race detector.
const noRaceSleep = "atexit_sleep_ms=0"

// shell runs the command as real processes, around a broker on a socket of its own.
type shell struct {
	*testing.T
	ctx    context.Context
	dir    string
	url    string
	broker *child
}

type child struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	sh := &shell{T: t, dir: socketDir(t)}
	var cancel context.CancelFunc
	sh.ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	sh.url = "unix://" + sh.dir + "/s"
	sh.serve()
	return sh
}

func (sh *shell) ok(err error) {
	sh.Helper()
	if err != nil {
		sh.Fatal(err)
	}
}

// start runs a command in the background. With no stdout, the child keeps its output.
func (sh *shell) start(stdin io.Reader, stdout io.Writer, args ...string) *child {
	sh.Helper()
	c := &child{Cmd: exec.CommandContext(sh.ctx, "spillway", args...)}
	c.Env = append(os.Environ(), "SPILLWAY_URL="+sh.url, "GORACE="+noRaceSleep)
	if stdout == nil {
		stdout = &c.stdout
	}
	c.Dir, c.Stdin, c.Stdout, c.Stderr = sh.dir, stdin, stdout, &c.stderr
	sh.ok(c.Start())
	sh.Cleanup(func() { _ = c.Wait() })
	return c
}

func (sh *shell) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	sh.ok(err)
	sh.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// follow is start for a command whose output the test reads as it comes.
func (sh *shell) follow(args ...string) (*child, *bufio.Reader) {
	sh.Helper()
	r, w := sh.pipe()
	defer w.Close()
	return sh.start(nil, w, args...), bufio.NewReader(r)
}

func (sh *shell) expectLine(out *bufio.Reader, want string) {
	sh.Helper()
	if got, err := out.ReadString('\n'); got != want+"\n" {
		sh.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func (sh *shell) serve() {
	sh.Helper()
	var out *bufio.Reader
	sh.broker, out = sh.follow("serve", "--listen", sh.url, "--disk-limit", "64MiB")
	sh.expectLine(out, "listening on "+sh.url)
}

func (sh *shell) killBroker() {
	sh.Helper()
	sh.ok(sh.broker.Process.Kill())
	_ = sh.broker.Wait()
}

func (sh *shell) succeeds(c *child) string {
	sh.Helper()
	if err := c.Wait(); err != nil {
		sh.Fatalf("%v: %v\n%s", c.Args, err, &c.stderr)
	}
	return c.stdout.String()
}

func (sh *shell) fails(c *child, status int, text string) {
	sh.Helper()
	if err := c.Wait(); exitCode(err) != status || !isErrorLine(c.stderr.String(), text) {
		sh.Fatalf("%v: %v with %q, want status %d and one line with %q", c.Args, err, &c.stderr, status, text)
	}
}

func (sh *shell) run(stdin string, args ...string) string {
	sh.Helper()
	return sh.succeeds(sh.start(strings.NewReader(stdin), nil, args...))
}

// drain checks that the queue "orders" holds exactly these lines.
func (sh *shell) drain(want string) {
	sh.Helper()
	if got := sh.run("", "receive", "orders", "--count", fmt.Sprint(sh.backlog())); got != want {
		sh.Fatalf("got %d bytes, %.60q; want %d, %.60q", len(got), got, len(want), want)
	}
}

func (sh *shell) connect() *client.Connection {
	sh.Helper()
	conn, err := client.Dial(sh.ctx, sh.url, client.ReconnectFor(0))
	sh.ok(err)
	sh.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (sh *shell) backlog() (total int64) {
	sh.Helper()
	all, err := sh.connect().Destinations(sh.ctx)
	sh.ok(err)
	for _, d := range all {
		total += d.Backlog
	}
	return total
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

func numberedLines(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}

func TestPipedLinesSurviveAKillInOrder(t *testing.T) {
	sh, lines := newShell(t), numberedLines(100_000)
	sh.run(lines, "send", "orders")
	sh.run("", "send", "orders", "--persistent=false", "gone")
	sh.killBroker()
	sh.serve()
	sh.drain(lines)

	sh.killBroker() // what receive has acknowledged is final
	sh.serve()
	sh.drain("")
}

func TestUnacknowledgedMessagesSurviveAKillMarked(t *testing.T) {
	sh := newShell(t)
	sh.run(numberedLines(1000), "send", "orders")
	for _, redelivered := range []bool{false, true} {
		consumer, err := sh.connect().Session(client.ClientAck()).Consumer(sh.ctx, client.Queue("orders"))
		sh.ok(err)
		for n := range 1000 {
			m, err := consumer.Receive(sh.ctx)
			if sh.ok(err); string(m.Body) != fmt.Sprint(n) || (m.Redeliveries > 0) != redelivered {
				t.Fatalf("message %d is %q, with %d redeliveries", n, m.Body, m.Redeliveries)
			}
		}
		sh.killBroker()
		sh.serve()
	}
}

func TestServeStopsCleanlyOnASignal(t *testing.T) {
	sh := newShell(t)
	sh.run("kept", "send", "orders")
	for _, sig := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		sh.run("", "send", "other", "ready")
		receiver, out := sh.follow("receive", "other")
		sh.expectLine(out, "ready")
		for sh.backlog() > 1 {
			time.Sleep(time.Millisecond)
		}
		sh.ok(sh.broker.Process.Signal(sig))
		sh.succeeds(sh.broker)
		sh.fails(receiver, exitFailure, "shutting down")
		if _, err := os.Lstat(sh.dir + "/s"); err == nil {
			t.Error("the socket is left behind")
		}
		sh.serve()
	}
	sh.drain("kept\n")
}

func TestReceiveIntoAClosedPipeLosesNothing(t *testing.T) {
	sh, lines := newShell(t), numberedLines(30_000)
	sh.run(lines, "send", "orders")
	r, w := sh.pipe()
	sh.ok(r.Close())
	sh.fails(sh.start(nil, w, "receive", "orders"), exitFailure, "cannot print")
	sh.drain(lines)
}

func TestInterruptedReceiveAcknowledgesExactlyWhatItPrinted(t *testing.T) {
	sh, lines := newShell(t), numberedLines(50_000) // more than a pipe holds
	sh.run(lines, "send", "orders")
	receiver, out := sh.follow("receive", "orders")
	_, err := out.Peek(1)
	sh.ok(err)
	sh.ok(receiver.Process.Signal(os.Interrupt))
	printed, err := io.ReadAll(out)
	sh.ok(err)
	sh.succeeds(receiver)
	sh.drain(strings.TrimPrefix(lines, string(printed)))
}

func TestSendThatIsCutShortSaysWhereToResume(t *testing.T) {
	sh := newShell(t)
	_, out := sh.follow("receive", "orders")
	for _, cut := range []struct {
		cause string
		do    func(sender *child)
	}{
		{"interrupted before the end of the input", func(sender *child) { sh.ok(sender.Process.Signal(os.Interrupt)) }},
		{"shutting down", func(*child) { sh.ok(sh.broker.Process.Signal(syscall.SIGTERM)) }},
	} {
		r, w := sh.pipe()
		sender := sh.start(r, nil, "send", "orders")
		for _, line := range []string{"a", "b"} { // a line does not wait for the next
			fmt.Fprintln(w, line)
			sh.expectLine(out, line)
		}
		cut.do(sender)
		sh.fails(sender, exitFailure, cut.cause+" (messages confirmed: 2)")
	}
}

func TestSendReadsFilesAsPeopleSaveThem(t *testing.T) {
	sh := newShell(t)
	for _, input := range []string{
		"a\n\né\n",
		"a\r\n\r\né",
		"\xef\xbb\xbfa\r\n\r\né\r\n",
		"\xff\xfea\x00\r\x00\n\x00\r\x00\n\x00\xe9\x00",
	} {
		sh.run(input, "send", "orders")
		sh.drain("a\n\né\n")
	}
	sh.run("", "send", "orders")
	sh.run("\xef\xbb\xbf", "send", "orders")
	sh.drain("")
}

func TestBytesThatAreNotTextPassUnchanged(t *testing.T) {
	sh, long := newShell(t), strings.Repeat("x", 1<<20)+"\n"
	sh.run("", "send", "orders", "caf\xe9", "\x1b[2J")
	sh.run("\xf0\x00\rb\n"+long, "send", "orders")
	sh.drain("caf\xe9\n\x1b[2J\n\xf0\x00\rb\n" + long)
	sh.fails(sh.start(nil, nil, "send", "caf\xe9", "a"), exitUsage, "not printable")
}
