//go:build interop

package stomp_test

import (
	"crypto/rand"
	"testing"

	"github.com/spillway-mq/spillway/bench/peers"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestActiveMQBehavesTheSame(t *testing.T) {
	p, err := peers.ActiveMQ(t.Context(), peers.Options{Dir: t.TempDir()})
	wiretest.Must(t, err)
	t.Cleanup(p.Stop)
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(&broker{nil, t, p.Other["stomp"], rand.Text()}) })
	}
}
