package kafka

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

func TestBadSettingsAreNamed(t *testing.T) {
	option := func(name, value string) driver.Address {
		return driver.Address{User: "ann", Password: "hunter2", Options: map[string]string{"sasl": "plain", name: value}}
	}
	for want, spec := range map[string]driver.Spec{
		`"colour"`:        {Address: option("colour", "red")},
		"partitions must": {Address: option("partitions", "0")},
		"acks must":       {Address: option("acks", "2")},
		"linger must":     {Address: option("linger", "5")},
		"sasl must":       {Address: option("sasl", "gssapi")},
		"no confirm":      {Address: option("acks", "0"), AwaitConfirm: true},
		"existing topics": {Address: option("replicas", "3"), Existing: true},
		"without TLS":     {Address: driver.Address{User: "ann", Password: "hunter2"}},
		"both a user":     {Address: driver.Address{Password: "hunter2"}},
		"no path":         {Address: driver.Address{Path: "orders"}},
		"no exchanges":    {Exchange: "orders"},
		"64 MiB":          {Size: 64 << 20},
	} {
		if _, err := newSettings(spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestDefaultsFollowTheScenario(t *testing.T) {
	for _, c := range []struct {
		spec       driver.Spec
		partitions int
		linger     time.Duration
	}{
		{driver.Spec{Producers: 1, Consumers: 1}, 1, 0},
		{driver.Spec{Producers: 1, Consumers: 8, Topic: true}, 1, 0},
		{driver.Spec{Producers: 100, Consumers: 5}, 20, 5 * time.Millisecond},
		{driver.Spec{Producers: 100, Consumers: 1, AwaitConfirm: true}, 16, 0},
		{driver.Spec{Producers: 16, Consumers: 2, Destinations: make([]string, 50)}, 2, 0},
	} {
		if s, err := newSettings(c.spec); err != nil || s.partitions != c.partitions || s.linger != c.linger {
			t.Errorf("%+v gives %+v, %v", c.spec, s, err)
		}
	}
}

func TestShortfalls(t *testing.T) {
	for _, c := range []struct {
		want      string
		acks      string
		consumers int
		layout    layout
	}{
		{"", "all", 2, layout{"t", 2, 3, "1", "1"}},
		{"nothing is confirmed", "0", 1, layout{"t", 1, 1, "1", "1"}},
		{"leader fails", "1", 1, layout{"t", 1, 3, "1", "1"}},
		{"confirms before it syncs", "all", 1, layout{"t", 1, 1, "1000", "1"}},
		{"could not be read", "all", 1, layout{"t", 1, 1, "", "1"}},
		{"3 of 4 consumers", "all", 4, layout{"t", 1, 1, "1", "1"}},
	} {
		b := broker{spec: driver.Spec{Durability: driver.Synced, Consumers: c.consumers}, settings: settings{acks: c.acks}}
		b.describe([]layout{c.layout})
		got := b.info.Shortfalls
		if c.want == "" && got != nil || c.want != "" && !slices.ContainsFunc(got, func(s string) bool { return strings.Contains(s, c.want) }) {
			t.Errorf("want %q, got %q", c.want, got)
		}
	}
}

func TestOpenGivesUpOnASilentServer(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = Open(ctx, driver.Spec{Address: driver.Address{Hosts: []string{ln.Addr().String()}}, Destinations: []string{"t"}})
	if err == nil || !strings.Contains(err.Error(), "deadline exceeded") {
		t.Errorf("got %v", err)
	}
}
