package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/spillway-mq/spillway"
)

// TestScripts runs testdata/script. A script's default addresses are a socket of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			socket := filepath.Join(socketDir(t), "s")
			env.Setenv("SPILLWAY_URL", "unix://"+socket)
			env.Setenv("SPILLWAY_LISTEN", "unix:"+socket)
			env.Setenv("GORACE", noRaceSleep)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"broker": scriptBroker, "fails": scriptFails, "await": scriptAwait},
	})
}

// scriptBroker starts a broker on the script's socket, and on $TCP. Its
// bodies are limited to 16 bytes, unless it is "broker roomy".
func scriptBroker(ts *testscript.TestScript, _ bool, args []string) {
	maxMessageSize := 16
	if len(args) > 0 {
		maxMessageSize = 0
	}
	broker, err := spillway.Start(spillway.Config{
		DataDir:        ts.MkAbs("data"),
		DiskLimit:      16 << 20,
		MaxMessageSize: maxMessageSize,
		Listen:         []string{"127.0.0.1:0", ts.Getenv("SPILLWAY_LISTEN")},
	})
	ts.Check(err)
	ts.Defer(func() { ts.Check(broker.Close()) })
	ts.Setenv("TCP", strings.TrimPrefix(broker.URLs()[0], "spillway://"))
}

// scriptFails is "fails STATUS TEXT ARG...": spillway ARG... must exit with
// STATUS, and print nothing but one line of stderr that holds TEXT.
func scriptFails(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("spillway", args[2:]...)
	want, _ := strconv.Atoi(args[0])
	if got := exitCode(err); got != want || ts.ReadFile("stdout") != "" || !isErrorLine(ts.ReadFile("stderr"), args[1]) {
		ts.Fatalf("got status %d, want %d and one line with %q", got, want, args[1])
	}
}

// scriptAwait is "await PATTERN": it returns once spillway ls prints a match.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern, deadline := regexp.MustCompile(args[0]), time.Now().Add(20*time.Second)
	for ts.Exec("spillway", "ls") != nil || !pattern.MatchString(ts.ReadFile("stdout")) {
		if time.Now().After(deadline) {
			ts.Fatalf("ls never printed %q", args[0])
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func isErrorLine(stderr, text string) bool {
	return strings.HasPrefix(stderr, "spillway: ") && strings.Count(stderr, "\n") == 1 && strings.Contains(stderr, text)
}

func socketDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "spillway") //nolint:usetesting // TempDir's path can be too long for a socket
	if err != nil {
		t.Error(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
