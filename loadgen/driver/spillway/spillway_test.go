package spillway_test

import (
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"time"

	embedded "github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/spillway"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, config embedded.Config) (*client.Connection, driver.Address) {
	config.Listen = []string{"127.0.0.1:0"}
	b := must(embedded.Start(config))
	conn := must(b.Connect(t.Context()))
	t.Cleanup(func() {
		conn.Close()
		b.Close()
	})
	_, host, _ := strings.Cut(b.URLs()[0], "://")
	return conn, driver.Address{Hosts: []string{host}}
}

func TestConformsAndLeavesNothing(t *testing.T) {
	conn, address := start(t, embedded.Config{DataDir: t.TempDir()})
	drivertest.Run(t, spillway.Open, address)
	if left := must(conn.Destinations(t.Context())); len(left) > 0 {
		t.Errorf("it left %+v", left)
	}
}

func TestKeysAreGroupsAndHeadersAreProperties(t *testing.T) {
	conn, address := start(t, embedded.Config{DataDir: t.TempDir()})
	spec := drivertest.Spec(address)
	spec.Keyed = true
	drivertest.Open(t, spillway.Open, spec).Send()
	c := must(conn.Session().Consumer(t.Context(), client.Queue(spec.Destinations[0])))
	defer c.Close()
	for _, key := range []string{"key-0", "key-1"} {
		m := must(c.Receive(t.Context()))
		if region, _ := m.Properties.Text("region"); m.Group != key || region != "eu" {
			t.Errorf("got %+v", m)
		}
	}
}

func TestRefusalsCountAsFailed(t *testing.T) {
	for _, await := range []bool{false, true} {
		_, address := start(t, embedded.Config{InMemory: true, MemoryLimit: 8 << 20, HoldTimeout: 5 * time.Millisecond})
		spec := drivertest.Spec(address)
		spec.Durability, spec.AwaitConfirm = driver.Transient, await
		drivertest.Open(t, spillway.Open, spec).ExpectRefusals(40, 256<<10)
	}
}

func TestABrokerWithNoDiskIsFlagged(t *testing.T) {
	_, address := start(t, embedded.Config{InMemory: true})
	b := must(spillway.Open(t.Context(), driver.Spec{Address: address, Destinations: []string{"q"}, Durability: driver.Synced, Acked: true, DryRun: true}))
	defer b.Close()
	if shortfalls := strings.Join(b.Info().Shortfalls, "; "); !strings.Contains(shortfalls, "stores nothing") {
		t.Fatalf("its shortfalls are %q", shortfalls)
	}
}

func TestTLSAndLogin(t *testing.T) {
	certs, hash, all := drivertest.Certificates(t), must(embedded.HashPassword("hunter2")), []client.Destination{client.Queue(">")}
	conn, address := start(t, embedded.Config{
		DataDir: t.TempDir(),
		TLS:     &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certs.CertFile, certs.KeyFile))}},
		Users: []embedded.User{
			{Name: "ann", PasswordHash: hash, Send: all, Receive: all, Manage: all},
			{Name: "bob", PasswordHash: hash, Send: all, Receive: all},
		},
	})
	address.TLS, address.User, address.Password = certs.TLS, "bob", "hunter2"
	if _, err := spillway.Open(t.Context(), drivertest.Spec(address)); !errors.Is(err, client.ErrDenied) || !strings.Contains(err.Error(), "may not manage") {
		t.Errorf("a user who cannot clear up got %v", err)
	}
	if left := must(conn.Destinations(t.Context())); len(left) > 0 {
		t.Errorf("it left %+v", left)
	}
	address.User = "ann"
	drivertest.Open(t, spillway.Open, drivertest.Spec(address)).Send()
}
