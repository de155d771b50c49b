package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway/client"
)

// logged is a serve whose JSON log the test reads as it comes.
type logged struct {
	*shell
	cmd *exec.Cmd
	log *bufio.Reader
}

func (sh *shell) serveLogged(args ...string) *logged {
	sh.killBroker()
	r, w := sh.pipe()
	defer w.Close()
	cmd := exec.CommandContext(sh.ctx, "spillway", append([]string{"serve", "--listen", sh.url, "--log-format=json"}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = sh.dir, w, append(os.Environ(), "GORACE="+noRaceSleep)
	sh.ok(cmd.Start())
	sh.Cleanup(func() { _ = cmd.Wait() })
	return &logged{sh, cmd, bufio.NewReader(r)}
}

func (l *logged) expect(texts ...string) {
	l.Helper()
	line, err := l.log.ReadString('\n')
	for _, text := range texts {
		if !json.Valid([]byte(line)) || !strings.Contains(line, text) {
			l.Fatalf("got %q and %v, want %q", line, err, text)
		}
	}
}

func (l *logged) reload(config string) {
	l.write("c.yaml", config)
	l.ok(l.cmd.Process.Signal(syscall.SIGHUP))
}

func (sh *shell) write(name, text string) {
	sh.ok(os.WriteFile(filepath.Join(sh.dir, name), []byte(text), 0o600))
}

func (sh *shell) logsIn(user string) bool {
	conn, err := client.Dial(sh.ctx, sh.url, client.Login(user, "secret"))
	if err == nil {
		sh.ok(conn.Close())
	}
	return err == nil
}

func userEntry(name string) string {
	hash, _ := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	return fmt.Sprintf("- {name: %s, password: %q, admin: true}\n", name, hash)
}

func TestSIGHUPAppliesAllOrNothing(t *testing.T) {
	sh := newShell(t)
	sh.run("a\nb\n", "send", "orders")
	sh.write("c.yaml", "users:\n"+userEntry("ann"))
	l := sh.serveLogged("--config=c.yaml", "--heartbeat=5s")
	l.expect(`"started"`, sh.url, `"users":1`, `"backlog":2`)

	l.reload("heartbeat: 1s\nmemory_limit: 1GiB\ndestinations: [stock]\nusers:\n" + userEntry("bob"))
	l.expect(`"WARN"`, `"settings":"memory_limit"`) // the flag still beats the file's heartbeat
	l.expect(`"reloaded"`, `"policies":1`)
	for config, cause := range map[string]string{
		"users:\n" + userEntry("cy") + "typo: 1":                 "c.yaml: line 3",
		"users:\n" + userEntry("cy") + "tls_cert: a\ntls_key: b": "cannot read a TLS file",
		"": "the last user",
	} {
		l.reload(config)
		l.expect(`"ERROR"`, cause)
	}
	if !sh.logsIn("bob") || sh.logsIn("ann") || sh.logsIn("cy") {
		t.Error("bob alone should log in")
	}
}

// Opening a FIFO holds serve before its recovery until the signals are sent.
func TestSignalsBeforeServeIsReady(t *testing.T) {
	sh := newShell(t)
	sh.run("a\n", "send", "orders")
	sh.ok(syscall.Mkfifo(sh.dir+"/fifo", 0o600))
	l := sh.serveLogged("--config=fifo")
	fifo, err := os.OpenFile(sh.dir+"/fifo", os.O_WRONLY, 0)
	sh.ok(err)
	sh.ok(l.cmd.Process.Signal(syscall.SIGHUP))
	sh.ok(l.cmd.Process.Signal(syscall.SIGTERM))
	sh.ok(fifo.Close())
	sh.ok(l.cmd.Wait())
	sh.serve()
	sh.drain("a\n")
}

func TestSIGHUPWithoutAConfigFile(t *testing.T) {
	l := newShell(t).serveLogged()
	l.expect(`"started"`)
	l.ok(l.cmd.Process.Signal(syscall.SIGHUP))
	l.expect(`"reloaded"`)
	l.ok(l.cmd.Process.Signal(syscall.SIGTERM))
	l.expect(`"stopped"`)
	l.ok(l.cmd.Wait())
}

// This only resolves the wide addresses.
func TestPasswordsInClearAreWarnedOfOnce(t *testing.T) {
	for _, test := range []struct {
		cert, address string
		warnings      int
	}{{"", ":7420", 1}, {"", "127.0.0.1:7420", 0}, {"cert", ":7420", 0}, {"cert", "plain::7420", 1}} {
		cfg, err := parseConfig(t, "users:\n"+userEntry("ann"))
		if err != nil {
			t.Fatal(err)
		}
		off := []string{"off"}
		c := &serveCmd{
			Listen: []string{test.address}, OpenWire: off, STOMP: off, Line: off, HTTP: off, Probe: []string{":9161"},
			TLSCert: test.cert, users: cfg.Users,
		}
		var log bytes.Buffer
		s := &server{log: c.logger(&log)}
		s.endpoints, err = c.endpoints()
		s.noteUsers(c.users)
		s.noteUsers(c.users)
		if err != nil || strings.Count(log.String(), "without TLS") != test.warnings {
			t.Errorf("%+v: %v, %s", test, err, &log)
		}
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	for _, slip := range []string{
		"- {name: a, password: hunter}", "- {name: a, password: x,hunter}", "- {name: a, password:hunter}",
		"- name: a\n  password: *hunter", "- name: a\n  password: &hunter", "- name: a\n  password: !hunter",
		"- name: a\n  password: [hunter]", "- name: a\n  password: {hunter}", "- name: a\n  password: @hunter",
		"- name: a\n  password: \"hunter", "- name: a\n  password: \"\\hunter\"", "- name: a\n  password: a: hunter",
		"- name: a\n    password hunter", "- name: a\n  hunter: a", "- name: a\n  admin: true\n    hunter",
		"- name: a\n  send: x://hunter", "- name: \"hunter\\n\"", "- a:hunter", "- a: hunter", "  a: hunter", "  hunter",
	} {
		_, err := parseConfig(t, "users:\n"+slip)
		if err == nil || strings.Contains(err.Error(), "unter") || !strings.Contains(err.Error(), "line ") {
			t.Errorf("%q: %v", slip, err)
		}
	}
}

func TestPasswdHashesTheFirstLine(t *testing.T) {
	t.Parallel()
	for input, valid := range map[string]bool{" a b": true, " a b\r\nc\r\n": true, "": false, "\n": false, strings.Repeat("x", 5000): false} {
		var out bytes.Buffer
		err := run(t.Context(), []string{"passwd"}, &streams{in: strings.NewReader(input), out: &out})
		if valid && bcrypt.CompareHashAndPassword(bytes.TrimSpace(out.Bytes()), []byte(" a b")) != nil || !valid && exitStatus(err) != exitUsage {
			t.Errorf("%.20q gave %q and %v", input, &out, err)
		}
	}
}

func TestTheSampleConfigIsValid(t *testing.T) {
	sample, err := os.ReadFile("../../examples/deploy/spillway.yaml")
	if cfg, bad := parseConfig(t, string(sample)); err != nil || bad != nil || cfg.DataDir != "/var/lib/spillway" {
		t.Error(err, bad)
	}
}
