package client

import (
	"context"
	"io"

	"github.com/spillway-mq/spillway/codec"
)

// Backup writes a consistent snapshot of the broker's persistent messages to w,
// while the broker goes on working. It holds all that was confirmed before the
// call; spillway.Restore turns it into a data directory. A connection makes one
// backup at a time, and refuses another with [ErrLimit]. A backup does not
// survive a reconnect.
func (c *Connection) Backup(ctx context.Context, w io.Writer) error {
	if !c.backingUp.CompareAndSwap(false, true) {
		return codec.Errorf(codec.CodeLimit, "the connection is already making a backup")
	}
	defer c.backingUp.Store(false)
	wire, err := c.connected(ctx)
	if err != nil {
		return err
	}
	for after := uint64(0); ; {
		reply, err := wire.call(&codec.Request{Op: codec.OpBackup, After: after}, nil).wait(ctx)
		if err == nil {
			_, err = w.Write(reply.Data)
		}
		if err != nil {
			wire.post(&codec.Request{Op: codec.OpEndBackup}) // it keeps files from being removed
			return err
		}
		if after = reply.Next; after == 0 {
			return nil
		}
	}
}
