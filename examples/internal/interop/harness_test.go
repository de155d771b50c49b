//go:build interop

// Package interop runs the examples in other languages as README.md does,
// against the spillway binary. "make interop-examples" builds them first.
package interop

import (
	"bufio"
	"context"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

const (
	built  = "../../../.tools/examples/"
	python = built + "venv/bin/python"
	// patience bounds every process and every wait.
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	for dir, program := range map[string]string{"../../..": "./cmd/spillway", "../..": "./sidecar"} {
		bin, err := filepath.Abs(built + "bin")
		if err != nil {
			log.Fatal(err)
		}
		if out, err := exec.Command("go", "build", "-C", dir, "-o", bin+"/", program).CombinedOutput(); err != nil {
			log.Fatalf("%v\n%s", err, out)
		}
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// process is a program that ends with the test. It blocks once it has written
// a pipe's worth more than the test has read.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *bufio.Reader
}

func start(t *testing.T, input io.Reader, command ...string) *process {
	t.Helper()
	cmd := exec.CommandContext(bounded(t), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
	cmd.Stdin, cmd.Stderr = input, t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // WildFly is the child of a script
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &process{t, cmd, bufio.NewReader(output)}
}

func (p *process) line() string {
	p.t.Helper()
	line, err := p.output.ReadString('\n')
	if err != nil {
		p.t.Fatalf("%v ended early: %v", p.cmd.Args, p.cmd.Wait())
	}
	return strings.TrimSuffix(line, "\n")
}

// finish returns the rest of the output, and requires an exit status.
func (p *process) finish(status int) (lines []string) {
	p.t.Helper()
	rest, err := io.ReadAll(p.output)
	must(p.t, err)
	for line := range strings.Lines(string(rest)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v ended with %v, want status %d\n%s", p.cmd.Args, err, status, strings.Join(lines, "\n"))
	}
	return lines
}

func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Cancel())
	_ = p.cmd.Wait()
}

// killMidLine kills p once it has begun another line.
func (p *process) killMidLine() {
	p.t.Helper()
	_, err := p.output.Peek(1)
	must(p.t, err)
	p.kill()
}

type broker struct {
	*process
	urls map[string]string // by scheme
}

func serve(t *testing.T, dir string) broker {
	t.Helper()
	const free = "127.0.0.1:0"
	p := start(t, nil, built+"bin/spillway", "serve", "--data", dir, "--http", "off", "--listen", free, "--openwire", free, "--stomp", free)
	urls := map[string]string{}
	for urls["spillway"] == "" || urls["tcp"] == "" || urls["stomp"] == "" {
		if url, ok := strings.CutPrefix(p.line(), "listening on "); ok {
			scheme, _, _ := strings.Cut(url, ":")
			urls[scheme] = url
		}
	}
	return broker{p, urls}
}

func (b broker) dial() *client.Connection {
	b.t.Helper()
	conn, err := client.Dial(bounded(b.t), b.urls["spillway"])
	must(b.t, err)
	b.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// awaitSettled waits until every message has been acknowledged, none as a dead letter.
func (b broker) awaitSettled() {
	b.t.Helper()
	conn := b.dial()
	defer conn.Close()
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		all, err := conn.Destinations(b.t.Context())
		must(b.t, err)
		settled := true
		for _, d := range all {
			settled = settled && d.Backlog == 0
		}
		if settled {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("messages remain: %+v", all)
		}
	}
}
