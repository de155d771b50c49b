//go:build interop

package nats_test

import (
	"errors"
	"strings"
	"testing"

	client "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/nats"
)

var openers = []driver.Opener{nats.Open, nats.OpenJetStream}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, o peers.Options) (*peers.Peer, driver.Address) {
	o.Dir = t.TempDir()
	p := must(peers.NATS(t.Context(), o))
	t.Cleanup(p.Stop)
	return p, driver.Address{Hosts: []string{p.Address}}
}

func admin(t *testing.T, p *peers.Peer) jetstream.JetStream {
	conn := must(client.Connect(p.Address))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

func TestCoreConformsAndClaimsLittle(t *testing.T) {
	_, address := start(t, peers.Options{})
	drivertest.Run(t, nats.Open, address)
	info := drivertest.Open(t, nats.Open, drivertest.Spec(address)).Info()
	if info.Confirms || !strings.Contains(strings.Join(info.Shortfalls, ""), "stores nothing") {
		t.Errorf("got %+v", info)
	}
}

func TestJetStreamConformsAndFlagsWhatIsNotSynced(t *testing.T) {
	for synced, want := range map[bool]string{false: "syncs every 2m", true: ""} {
		p, address := start(t, peers.Options{Synced: synced})
		expect := func(want string) {
			spec := drivertest.Spec(address)
			spec.Durability, spec.DryRun = driver.Synced, true
			got := strings.Join(drivertest.Open(t, nats.OpenJetStream, spec).Info().Shortfalls, "")
			if !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		expect("not checked")
		address.Options = map[string]string{"monitor": p.Other["monitor"]}
		expect(want)
		drivertest.Run(t, nats.OpenJetStream, address)
	}
}

func TestTLSAndLogin(t *testing.T) {
	certs := drivertest.Certificates(t)
	_, address := start(t, peers.Options{CertFile: certs.CertFile, KeyFile: certs.KeyFile, User: "ann", Password: "hunter/2"})
	address.User, address.Password, address.TLS = "ann", "hunter/2", certs.TLS
	for _, open := range openers {
		spec := drivertest.Spec(address)
		r := drivertest.Open(t, open, spec)
		r.Listen().Expect(r.Send())
		spec.Address.Password = "hunter3"
		if _, err := open(t.Context(), spec); !errors.Is(err, client.ErrAuthorization) {
			t.Errorf("a wrong password gave %v", err)
		}
	}
}

func TestMessagesHaveKeysAndHeadersAndGoOnceConsumed(t *testing.T) {
	p, address := start(t, peers.Options{})
	js, spec := admin(t, p), drivertest.Spec(address)
	spec.Keyed = true
	r := drivertest.Open(t, nats.OpenJetStream, spec)
	sent := r.Send()
	stream := must(js.Stream(t.Context(), must(js.StreamNameBySubject(t.Context(), spec.Destinations[0]))))
	if got := must(stream.GetMsg(t.Context(), 2)).Header; got.Get("Key") != "key-1" || got.Get("region") != "eu" {
		t.Errorf("got %q", got)
	}
	r.Listen().Expect(sent)
	r.Eventually(func() error {
		if must(stream.Info(t.Context())).State.Msgs > 1 {
			return errors.New("what is consumed stays")
		}
		return nil
	})
}

func TestRefusalsCountAsFailed(t *testing.T) {
	p, address := start(t, peers.Options{})
	js := admin(t, p)
	for _, kind := range []string{"plain", "fast", "atomic"} {
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{
			Name: kind, MaxMsgs: 100, Discard: jetstream.DiscardNew, Retention: jetstream.WorkQueuePolicy,
			AllowBatchPublish: kind == "fast", AllowAtomicPublish: kind == "atomic",
		}))
		spec := drivertest.Spec(address)
		spec.Destinations, spec.Existing, spec.Consumers, spec.Durability = []string{kind}, true, 0, driver.Synced
		t.Run(kind, func(t *testing.T) { drivertest.Open(t, nats.OpenJetStream, spec).ExpectRefusals(5000, 100) })
	}
}

func TestCloseEndsThoughTheServerIsFrozen(t *testing.T) {
	for _, open := range openers {
		p, address := start(t, peers.Options{})
		drivertest.Freeze(t, open, address, p.PID)
	}
}

func TestAGroupThatTakesOtherSubjectsIsNotJoined(t *testing.T) {
	p, address := start(t, peers.Options{})
	stream := must(admin(t, p).CreateStream(t.Context(), jetstream.StreamConfig{Name: "orders", Subjects: []string{"orders.>"}}))
	for group, filter := range map[string]string{"all": "", "wide": "orders.*", "narrow": "orders.test"} {
		must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: group, FilterSubject: filter}))
		for consumers := range 2 {
			spec := drivertest.Spec(address)
			spec.Destinations, spec.Existing, spec.Group, spec.Consumers = []string{"orders.test"}, true, group, consumers
			b, err := nats.OpenJetStream(t.Context(), spec)
			if err == nil {
				err = b.Close()
			}
			if refused := err != nil && strings.Contains(err.Error(), "would discard"); refused != (consumers > 0 && group != "narrow") || !refused && err != nil {
				t.Errorf("%s with %d consumers: got %v", group, consumers, err)
			}
		}
	}
}
