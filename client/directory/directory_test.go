package directory_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/directory"
)

func load(t *testing.T, yaml string) (*directory.Directory, error) {
	path := filepath.Join(t.TempDir(), "client.yaml")
	check(os.WriteFile(path, []byte(yaml), 0o600))
	return directory.Load(path)
}

func TestAFactoryAppliesItsOptions(t *testing.T) {
	broker, err := spillway.Start(spillway.Config{InMemory: true, Listen: []string{"127.0.0.1:0"}})
	check(err)
	defer broker.Close()
	names, err := load(t, "connection_factories:\n  shop:\n    client_id: billing\n    reconnect_for: 0\n    url: "+broker.URLs()[0])
	check(err)
	conn, err := names.Dial(t.Context(), "shop")
	check(err)
	defer conn.Close()
	if _, err := names.Dial(t.Context(), "shop"); !errors.Is(err, client.ErrInUse) {
		t.Errorf("a second use of the client id gave %v", err)
	}
	other, err := names.Dial(t.Context(), "shop", client.ClientID("other"))
	check(err)
	check(other.Close())
	check(broker.Close())
	select {
	case <-conn.Done():
	case <-time.After(20 * time.Second):
		t.Error("the connection tries to reconnect")
	}
}

func TestLookup(t *testing.T) {
	names, err := load(t, "\ufeffDestinations:\r\n  Prices: topic://prices.>\r\nconnection-factories:\r\n  bad: {URL: 'amqp://me:secret@host'}\r\n")
	check(err)
	if d, err := names.Destination("Prices"); err != nil || d != client.Topic("prices.>") {
		t.Errorf("got %v: %v", d, err)
	}
	if _, err := names.Destination("prices"); !errors.Is(err, directory.ErrUnknownName) || !strings.Contains(err.Error(), `only ["Prices"]`) {
		t.Errorf("got %v", err)
	}
	if _, err := names.Dial(t.Context(), "shop"); !errors.Is(err, directory.ErrUnknownName) {
		t.Errorf("got %v", err)
	}
	if _, err := names.Dial(t.Context(), "bad"); !errors.Is(err, client.ErrInvalidURL) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestBadFiles(t *testing.T) {
	for yaml, want := range map[string]string{
		"queues:":                                          `client.yaml: line 1: unknown key "queues"`,
		"destinations: [a]":                                `line 1: expected "name: value"`,
		"destinations:\n  a: b\n  a: c":                    "line 3: a is given twice",
		"destinations:\n  a: exchange://b":                 "line 2: destination",
		"connection_factories:\n  a:\n    client_id: b":    `line 3: connection factory "a" needs a url`,
		"connection_factories:\n  a: {reconnect_for: 5}\n": `line 2: "5" is not a duration`,
	} {
		if _, err := load(t, yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", yaml, err, want)
		}
	}
}
