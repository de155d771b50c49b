package netio_test

import (
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/native"
)

// startShutdown returns once the server refuses connections.
func startShutdown(t *testing.T, b *wire.Broker) (wait func()) {
	closed := make(chan error, 1)
	go func() { closed <- b.Shutdown() }()
	wire.Eventually(t, "it refuses connections", func() bool {
		conn, err := b.Server.Pipe(native.Protocol("test"))
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
	return func() { wire.Must(t, <-closed) }
}

func TestShutdownConfirmsWhatWasAccepted(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		fs := disktest.New()
		b := wire.Start(t, wire.Options{Transport: transport, Engine: wire.OnDisk(fs)})
		c, idle := b.Connect(), b.Connect()
		p := c.Produce(1, "q")
		release := wire.HoldSyncs(t, fs)
		p.Post("a", "b")
		p.Post("c")
		c.Send(wire.Request(codec.Request{ID: 99, Op: codec.OpSync}))
		c.Do(codec.Request{Op: codec.OpStats}) // so all that has been read

		wait := startShutdown(t, b)
		release()
		for answered := false; p.Confirmed < 3 || !answered; {
			var reply codec.Reply
			if f := c.Next(); f.Type == codec.FrameConfirm {
				counts, _ := codec.ParseCounts(f)
				p.Confirmed = counts.A
			} else if answered = codec.ParseControl(f, &reply) == nil && reply.ID == 99 && reply.Error == nil; !answered {
				t.Fatalf("got a %v frame with %d of 3 confirmed: %q", f.Type, p.Confirmed, f.Payload)
			}
		}
		c.ExpectEnd(codec.CodeShutdown, "shutting down")
		idle.ExpectEnd(codec.CodeShutdown, "shutting down")
		wait()
	})
}

func TestShutdownUnderLoadStoresExactlyWhatItConfirms(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Engine: wire.OnDisk(disktest.New())})
		c := b.Connect()
		p := c.Produce(1, "q")
		p.Publish("first")
		var wait func()
		const batches = 50 // within the first credit
		for seq := range uint64(batches) {
			if seq == batches/2 {
				wait = startShutdown(t, b)
			}
			c.Send(wire.Batch(1, 1+seq, 1, wire.Messages("x")))
		}
		for f := c.Next(); f.Type != codec.FrameFailure; f = c.Next() {
			counts, err := codec.ParseCounts(f)
			wire.Must(t, err)
			p.Confirmed = counts.A
		}
		wire.Must(t, c.Conn.Close())
		wait()
		synced := make(chan error, 1)
		b.Engine.Sync(func(err error) { synced <- err })
		wire.Must(t, <-synced)
		if stored := b.Queue("q").Backlog; stored != int64(p.Confirmed) {
			t.Fatalf("%d messages are stored, and %d confirmed", stored, p.Confirmed)
		}
	})
}

func TestShutdownWaitsForNeitherAStuckDiskNorAStalledReader(t *testing.T) {
	inParallel(t, func(t *testing.T, transport string) {
		fs := disktest.New()
		b := wire.Start(t, wire.Options{Transport: transport, Engine: wire.OnDisk(fs), Prepare: endQuickly})
		b.Connect().Consume(1, "topic://t", 100)
		fill(b, "topic://t", 4, 256<<10)
		c := b.Connect()
		p := c.Produce(1, "q")
		wire.HoldSyncs(t, fs)
		p.Post("x")
		c.Send(wire.Request(codec.Request{ID: 99, Op: codec.OpSync}))
		c.Do(codec.Request{Op: codec.OpStats})

		wait := startShutdown(t, b)
		// Neither a confirm nor the sync's reply would be true. The failure
		// itself is lost if this goroutine is late for a pipe.
		if f, err := wire.ReadFrame(c.Conn); err == nil && f.Type != codec.FrameFailure {
			t.Fatalf("got a %v frame", f.Type)
		}
		wait()
	})
}
