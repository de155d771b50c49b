package stomp_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/stomp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, config spillway.Config) (*client.Connection, driver.Address) {
	config.STOMP, config.DataDir = []string{"127.0.0.1:0"}, t.TempDir()
	b := must(spillway.Start(config))
	conn := must(b.Connect(t.Context()))
	t.Cleanup(func() {
		conn.Close()
		b.Close()
	})
	return conn, driver.Address{Hosts: []string{strings.TrimPrefix(b.URLs()[0], "stomp://")}}
}

func TestConformsAndLeavesNoSubscription(t *testing.T) {
	conn, address := start(t, spillway.Config{})
	drivertest.Run(t, stomp.Open, address, "cleanup", "dry run")
	for _, d := range must(conn.Destinations(t.Context())) {
		if len(d.Subscriptions) > 0 {
			t.Errorf("it left %+v", d)
		}
	}
}

func TestEverythingIsAcknowledgedWhateverTheOptions(t *testing.T) {
	conn, address := start(t, spillway.Config{})
	for _, address.Options = range []map[string]string{nil, {"window": "1", "prefetch": "1"}, {"transaction": "70"}} {
		r := drivertest.Open(t, stomp.Open, drivertest.Spec(address))
		r.Listen().Expect(r.Send())
		r.Eventually(func() error {
			for _, d := range must(conn.Destinations(t.Context())) {
				if d.Backlog > 0 {
					return fmt.Errorf("it left %+v", d)
				}
			}
			return nil
		})
	}
}

func TestKeysAreGroupsAndDurabilityIsPersistence(t *testing.T) {
	conn, address := start(t, spillway.Config{})
	for _, durability := range []driver.Durability{driver.Transient, driver.Synced} {
		spec := drivertest.Spec(address)
		spec.Keyed, spec.Durability = true, durability
		r := drivertest.Open(t, stomp.Open, spec)
		r.Send()
		m := must(must(conn.Session().Consumer(t.Context(), client.Queue(spec.Destinations[0]))).Receive(t.Context()))
		if region, _ := m.Properties.Text("region"); m.Group != "key-0" || region != "eu" || m.NonPersistent != (durability == driver.Transient) {
			t.Errorf("got %+v", m)
		}
		if shortfalls := r.Info().Shortfalls; (len(shortfalls) > 0) != (durability == driver.Synced) {
			t.Errorf("the shortfalls of a %v run are %q", durability, shortfalls)
		}
	}
}

func TestARefusalEndsTheProducerWithItsReason(t *testing.T) {
	_, address := start(t, spillway.Config{MaxMessageSize: 1000})
	for _, await := range []bool{false, true} {
		spec := drivertest.Spec(address)
		spec.AwaitConfirm = await
		p := must(drivertest.Open(t, stomp.Open, spec).Producer(t.Context(), func(uint64, uint64) { t.Error("it was confirmed") }))
		_, err := p.Send(t.Context(), &driver.Batch{Bodies: [][]byte{make([]byte, 2000)}})
		if err == nil {
			err = p.Flush(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), "over the broker's limit") {
			t.Errorf("got %v", err)
		}
	}
}

// Spillway has neither, so a proxy ends the TLS and looks at the login.
func TestTLSAndLogin(t *testing.T) {
	_, plain := start(t, spillway.Config{})
	certs := drivertest.Certificates(t)
	ln := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certs.CertFile, certs.KeyFile))}}))
	defer ln.Close()
	go func() {
		for front, err := ln.Accept(); err == nil; front, err = ln.Accept() {
			go func() {
				defer front.Close()
				in := bufio.NewReader(front)
				if hello, _ := in.ReadString(0); strings.Contains(hello, "\nhost:vhost\nlogin:user\npasscode:a:\\b\n") {
					back := must(net.Dial("tcp", plain.Hosts[0]))
					defer back.Close()
					go func() { _, _ = io.Copy(front, back) }()
					_, _ = io.Copy(back, io.MultiReader(strings.NewReader(hello), in))
				}
			}()
		}
	}()
	spec := drivertest.Spec(driver.Address{Hosts: []string{ln.Addr().String()}, Path: "vhost", User: "user", Password: `a:\b`, TLS: certs.TLS})
	r := drivertest.Open(t, stomp.Open, spec)
	r.Listen().Expect(r.Send())

	spec.Address.TLS = new(tls.Config)
	if _, err := stomp.Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown CA: %v", err)
	}
}
