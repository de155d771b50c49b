//go:build interop

package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
)

const user, password = "ann", "correct-horse"

type cluster struct {
	*peers.Peer
	address driver.Address
	tls     *tls.Config
	admin   *kadm.Client
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func TestKafka(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	certs := drivertest.Certificates(t)
	peer := must(peers.Kafka(ctx, peers.Options{Dir: t.TempDir(), CertFile: certs.CertFile, KeyFile: certs.KeyFile, User: user, Password: password}))(t)
	defer peer.Stop()
	client := must(kgo.NewClient(kgo.SeedBrokers(peer.Address)))(t)
	defer client.Close()
	c := cluster{peer, driver.Address{Hosts: []string{peer.Address}}, certs.TLS, kadm.NewClient(client)}

	t.Run("conformance", func(t *testing.T) { drivertest.Run(t, Open, c.address) })
	t.Run("logins", c.logins)
	t.Run("refusals", c.refusals)
	t.Run("options", c.options)
	t.Run("records", c.records)
	t.Run("assignment", c.assignment)
	t.Run("existing group", c.existingGroup)
	t.Run("existing topic", c.existingTopic)
	t.Run("nothing is left", func(t *testing.T) {
		if groups := must(c.admin.ListGroups(t.Context()))(t).Groups(); len(groups) > 0 {
			t.Errorf("groups: %v", groups)
		}
	})
	t.Run("frozen", c.frozen)
}

func roundTrip(t *testing.T, spec driver.Spec) *drivertest.Rig {
	r := drivertest.Open(t, Open, spec)
	r.Listen().Expect(r.Send())
	return r
}

func expectRefusal(t *testing.T, spec driver.Spec, want string) {
	t.Helper()
	b, err := Open(t.Context(), spec)
	if err == nil {
		_ = b.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
		t.Errorf("want %q, got %v", want, err)
	}
}

func (c cluster) secure(mechanism string) driver.Spec {
	return drivertest.Spec(driver.Address{
		Hosts: []string{c.SecureAddress}, TLS: c.tls, User: user, Password: password, Options: map[string]string{"sasl": mechanism},
	})
}

func (c cluster) logins(t *testing.T) {
	for _, mechanism := range []string{"plain", "SCRAM-SHA-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			spec := c.secure(mechanism)
			roundTrip(t, spec)
			spec.Address.Password, spec.DryRun = password+"-not", true
			expectRefusal(t, spec, "SASL_AUTHENTICATION_FAILED")
		})
	}
	t.Run("one host is down", func(t *testing.T) {
		down := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer down.Close()
		go func() {
			for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
				conn.Close()
			}
		}()
		spec := c.secure("plain")
		spec.Address.Hosts = []string{down.Addr().String(), c.SecureAddress}
		roundTrip(t, spec)
	})
}

func (c cluster) refusals(t *testing.T) {
	spec := c.secure("plain")
	spec.Address.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	expectRefusal(t, spec, "unknown authority")

	spec = drivertest.Spec(c.address)
	spec.Address.Options, spec.DryRun = map[string]string{"replicas": "3"}, true
	expectRefusal(t, spec, "INVALID_REPLICATION_FACTOR")

	spec = drivertest.Spec(c.address)
	owner := drivertest.Open(t, Open, spec)
	sent := owner.Send()
	expectRefusal(t, spec, "TOPIC_ALREADY_EXISTS")
	spec.Existing, spec.Group = true, "misspelt"
	expectRefusal(t, spec, `no consumer group "misspelt"`)
	spec.Group, spec.Size = "", 2<<20
	expectRefusal(t, spec, "max.message.bytes")
	owner.ExpectBacklog(sent)

	p := must(owner.Producer(t.Context(), func(uint64, uint64) {}))(t)
	must(p.Send(t.Context(), &driver.Batch{Bodies: [][]byte{make([]byte, 2<<20)}}))(t)
	if err := p.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "MESSAGE_TOO_LARGE") {
		t.Errorf("got %v", err)
	}
}

func (c cluster) options(t *testing.T) {
	for _, options := range []map[string]string{{"acks": "0"}, {"acks": "1", "linger": "5ms"}, {"batch_bytes": "20000", "fetch_bytes": "1000"}} {
		spec := drivertest.Spec(c.address)
		spec.Address.Options = options
		roundTrip(t, spec)
	}

	spec := drivertest.Spec(c.address)
	spec.Address.Options, spec.Durability, spec.Size = map[string]string{"partitions": "3"}, driver.Synced, 2<<20
	r, topic := drivertest.Open(t, Open, spec), spec.Destinations[0]
	partitions := len(must(c.admin.ListTopics(t.Context(), topic))(t)[topic].Partitions)
	flush := configValue(must(c.admin.DescribeTopicConfigs(t.Context(), topic))(t), topic, "flush.messages")
	if partitions != 3 || flush != "1" || !r.Info().Unordered {
		t.Errorf("%d partitions, flush.messages=%s, %+v", partitions, flush, r.Info())
	}
	p := must(r.Producer(t.Context(), func(uint64, uint64) {}))(t)
	must(p.Send(t.Context(), &driver.Batch{Bodies: [][]byte{make([]byte, spec.Size)}}))(t)
	r.ExpectBacklog(1)
}

