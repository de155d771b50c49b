package loadgen

import (
	"errors"
	"strings"
	"testing"
)

func TestTargetNames(t *testing.T) {
	for url, want := range map[string]string{
		"local":                               "local",
		"inproc?label=embedded&prefetch=5":    "embedded",
		"NATS://ann:hunter2@127.0.0.1:4222/":  "nats://127.0.0.1:4222",
		"nats://hunter2@localhost?pid=7":      "nats://localhost",
		"spillway://ann:hun@ter2@[::1]:1,b:2": "spillway://[::1]:1,b:2",
		"unix:///Run/a.sock":                  "unix:///Run/a.sock",
	} {
		if got, err := parseTarget(url, ""); err != nil || got.Name != want {
			t.Errorf("%s: got %q, %v", url, got.Name, err)
		}
	}
}

func TestBadTargetsKeepTheirPasswords(t *testing.T) {
	for url, want := range map[string]string{
		"amqp://ann:hunter2@localhost":          "unknown kind",
		"ann:hunter2@localhost:7420":            "unknown kind",
		"nats://ann:hunter2":                    "port number",
		"nats://ann:12/hunter2@localhost":       "percent-encoded",
		"nats://ann:12?hunter2@localhost":       "percent-encoded",
		"nats://ann:hunter2%zz@localhost":       "percent-encoded",
		"nats://ann:hunter2 x@localhost":        "percent-encoded",
		"nats://localhost?password=hunter2":     `unknown target parameter "password"`,
		"nats://ann:hunter2@localhost?pid=x":    "above zero",
		"nats://ann:hunter2@nats.invalid?pid=1": "needs a target on loopback",
	} {
		if _, err := parseTarget(url, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestErrorsOfClientsAreRedacted(t *testing.T) {
	target, err := parseTarget("nats://ann:hun%2Fter2@localhost", "")
	if got := target.redact(errors.New("hun%2Fter2 or hun/ter2")); err != nil || got != "xxxxx or xxxxx" {
		t.Errorf("got %q, %v", got, err)
	}
}
