package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func parseConfig(t *testing.T, yaml string, flags ...string) (spillway.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "spillway.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	var parsed commands
	_, err := newParser(t.Context(), &parsed, &streams{}).Parse(append([]string{"serve", "--config", path}, flags...))
	return parsed.Serve.config(), err
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("SPILLWAY_HEARTBEAT", "2s")
	t.Setenv("SPILLWAY_HOLD_TIMEOUT", "2s")
	got, err := parseConfig(t, "heartbeat: 3s\nhold_timeout: 3s\nmemory_limit: 1GiB\nlisten: [unix:a, unix:b]\nallow_anonymous: yes", "--heartbeat=1s", "--allow-anonymous=false")
	want := spillway.Config{
		Heartbeat: time.Second, HoldTimeout: 2 * time.Second, MemoryLimit: 1 << 30, Listen: []string{"unix:a", "unix:b"},
		DataDir: defaultDataDir, MaxMessageSize: 64 << 20, SubscriberLimit: 1 << 30, LoginTimeout: 30 * time.Second,
		OpenWire: []string{"127.0.0.1:61616"}, STOMP: []string{"127.0.0.1:61613"}, Line: []string{}, HTTP: []string{"127.0.0.1:8161"}, Probe: []string{},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v: %v", got, err)
	}
	if got, err := parseConfig(t, "data: d\nlisten: unix:a", "--in-memory", "--listen=off"); err != nil || got.DataDir != "" || len(got.Listen) > 0 {
		t.Errorf("got %+v: %v", got, err)
	}
	if got, err := parseConfig(t, "in_memory: true", "--data=d"); err != nil || got.DataDir != "d" {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestPolicies(t *testing.T) {
	got, err := parseConfig(t, `destinations:
- {name: orders, max_length: 1k, when_full: Refuse, rate_limit: 30/m, max_deliveries: 3, redelivery_delay: 1s, max_redelivery_delay: 1h,
   dead_letter_queue: "queue://dead", on_dead: discard, on_expiry: discard, exclusive: true, dedup_window: 24h}
- {name: "mail.>", max_length: unlimited, rate_limit: 2.5, max_deliveries: unlimited, redelivery_delay: 0, on_dead: dead_letter}
- topic://payments`)
	want := []spillway.Policy{
		{
			Destination: client.Queue("orders"), MaxLength: 1000, RefuseWhenFull: true, RateLimit: 0.5, MaxDeliveries: 3,
			RedeliveryDelay: time.Second, MaxRedeliveryDelay: time.Hour, DeadLetterQueue: "dead",
			DiscardDead: true, DiscardExpired: true, Exclusive: true, DedupWindow: 24 * time.Hour,
		},
		{Destination: client.Queue("mail.>"), RateLimit: 2.5, MaxDeliveries: -1, RedeliveryDelay: -1},
		{Destination: client.Topic("payments")},
	}
	if err != nil || !reflect.DeepEqual(got.Policies, want) {
		t.Errorf("got %+v: %v", got.Policies, err)
	}
}

func TestTheDocumentedConfigIsValid(t *testing.T) {
	doc, _ := os.ReadFile("../../docs/configuration.md")
	_, example, _ := strings.Cut(string(doc), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if got, err := parseConfig(t, example); err != nil || len(got.Policies) == 0 {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestBadConfigs(t *testing.T) {
	const entry = "destinations:\n- name: a\n  "
	for yaml, want := range map[string]string{
		"data: d\nmemory: 1GiB": `spillway.yaml: line 2: unknown key "memory"`,
		"config: other.yaml":    `line 1: unknown key "config"`,
		"data:":                 "line 1: data needs a value",
		"data: [a, b]":          "line 1: expected a single value",
		"memory_limit: 1,5GiB":  `line 1: "1,5GiB" is not a size`,
		"heartbeat: 10":         `line 1: "10" is not a duration`,
		"data: d\ndisk_limit: 1KiB\nheartbeat: 1s": "line 2: the disk limit must be at least",
		"data: d\nin_memory: true":                 "line 2: --data and --in-memory",
		"listen: []":                               "line 1: --listen needs",
		"destinations:\n  a: {}":                   "line 2: destinations must be a list",
		"destinations:\n- exclusive: true":         "line 2: a destination needs a name",
		"destinations:\n- a\n- queue://a":          "line 3: queue://a is given twice",
		"destinations:\n- temp-queue://a":          "line 2: ",
		entry + "max_length: 0":                    `line 3: "0" is neither`,
		entry + "when_full: drop":                  `line 3: "drop" is neither block nor refuse`,
		entry + "rate_limit: 1.000":                `line 3: "1.000" is neither a rate`,
		entry + "rate_limit: 5/d":                  `line 3: "5/d" is neither a rate`,
		entry + "dedup_window: 0":                  "line 3: this duration cannot be 0",
		entry + "dead_letter_queue: topic://b":     `line 3: "topic://b" is not the name of a queue`,
	} {
		if _, err := parseConfig(t, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", yaml, err, want)
		}
	}
}