func (c cluster) records(t *testing.T) {
	spec := drivertest.Spec(c.address)
	spec.Keyed, spec.Consumers = true, 3
	sent := drivertest.Open(t, Open, spec).Send()
	reader := must(kgo.NewClient(kgo.SeedBrokers(c.Address), kgo.ConsumeTopics(spec.Destinations...)))(t)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	partitionOf := map[string]int32{}
	for sent > 0 {
		fetches := reader.PollFetches(ctx)
		for _, r := range must(fetches.Records(), fetches.Err())(t) {
			if earlier, seen := partitionOf[string(r.Key)]; seen && earlier != r.Partition {
				t.Fatalf("%s is in two partitions", r.Key)
			}
			if len(r.Headers) != 1 || r.Headers[0].Key != "region" || string(r.Headers[0].Value) != "eu" {
				t.Fatalf("headers: %q", r.Headers)
			}
			partitionOf[string(r.Key)] = r.Partition
			sent--
		}
	}
	if _, ok := partitionOf["key-6"]; !ok || len(partitionOf) != 7 {
		t.Errorf("keys: %v", partitionOf)
	}
}

func (c cluster) assignment(t *testing.T) {
	spec := drivertest.Spec(c.address)
	spec.Consumers = 4
	r := drivertest.Open(t, Open, spec)
	for range spec.Consumers {
		must(r.Consumer(t.Context()))(t)
	}
	name := r.Broker.(*broker).groups[0].name
	described := must(c.admin.DescribeGroups(t.Context(), name))(t)[name]
	if described.State != "Stable" || len(described.Members) != 4 {
		t.Fatalf("%+v", described)
	}
	for _, m := range described.Members {
		if assigned, _ := m.Assigned.AsConsumer(); len(assigned.Topics) != 1 || len(assigned.Topics[0].Partitions) != 1 {
			t.Errorf("a member has %+v", assigned)
		}
	}
}

func (c cluster) existingGroup(t *testing.T) {
	spec := drivertest.Spec(c.address)
	sent := drivertest.Open(t, Open, spec).Send()
	var offsets kadm.Offsets
	offsets.AddOffset(spec.Destinations[0], 0, 100, -1)
	must(0, c.admin.CommitAllOffsets(t.Context(), "billing", offsets))(t)

	spec.Existing, spec.Group = true, "billing"
	guest := drivertest.Open(t, Open, spec)
	guest.ExpectBacklog(sent - 100)
	guest.Listen().Expect(sent - 100)
	must(0, guest.Close())(t)

	spec.Consumers = 0
	watcher := drivertest.Open(t, Open, spec)
	watcher.ExpectBacklog(watcher.Send())
	must(c.admin.DeleteGroup(t.Context(), "billing"))(t)
}

// existingTopic reads only what came during the run, when it has no group to join.
func (c cluster) existingTopic(t *testing.T) {
	spec := drivertest.Spec(c.address)
	drivertest.Open(t, Open, spec).Send()
	spec.Existing, spec.Durability = true, driver.Synced
	guest := roundTrip(t, spec)
	guest.ExpectBacklog(0)
	if !slices.ContainsFunc(guest.Info().Shortfalls, func(s string) bool { return strings.Contains(s, "lacks flush.messages=1") }) {
		t.Errorf("%+v", guest.Info())
	}
}

func (c cluster) frozen(t *testing.T) {
	spec := drivertest.Spec(c.address)
	b := must(Open(t.Context(), spec))(t)
	p := must(b.Producer(t.Context(), func(uint64, uint64) {}))(t)
	consumer := must(b.Consumer(t.Context()))(t)
	must(0, syscall.Kill(c.PID, syscall.SIGSTOP))(t)
	must(p.Send(t.Context(), &driver.Batch{Bodies: [][]byte{{1}}}))(t)

	ended := make(chan error, 3)
	go func() { ended <- p.Flush(t.Context()) }()
	go func() { ended <- consumer.Listen(t.Context(), func([]byte) {}) }()
	go func() { ended <- b.Close() }()
	for range cap(ended) {
		select {
		case err := <-ended:
			if err == nil {
				t.Error("a call succeeded")
			}
		case <-time.After(9 * time.Second):
			t.Fatal("a call outlasts Close")
		}
	}
}
