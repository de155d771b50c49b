//go:build interop && linux

package interop

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

var full = flag.Bool("full", false, "run each case at its full size, and every client on ActiveMQ too")

// clients are the versions that interop.mk installs, the newest last.
var clients = []string{"5.7.0", "5.15.16", "5.19.9", "6.3.3"}

// executable builds the spillway binary from this tree, once.
var executable func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "spillway-interop")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	executable = sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "spillway")
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "../../cmd/spillway").CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the broker: %w\n%s", err, out)
		}
		return path, nil
	})
	m.Run()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// logFile returns a file whose end is shown if the test fails.
func logFile(tb testing.TB, of string) *os.File {
	log, err := os.Create(filepath.Join(tb.TempDir(), "log"))
	must(tb, err)
	tb.Cleanup(func() {
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); tb.Failed() {
			tb.Logf("the end of %s's log:\n%s", of, text[max(len(text)-4096, 0):])
		}
	})
	return log
}

// jvm is a program of java/ that is running.
type jvm struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

func classes(client string) string {
	return filepath.Join("..", "..", ".tools", "jms", client, "classes")
}

// startJava runs java with one client's jars, until ctx or the test ends.
func startJava(ctx context.Context, tb testing.TB, client string, args ...string) *jvm {
	tb.Helper()
	if _, err := os.Stat(classes(client)); err != nil {
		tb.Fatalf("%v; make jms builds it", err)
	}
	cmd := exec.CommandContext(ctx, "java", slices.Concat([]string{
		"-cp", classes(client) + ":" + filepath.Join(classes(client), "..", "libs", "*"),
		"-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
	}, args)...)
	cmd.Stderr, cmd.SysProcAttr = logFile(tb, "Java"), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, err := cmd.StdinPipe()
	must(tb, err)
	out, err := cmd.StdoutPipe()
	must(tb, err)
	must(tb, cmd.Start())
	tb.Cleanup(func() { kill(cmd) })
	return &jvm{cmd, in, bufio.NewScanner(out)}
}

// kill is kill -9, for a process that may have ended.
func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
