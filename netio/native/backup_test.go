package native_test

import (
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestAPageOfABackupOutOfTurnCostsOnlyItsRequest(t *testing.T) {
	c := wire.Start(t, wire.Options{Engine: wire.OnDisk(disktest.New())}).Connect()
	p := c.Produce(1, "q")
	for range 100 {
		p.Publish(string(make([]byte, 4000)))
	}
	wire.WantError(t, c.Ask(codec.Request{Op: codec.OpBackup, After: 7}).Error, codec.CodeProtocol, "no backup is under way")
	first := c.Do(codec.Request{Op: codec.OpBackup})
	for _, after := range []uint64{0, first.Next + 1} {
		wire.WantError(t, c.Ask(codec.Request{Op: codec.OpBackup, After: after}).Error, codec.CodeProtocol, "one backup at a time")
	}
	if last := c.Do(codec.Request{Op: codec.OpBackup, After: first.Next}); last.Next != 0 || len(first.Data)+len(last.Data) < 400_000 {
		t.Errorf("pages of %d and %d bytes, and next is %d", len(first.Data), len(last.Data), last.Next)
	}
	c.Do(codec.Request{Op: codec.OpBackup})
	c.Do(codec.Request{Op: codec.OpEndBackup})
	wire.WantError(t, c.Ask(codec.Request{Op: codec.OpBackup, After: first.Next}).Error, codec.CodeProtocol, "no backup is under way")
}
