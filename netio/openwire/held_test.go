package openwire_test

import (
	"testing"
	"time"

	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestAClientThatLeavesWhileHeldBackFreesItsMessagesAndItsID(t *testing.T) {
	b := start(t, engine.Config{MemoryLimit: engine.MinMemoryLimit, HoldTimeout: time.Millisecond})
	c, stored := dial(t, b), 0
	c.id = []byte("c")
	c.write(wire.Command{Type: wire.TypeWireFormatInfo, WireFormat: wire.WireFormatInfo{Version: c.version, MaxInactivity: 3 * time.Second}})
	c.must(wire.Command{Type: wire.TypeConnectionInfo, Connection: wire.ConnectionInfo{ID: c.id, ClientID: c.id}})
	for c.call(c.message(1+stored, 4, 100<<10)) == "" {
		stored++
	}
	c.consume().receive(stored)
	// Only one, since a reset drops whatever has yet to leave the client's host.
	stored++
	c.write(c.message(stored, 4, 100<<10))
	_ = c.Close()

	next := dial(t, b).login("next").consume()
	ids := next.receive(1)
	dial(t, b).loginAs("again", "c")
	for range stored - 1 { // the one that was held back is not lost
		id := ids[len(ids)-1]
		next.write(next.ack(id, id, 1, wire.TransactionID{}))
		ids = append(ids, next.receive(1)...)
	}
	for i, seq := range sequences(ids) {
		if seq != int64(1+i) {
			t.Fatalf("got %v", sequences(ids))
		}
	}
}

func (c *client) loginAs(connection, clientID string) {
	c.write(wire.Command{Type: wire.TypeWireFormatInfo, WireFormat: wire.WireFormatInfo{Version: c.version}})
	c.must(wire.Command{Type: wire.TypeConnectionInfo, Connection: wire.ConnectionInfo{ID: []byte(connection), ClientID: []byte(clientID)}})
}

func TestTheClientClosesFirstAfterAShutdownInfo(t *testing.T) {
	b := start(t, engine.Config{})
	c := dial(t, b).login("c")
	c.must(wire.Command{Type: wire.TypeShutdownInfo})
	dial(t, b).loginAs("again", "c")
	c.must(wire.Command{Type: wire.TypeFlushCommand})
}

func TestALargeMessageThatWaitsForMemoryDoesNotStopDeliveries(t *testing.T) {
	b := start(t, engine.Config{MemoryLimit: engine.MinMemoryLimit, HoldTimeout: time.Millisecond})
	sender, stored := dial(t, b).login("sender"), 0
	for sender.call(sender.message(1+stored, 4, 100<<10)) == "" {
		stored++
	}
	before := b.Engine.Stats().MemoryUsed
	const large = engine.MinMemoryLimit/4 - 100
	sender.write(sender.message(1+stored, 4, large))
	wiretest.Eventually(t, "the frame has its memory", func() bool { return b.Engine.Stats().MemoryUsed > before+large/2 })
	c := dial(t, b).login("c").consume()
	for range stored + 1 {
		id := c.receive(1)[0]
		c.write(c.ack(id, id, 1, wire.TransactionID{}))
	}
}
