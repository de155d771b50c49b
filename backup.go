package spillway

import (
	"context"
	"io"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
)

// Backup copies the broker's persistent messages to dir, as [Backup] does.
func (b *Broker) Backup(ctx context.Context, dir string) error {
	conn, err := b.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return Backup(ctx, conn, dir)
}

// Backup makes dir, which must be new or empty, a data directory that holds a
// consistent snapshot of the running broker at the other end of conn.
func Backup(ctx context.Context, conn *client.Connection, dir string) error {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.CloseWithError(conn.Backup(ctx, w))
	}()
	err := Restore(dir, r)
	cancel()
	_ = r.Close()
	<-done
	return err
}

// Restore makes dir, which must be new or empty, a data directory from what
// [client.Connection.Backup] wrote. If it fails, it leaves nothing behind.
func Restore(dir string, backup io.Reader) error {
	return fillDir(dir, func(to disk.FS) error { return engine.Restore(to, backup) })
}
