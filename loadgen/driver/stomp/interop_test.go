//go:build interop

package stomp_test

import (
	"testing"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
	"github.com/spillway-mq/spillway/loadgen/driver/stomp"
)

func TestActiveMQ(t *testing.T) {
	p, err := peers.ActiveMQ(t.Context(), peers.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	// With a sync for each message, the flood would take too long.
	address := driver.Address{Hosts: []string{p.Other["stomp"]}, Options: map[string]string{"transaction": "500"}}
	drivertest.Run(t, stomp.Open, address, "cleanup", "dry run")
	address.Options = nil
	t.Run("receipts", func(t *testing.T) {
		r := drivertest.Open(t, stomp.Open, drivertest.Spec(address))
		r.Listen().Expect(r.Send())
	})
	t.Run("frozen", func(t *testing.T) { drivertest.Freeze(t, stomp.Open, address, p.PID) })
}
