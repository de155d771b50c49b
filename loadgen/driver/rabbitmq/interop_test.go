//go:build interop

package rabbitmq

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
)

const password = "s3cr/t p@ss:%+#?"

func TestRabbitMQ(t *testing.T) {
	certs := drivertest.Certificates(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	peer, err := peers.RabbitMQ(ctx, peers.Options{
		Dir: t.TempDir(), CertFile: certs.CertFile, KeyFile: certs.KeyFile, CAFile: certs.CAFile, User: "shop", Password: password,
	})
	must(t, err)
	defer peer.Stop()

	for _, protocol := range []struct {
		name          string
		open          driver.Opener
		plain, secure string
	}{
		{"queues", Open, peer.Address, peer.SecureAddress},
		{"streams", OpenStream, peer.Other["stream"], peer.Other["stream+tls"]},
	} {
		t.Run(protocol.name, func(t *testing.T) {
			open, address := protocol.open, driver.Address{Hosts: []string{protocol.plain}}
			drivertest.Run(t, open, address)
			t.Run("secured", func(t *testing.T) {
				secured(t, open, driver.Address{Hosts: []string{protocol.secure}, Path: "staging", User: "shop", Password: password, TLS: certs.TLS})
			})
			t.Run("shortfalls", func(t *testing.T) { shortfalls(t, open, address, protocol.name == "streams") })
			t.Run("deleted", func(t *testing.T) { deleted(t, open, address, peer.Address) })
			t.Run("frozen", func(t *testing.T) { frozen(t, open, address, peer.PID) })
		})
	}
	address := driver.Address{Hosts: []string{peer.Address}}
	t.Run("exchange", func(t *testing.T) { exchange(t, address) })
	t.Run("nacks", func(t *testing.T) { nacks(t, address) })
	t.Run("idle automatic consumer", func(t *testing.T) { idleAutomaticConsumer(t, address) })
	t.Run("group in a stream", func(t *testing.T) { streamGroup(t, driver.Address{Hosts: []string{peer.Other["stream"]}}) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// admin is a channel for what a broker's owner does.
func admin(t *testing.T, host string) *amqp.Channel {
	c, err := dial(t.Context(), driver.Address{}, host)
	must(t, err)
	t.Cleanup(c.hangUp)
	channel, err := c.Channel()
	must(t, err)
	return channel
}

func bodies(count, size int) *driver.Batch {
	batch := new(driver.Batch)
	for range count {
		batch.Bodies = append(batch.Bodies, make([]byte, size))
	}
	return batch
}

// failures sends a batch and returns how many of its messages failed.
func failures(t *testing.T, b driver.Broker, batch *driver.Batch) uint64 {
	var failed atomic.Uint64
	p, err := b.Producer(t.Context(), func(_, n uint64) { failed.Store(n) })
	must(t, err)
	_, err = p.Send(t.Context(), batch)
	must(t, errors.Join(err, p.Flush(t.Context())))
	return failed.Load()
}

func secured(t *testing.T, open driver.Opener, address driver.Address) {
	r := drivertest.Open(t, open, drivertest.Spec(address))
	r.Listen().Expect(r.Send())
	if version := r.Info().Version; !strings.HasPrefix(version, "RabbitMQ 4.") {
		t.Errorf("the version is %q", version)
	}
	for name, spoil := range map[string]func(*driver.Address){
		"password":     func(a *driver.Address) { a.Password += "x" },
		"virtual host": func(a *driver.Address) { a.User, a.Password = "guest", "guest" },
		"CA":           func(a *driver.Address) { a.TLS = &tls.Config{RootCAs: x509.NewCertPool()} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // RabbitMQ delays a refusal by seconds
			spec := drivertest.Spec(address)
			spec.DryRun = true
			spoil(&spec.Address)
			_, err := open(t.Context(), spec)
			if err == nil || strings.Contains(err.Error(), "s3cr") || name == "CA" && !strings.Contains(err.Error(), "certificate") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func shortfalls(t *testing.T, open driver.Opener, address driver.Address, streams bool) {
	spec := drivertest.Spec(address)
	spec.DryRun, spec.Durability = true, driver.Synced
	if !streams {
		if info := drivertest.Open(t, open, spec).Info(); len(info.Shortfalls) > 0 || !strings.Contains(info.Settings[1], "quorum") {
			t.Errorf("by default: %+v", info)
		}
		spec.Address.Options = map[string]string{"queue": "classic"}
	}
	if got := drivertest.Open(t, open, spec).Info().Shortfalls; len(got) != 1 || !strings.Contains(got[0], "do not sync") {
		t.Errorf("got %q", got)
	}
}

func deleted(t *testing.T, open driver.Opener, address driver.Address, amqpHost string) {
	spec := drivertest.Spec(address)
	c, err := drivertest.Open(t, open, spec).Consumer(t.Context())
	must(t, err)
	_, err = admin(t, amqpHost).QueueDelete(spec.Destinations[0], false, false, false)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := c.Listen(ctx, func([]byte) {}); err == nil || !strings.Contains(err.Error(), spec.Destinations[0]) {
		t.Errorf("got %v", err)
	}
}

func frozen(t *testing.T, open driver.Opener, address driver.Address, pid int) {
	spec := drivertest.Spec(address)
	spec.Size = 100_000
	b, err := open(t.Context(), spec)
	must(t, err)
	p, err := b.Producer(t.Context(), func(_, _ uint64) {})
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }()

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	for batch := bodies(10, 100_000); err == nil; {
		_, err = p.Send(ctx, batch)
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Send: %v", err)
	}
	flushed := make(chan error)
	go func() { flushed <- p.Flush(t.Context()) }()
	if err := b.Close(); !errors.Is(err, errSilent) || !strings.Contains(err.Error(), "may be left") {
		t.Errorf("Close: %v", err)
	}
	if err := <-flushed; !errors.Is(err, errClosed) {
		t.Errorf("Flush: %v", err)
	}
}

func exchange(t *testing.T, address driver.Address) {
	owner := admin(t, address.Hosts[0])
	must(t, owner.ExchangeDeclare("orders", amqp.ExchangeTopic, true, false, false, false, nil))
	_, err := owner.QueueDeclare("europe", true, false, false, false, nil)
	must(t, errors.Join(err, owner.QueueBind("europe", "eu.*", "orders", false, nil)))

	spec := drivertest.Spec(address)
	spec.Existing, spec.Exchange, spec.Group, spec.Destinations, spec.Consumers = true, "orders", "europe", []string{"eu.any"}, 0
	r := drivertest.Open(t, Open, spec)
	keyed := bodies(3, 10)
	keyed.Keys = [][]byte{[]byte("eu.fr"), []byte("us.ny"), []byte("eu.de")}
	keyed.Headers = [][]driver.Header{{{Name: "tier", Value: "gold"}}, nil, nil}
	if n := failures(t, r, keyed); n != 1 {
		t.Errorf("%d failed, where one had no route", n)
	}
	if n := failures(t, r, bodies(1, 10)); n != 0 {
		t.Errorf("%d failed", n)
	}
	r.ExpectBacklog(3)
	must(t, r.Close())
	first, _, err := owner.Get("europe", true)
	if must(t, err); first.RoutingKey != "eu.fr" || first.Headers["tier"] != "gold" || first.DeliveryMode != amqp.Persistent {
		t.Errorf("got %+v", first)
	}

	spec.Exchange = "misspelt"
	if _, err := Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "misspelt") {
		t.Errorf("got %v", err)
	}
}

func nacks(t *testing.T, address driver.Address) {
	_, err := admin(t, address.Hosts[0]).QueueDeclare("short", true, false, false, false, amqp.Table{"x-max-length": 100, "x-overflow": "reject-publish"})
	must(t, err)
	spec := drivertest.Spec(address)
	spec.Existing, spec.Destinations = true, []string{"short"}
	r := drivertest.Open(t, Open, spec)
	if n := failures(t, r, bodies(1000, 10)); n != 900 {
		t.Errorf("%d failed", n)
	}

	// A run that is refused a name leaves its owner's queue alone.
	spec.Existing = false
	if _, err := Open(t.Context(), spec); err == nil {
		t.Error("it took over a queue")
	}
	r.ExpectBacklog(100)
}

// idleAutomaticConsumer checks that a consumer without prefetch does not pull the backlog into the generator.
func idleAutomaticConsumer(t *testing.T, address driver.Address) {
	const count, size = 4000, 20_000
	spec := drivertest.Spec(address)
	spec.Acked, spec.Durability, spec.Size, spec.Address.Options = false, driver.Transient, size, map[string]string{"prefetch": "20"}
	r := drivertest.Open(t, Open, spec)
	c, err := r.Consumer(t.Context())
	must(t, err)
	failures(t, r, bodies(count, size))
	if n, _ := r.Backlog(t.Context()); n < count/2 {
		t.Errorf("the broker has only %d", n)
	}
	if got := take(t, c, count); got != count {
		t.Errorf("%d came", got)
	}
}

// take listens for count messages, and returns how many came.
func take(t *testing.T, c driver.Consumer, count int) (got int) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	must(t, c.Listen(ctx, func([]byte) {
		if got++; got == count {
			cancel()
		}
	}))
	return got
}

func streamGroup(t *testing.T, address driver.Address) {
	spec := drivertest.Spec(address)
	owner := drivertest.Open(t, OpenStream, spec)
	failures(t, owner, bodies(5, 10)) // before the group's time
	spec.Existing, spec.Group = true, "billing"
	guest := drivertest.Open(t, OpenStream, spec)
	c, err := guest.Consumer(t.Context())
	must(t, err)
	failures(t, owner, bodies(3, 20))
	failures(t, owner, bodies(1, 30))
	take(t, c, 3)
	must(t, guest.Close())

	c, err = drivertest.Open(t, OpenStream, spec).Consumer(t.Context())
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	size := 0
	must(t, c.Listen(ctx, func(body []byte) { size = len(body); cancel() }))
	if size != 30 {
		t.Errorf("the group resumed at a body of %d bytes", size)
	}
}
