package spillway_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	embedded "github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/spread"
	"github.com/spillway-mq/spillway/internal/freeport"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/spillway"
)

func TestMastersConformAndLeaveNothing(t *testing.T) {
	a, first := start(t, embedded.Config{DataDir: t.TempDir()})
	b, second := start(t, embedded.Config{DataDir: t.TempDir()})
	drivertest.Run(t, spillway.Open, driver.Address{Masters: [][]string{first.Hosts, second.Hosts}})
	if left := append(must(a.Destinations(t.Context())), must(b.Destinations(t.Context()))...); len(left) > 0 {
		t.Errorf("it left %+v", left)
	}
}

func TestAKeyGoesWhereTheClientSendsIt(t *testing.T) {
	a, first := start(t, embedded.Config{DataDir: t.TempDir()})
	_, second := start(t, embedded.Config{DataDir: t.TempDir()})
	spec := drivertest.Spec(driver.Address{Masters: [][]string{first.Hosts, second.Hosts}})
	spec.Keyed = true
	drivertest.Open(t, spillway.Open, spec).Send()
	conn := must(spread.Dial(t.Context(), []string{second.Hosts[0], first.Hosts[0]}))
	defer conn.Close()
	p := must(conn.Producer(t.Context(), client.Queue("spread")))
	for i := range 7 {
		if err := p.Send(t.Context(), &client.Message{Group: fmt.Sprint("key-", i)}); err != nil {
			t.Fatal(err)
		}
	}
	groups := func(queue string) string {
		found := map[string]bool{}
		for m, err := range a.Browse(t.Context(), client.Queue(queue)) {
			found[must(m, err).Group] = true
		}
		return fmt.Sprint(found)
	}
	if ours, theirs := groups(spec.Destinations[0]), groups("spread"); ours != theirs {
		t.Errorf("the generator put %s on a master, and the client %s", ours, theirs)
	}
}

func TestWithReconnectTheLoadGoesRoundAMasterThatIsDown(t *testing.T) {
	_, first := start(t, embedded.Config{DataDir: t.TempDir()})
	config := embedded.Config{DataDir: t.TempDir(), Listen: []string{must(freeport.Address())}}
	second := must(embedded.Start(config))
	t.Cleanup(func() { second.Close() })
	spec := drivertest.Spec(driver.Address{Masters: [][]string{first.Hosts, config.Listen}, Options: map[string]string{"reconnect": "20s"}})
	r := drivertest.Open(t, spillway.Open, spec)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	var confirmed atomic.Uint64
	p := must(r.Producer(ctx, func(total, failed uint64) { confirmed.Store(total - failed) }))
	batch := &driver.Batch{Bodies: make([][]byte, 100)}
	for i := range batch.Bodies {
		batch.Bodies[i] = make([]byte, 1000)
	}
	sent := 0
	for i := range 150 {
		if i == 20 {
			second.Close()
		}
		sent += must(p.Send(ctx, batch))
	}
	second = must(embedded.Start(config))
	if err := p.Flush(ctx); err != nil || sent != 15_000 || confirmed.Load() != 15_000 {
		t.Fatalf("%d are confirmed of %d: %v", confirmed.Load(), sent, err)
	}
	r.ExpectBacklog(sent)
}

func TestAClusterIsDescribed(t *testing.T) {
	for async, want := range map[bool]string{false: "3-node cluster with synchronous", true: "3-node cluster with asynchronous"} {
		peers := map[uint64]string{1: must(freeport.Address()), 2: must(freeport.Address()), 3: must(freeport.Address())}
		spec := driver.Spec{Destinations: []string{"q"}, Durability: driver.Synced, Acked: true, DryRun: true}
		for node := range peers {
			address := must(freeport.Address())
			b := must(embedded.Start(embedded.Config{
				DataDir: t.TempDir(), Listen: []string{address}, Logger: slog.New(slog.DiscardHandler),
				Cluster: embedded.Cluster{Node: node, Peers: peers, Secret: "a secret of some length", Async: async},
			}))
			t.Cleanup(func() { b.Close() })
			spec.Address.Hosts = append(spec.Address.Hosts, address)
		}
		b, err := spillway.Open(t.Context(), spec)
		for deadline := time.Now().Add(20 * time.Second); err != nil; b, err = spillway.Open(t.Context(), spec) {
			if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
		info := b.Info()
		b.Close()
		if !strings.Contains(fmt.Sprint(info.Settings), want) || strings.Contains(fmt.Sprint(info.Shortfalls), "less than") != async {
			t.Errorf("got %+v", info)
		}
	}
}
