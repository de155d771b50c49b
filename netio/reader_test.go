package netio_test

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/netio"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

// fill puts count messages in a queue, one to a batch.
func fill(b *wire.Broker, queue string, count, size int) {
	c := b.Connect().KeepAlive() // making a large message can outlast a short heartbeat
	p, body := c.Produce(1, queue), strings.Repeat("x", size)
	for range count - 1 {
		p.Post(body)
	}
	p.Publish(body)
	_ = c.Conn.Close()
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAStalledReaderIsDroppedAndLosesNothing(t *testing.T) {
	inParallel(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Heartbeat: heartbeat})
		const count = 256 // 16 MiB, far more than the kernel takes
		fill(b, "q", count, 64<<10)
		stalled, bystander := b.Connect().KeepAlive(), b.Connect().KeepAlive()
		start := time.Now()
		stalled.Consume(1, "q", count)

		wire.Eventually(t, "the reader is dropped", func() bool {
			bystander.RoundTrip()
			return b.Queue("q").Consumers == 0
		})
		if waited := time.Since(start); waited < codec.MissedHeartbeats*heartbeat || !b.Logged("read nothing for 300ms") {
			t.Fatalf("it was dropped after %v, or for another reason", waited)
		}
		bystander.Consume(1, "q", count)
		marked := 0
		for seq := range uint64(count) {
			d, _ := bystander.Delivery()
			if marked += d.Redeliveries; d.First.Seq != seq {
				t.Fatalf("got message %d, want %d", d.First.Seq, seq)
			}
		}
		if marked == 0 || marked == count {
			t.Fatalf("the stalled reader had taken %d of %d messages", marked, count)
		}
	})
}

// flood writes for as long as its connection lets it.
type flood struct {
	conn    *netio.Conn
	written *atomic.Int64
}

func (f flood) Flush() error {
	for !f.conn.Full() {
		f.conn.Write(make([]byte, 1000))
		f.written.Add(1000)
	}
	return nil
}

func (flood) Receive([]byte) error  { return nil }
func (flood) Heartbeat() error      { return nil }
func (flood) Farewell(*codec.Error) {}
func (flood) Close()                {}

func TestStalledReadersTakeBoundedMemory(t *testing.T) {
	for _, test := range []struct {
		transport      string
		readers, limit int
	}{
		{wire.TCP, 1, 4 * netio.FullAt},
		{wire.Unix, 1, 4 * netio.FullAt},
		{wire.Unix, 200, 16 << 20}, // not 200 times as much
		{wire.TLS, 1, 8 * netio.FullAt},
		{wire.TLS, 100, 24 << 20}, // both ends of each are on this heap
		{wire.Pipe, 1000, 24 << 20},
	} {
		t.Run(fmt.Sprint(test.readers, " on ", test.transport), func(t *testing.T) {
			var written atomic.Int64
			b := wire.Start(t, wire.Options{Transport: test.transport, Protocol: func(c *netio.Conn) netio.Session {
				c.Wake()
				return flood{c, &written}
			}})
			read := func(c *wire.Client, n int64) {
				_, err := io.CopyN(io.Discard, c.Conn, n)
				wire.Must(t, err)
			}
			before := liveHeap()
			for range test.readers {
				read(b.Dial(), 1)
			}
			// This one is served in full, and the others have their turns meanwhile.
			healthy := b.Dial()
			read(healthy, 16<<20)
			wire.Must(t, healthy.Conn.Close())
			wire.Eventually(t, "only the stalled are left", func() bool { return b.Server.Connections() == test.readers })
			if grown := liveHeap() - before; grown > test.limit {
				t.Fatalf("the heap grew by %d bytes, of %d written; want at most %d", grown, written.Load(), test.limit)
			}
		})
	}
}

func TestASlowReaderIsKept(t *testing.T) {
	inParallel(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Heartbeat: heartbeat})
		const size = 12 << 20 // one frame, whose end is out of reach of the slow part
		fill(b, "q", 1, size)
		c := b.Connect().KeepAlive()
		c.Consume(1, "q", 1)

		// Too slow for a TCP socket to count as writable within three heartbeats.
		var got bytes.Buffer
		pace := time.NewTicker(heartbeat / 4)
		defer pace.Stop()
		for range 4 * 3 * codec.MissedHeartbeats {
			<-pace.C
			_, err := io.CopyN(&got, c.Conn, 48<<10)
			wire.Must(t, err)
		}
		for rest := io.MultiReader(&got, c.Conn); ; {
			f, err := wire.ReadFrame(rest)
			if wire.Must(t, err); f.Type == codec.FrameDeliver {
				break
			}
		}
		c.RoundTrip()
	})
}

// listing returns a client for which each of the requests gets some 330 KB.
func listing(b *wire.Broker) (c *wire.Client, request []byte) {
	c = b.Connect()
	for i := range 1000 {
		c.Send(wire.Request(codec.Request{Op: codec.OpConsume, Link: uint64(i + 1), Destination: fmt.Sprintf("%0255d", i)}))
	}
	for range 1000 {
		c.Reply()
	}
	return c, wire.Request(codec.Request{Op: codec.OpDestinations})
}

func TestAClientThatAsksAndNeverReadsIsDropped(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport})
		bystander, request := listing(b)
		c, before := b.Connect(), liveHeap()
		c.Send(slices.Repeat(request, 1000))
		wire.Eventually(t, "it is dropped", func() bool { return b.Logged("does not read the answers") })
		if grown := liveHeap() - before; grown > 2*netio.MaxUnread {
			t.Fatalf("the heap grew by %d bytes", grown)
		}
		bystander.Do(codec.Request{Op: codec.OpDestinations})
	})
}

func TestRepliesThatWereReadCountAgainstNobody(t *testing.T) {
	b := wire.Start(t, wire.Options{Transport: wire.Unix})
	_, request := listing(b)
	for range 4 { // together, more than may be unread
		c := b.Connect()
		c.Send(slices.Repeat(request, 14))
		for range 14 {
			c.Expect(codec.FrameReply)
		}
	}
}

func TestAcksOutliveAnAbruptClose(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport})
		const count = 128
		fill(b, "q", count, 64<<10)
		c := b.Connect()
		c.Consume(1, "q", count)
		c.Delivery()
		c.Send(wire.Counts(codec.FrameAck, 1, 0, 1))
		wire.Must(t, c.Conn.Close()) // with input unread, so the broker's writes fail
		wire.Eventually(t, "it is gone", func() bool { return b.Server.Connections() == 0 })
		if q := b.Queue("q"); q.Backlog != count-1 {
			t.Fatalf("the queue is %+v, want one message acked", q)
		}
	})
}
