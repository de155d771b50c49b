// Package drivertest holds what every driver must do, as tests against a running broker.
package drivertest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// Run tests a driver against the broker at address. A broker that confirms
// messages is taken to store them, and to know its destinations by name. except
// names the tests that its protocol has no means to pass.
func Run(t *testing.T, open driver.Opener, address driver.Address, except ...string) {
	for name, change := range map[string]func(*driver.Spec){
		"transient":     func(s *driver.Spec) { s.Durability = driver.Transient },
		"stored":        func(*driver.Spec) {},
		"synced":        func(s *driver.Spec) { s.Durability = driver.Synced },
		"unacked":       func(s *driver.Spec) { s.Acked = false },
		"competing":     func(s *driver.Spec) { s.Producers, s.Consumers = 2, 2 },
		"topic":         func(s *driver.Spec) { s.Topic, s.Consumers, s.Durability = true, 2, driver.Transient },
		"synced topic":  func(s *driver.Spec) { s.Topic, s.Consumers, s.Durability = true, 2, driver.Synced },
		"await confirm": func(s *driver.Spec) { s.AwaitConfirm, s.Producers, s.Durability = true, 2, driver.Synced },
		"destinations":  func(s *driver.Spec) { s.Destinations, s.Consumers = names(3), 2 },
		"keys":          func(s *driver.Spec) { s.Keyed, s.Consumers = true, 2 },
		"large":         func(s *driver.Spec) { s.Size = 40_000 },
	} {
		t.Run(name, func(t *testing.T) {
			spec := Spec(address)
			change(&spec)
			r := Open(t, open, spec)
			received := r.Listen()
			received.Expect(r.Send())
		})
	}
	t.Run("flood", func(t *testing.T) { // enough to fill a driver's batches and windows
		r := Open(t, open, Spec(address))
		r.batches = 400
		r.Listen().Expect(r.Send())
	})
	for name, test := range map[string]func(*testing.T, driver.Opener, driver.Spec){
		"backlog": backlog, "existing": existing, "cleanup": cleanup, "dry run": dryRun, "unknown option": unknownOption,
	} {
		if !slices.Contains(except, name) {
			t.Run(name, func(t *testing.T) { test(t, open, Spec(address)) })
		}
	}
}

// Spec asks for a new stored queue, with one producer and one consumer that acknowledges.
func Spec(address driver.Address) driver.Spec {
	return driver.Spec{Address: address, Destinations: names(1), Size: 100, Durability: driver.Stored, Acked: true, Producers: 1, Consumers: 1}
}

func names(n int) (all []string) {
	run := strings.ToLower(rand.Text()[:8])
	for i := range n {
		all = append(all, fmt.Sprintf("load.%s.%d", run, i))
	}
	return all
}

func backlog(t *testing.T, open driver.Opener, spec driver.Spec) {
	spec.Destinations = names(2)
	r := Open(t, open, spec)
	if !r.Info().Confirms {
		if _, known := r.Backlog(r.ctx); known {
			t.Error("a broker that stores nothing knows of a backlog")
		}
		return
	}
	sent := r.Send()
	_, known := r.Backlog(r.ctx)
	if known {
		r.ExpectBacklog(sent)
	}
	r.Listen().Expect(sent)
	if known {
		r.ExpectBacklog(0)
	}
}

// existing sends as a guest to destinations that another run has made.
func existing(t *testing.T, open driver.Opener, spec driver.Spec) {
	owner := Open(t, open, spec)
	listen := owner.Listen
	if !owner.Info().Confirms {
		early := listen()
		listen = func() *Received { return early }
	}
	spec.Existing, spec.Consumers = true, 0
	guest := Open(t, open, spec)
	sent := guest.Send()
	guest.ok(guest.Close())

	second := Open(t, open, spec) // which must not purge either
	second.ok(second.Close())
	listen().Expect(sent)
}

func cleanup(t *testing.T, open driver.Opener, spec driver.Spec) {
	spec.Destinations = names(2)
	r := Open(t, open, spec)
	r.Listen().Expect(r.Send())
	r.ok(r.Close())
	r.expectAbsent(open)
}

func dryRun(t *testing.T, open driver.Opener, spec driver.Spec) {
	spec.DryRun = true
	r := Open(t, open, spec)
	if info := r.Info(); info.Version == "" || len(info.Settings) == 0 {
		t.Errorf("it says too little: %+v", info)
	}
	r.expectAbsent(open)
}

func unknownOption(t *testing.T, open driver.Opener, spec driver.Spec) {
	spec.Address.Options = map[string]string{"colour": "red"}
	b, err := open(t.Context(), spec)
	if err == nil {
		_ = b.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "colour") {
		t.Errorf("got %v", err)
	}
}
