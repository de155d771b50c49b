package netio_test

import (
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestStalledReadersThatFillMemoryAreEvicted(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{wire.Unix, wire.TLS} {
		t.Run(transport, func(t *testing.T) { evictStalledReaders(t, transport) })
	}
}

func evictStalledReaders(t *testing.T, transport string) {
	t.Parallel()
	b := wire.Start(t, wire.Options{Transport: transport, Engine: engine.Config{FS: disktest.New(), MemoryLimit: 8 << 20}})
	const readers, count, size = 16, 100, 500 << 10
	fill(b, "q", count, size)
	idle := b.Connect()
	for range readers {
		b.Connect().Consume(1, "q", count)
	}
	wire.Eventually(t, "they fill memory", func() bool { return b.Engine.ShortOfMemory() })

	b.Connect().Produce(1, "other").Publish(strings.Repeat("x", size))
	wire.Eventually(t, "the reason is logged", func() bool { return b.Logged("held memory that others were waiting for") })
	idle.RoundTrip()
	if q := b.Queue("q"); q.Backlog != count {
		t.Fatalf("the queue is %+v, want all %d messages", q, count)
	}
}
