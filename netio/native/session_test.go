package native_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/netio"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/native"
)

func wantBodies(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %.40q, want %.40q", got, want)
	}
}

// conversation has every frame that a client sends. It needs no answer to be
// valid.
func conversation() []byte {
	return slices.Concat(
		wire.Hello(),
		wire.Request(codec.Request{ID: 1, Op: codec.OpProduce, Link: 1, Destination: "topic://t"}),
		wire.Request(codec.Request{ID: 2, Op: codec.OpConsume, Link: 2, Destination: "topic://t"}),
		codec.AppendPing(nil),
		wire.Counts(codec.FrameWant, 1, 300, 1),
		wire.Batch(1, 0, 2, wire.Messages("one", "two")),
		wire.Batch(1, 2, 1, wire.Messages("three")),
		wire.Counts(codec.FrameAck, 2, 0, 0),
		wire.Counts(codec.FrameCredit, 2, 3, 1000),
	)
}

// reporting tells a test the size of each piece of input, so that it can keep
// the kernel from joining two.
type reporting struct {
	netio.Session
	received chan<- int
}

func (r reporting) Receive(data []byte) error {
	defer func() { r.received <- len(data) }()
	return r.Session.Receive(data)
}

func TestInputSplitAtAnyByte(t *testing.T) {
	stream := conversation()
	divisions := [][][]byte{slices.Collect(slices.Chunk(stream, 1))}
	for i := 1; i < len(stream); i++ {
		divisions = append(divisions, [][]byte{stream[:i], stream[i:]})
	}
	wire.EachTransport(t, func(t *testing.T, transport string) {
		received := make(chan int, len(stream))
		b := wire.Start(t, wire.Options{Transport: transport, Protocol: func(c *netio.Conn) netio.Session {
			return reporting{native.Protocol("test")(c), received}
		}})
		for _, parts := range divisions {
			c := b.Dial()
			for _, part := range parts {
				c.Send(part)
				for n := 0; n < len(part); {
					n += <-received
				}
			}
			c.Expect(codec.FrameWelcome)
			if first, second := c.Reply(), c.Reply(); first.ID != 1 || first.Credit == 0 || second.ID != 2 || second.Error != nil {
				t.Fatalf("split after %d bytes, the replies are %+v and %+v", len(parts[0]), first, second)
			}
			wantBodies(t, c.Bodies(3), "one", "two", "three")
			wire.Must(t, c.Conn.Close())
		}
	})
}

func TestANewerClientIsOfferedThisVersion(t *testing.T) {
	c := wire.Start(t, wire.Options{Engine: engine.Config{MaxBodySize: 1234}}).Dial()
	c.Send(wire.Frame(codec.FrameHello, "\x82\xa7version\x07\xa5extra\x91\xc3"))
	var got codec.Welcome
	wire.Must(t, codec.ParseControl(c.Next(), &got))
	if want := (codec.Welcome{Version: 1, MaxBodySize: 1234, HeartbeatMS: 10000}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestMessagesOfEverySizeArriveIntact(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport})
		p, c := b.Connect().Produce(1, "q"), b.Connect()
		var want []string
		for _, size := range []int{0, 1, 2040, 2050, 70_000, 3, 6 << 20, 5} {
			want = append(want, strings.Repeat("0123456", size/7+1)[:size])
			p.Publish(want[len(want)-1])
		}
		c.Consume(1, "q", 100)
		wantBodies(t, c.Bodies(len(want)), want...)
	})
}

func TestNothingIsConfirmedBeforeItIsSynced(t *testing.T) {
	fs := disktest.New()
	c := wire.Start(t, wire.Options{Transport: wire.TCP, Engine: wire.OnDisk(fs)}).Connect()
	p := c.Produce(1, "q")
	release := wire.HoldSyncs(t, fs)
	p.Post("x")
	c.Send(wire.Request(codec.Request{ID: 99, Op: codec.OpSync}))
	for range 2 { // a whole turn of the loop lies between their replies
		c.Send(wire.Request(codec.Request{ID: 7, Op: codec.OpStats}))
		var reply codec.Reply
		if err := codec.ParseControl(c.Next(), &reply); err != nil || reply.ID != 7 || reply.Stats.Version != "test" {
			t.Fatalf("got %+v (%v), want only the stats", reply, err)
		}
	}
	release()
	got := []codec.FrameType{c.Next().Type, c.Next().Type}
	if !slices.Contains(got, codec.FrameConfirm) || !slices.Contains(got, codec.FrameReply) {
		t.Fatalf("got %v, want a confirm and a reply", got)
	}
}

func TestDeliveriesStopAtTheCredit(t *testing.T) {
	c := wire.Start(t, wire.Options{Transport: wire.TCP}).Connect()
	p := c.Produce(1, "q")
	p.Publish("a", "b", "c")
	p.Publish("d")
	c.Do(codec.Request{Op: codec.OpConsume, Link: 2, Destination: "q"})
	grant := func(messages, bytes uint64, want ...string) {
		t.Helper()
		c.Send(wire.Counts(codec.FrameCredit, 2, messages, bytes))
		wantBodies(t, c.Bodies(len(want)), want...)
		c.Do(codec.Request{Op: codec.OpSync}) // a further delivery would precede the reply
	}
	grant(2, 0)
	grant(0, 1, "a", "b") // 8 bytes, so 7 are overdrawn
	grant(1, 7)
	grant(0, 100, "c")
	grant(5, 0, "d")
}

func TestUnackedMessagesComeBack(t *testing.T) {
	for name, test := range map[string]struct {
		leave func(*wire.Client)
		want  []int // redeliveries of b and c
	}{
		"close":      {func(c *wire.Client) { c.Do(codec.Request{Op: codec.OpClose, Link: 1, Seen: 2}) }, []int{1, 0}},
		"disconnect": {func(c *wire.Client) { _ = c.Conn.Close() }, []int{1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			wire.EachTransport(t, func(t *testing.T, transport string) {
				b := wire.Start(t, wire.Options{Transport: transport})
				first, second := b.Connect(), b.Connect()
				second.Produce(1, "q").Publish("a", "b", "c")
				first.Consume(1, "q", 3)
				first.Bodies(3)
				first.Send(wire.Counts(codec.FrameAck, 1, 0, 1))
				test.leave(first)
				second.Consume(2, "q", 0)
				for i, body := range []string{"b", "c"} {
					second.Send(wire.Counts(codec.FrameCredit, 2, 1, 0))
					if d, bodies := second.Delivery(); bodies[0] != body || d.Redeliveries != test.want[i] || d.Tag != uint64(i) {
						t.Fatalf("got %q in %+v, want %q with %d redeliveries", bodies, d, body, test.want[i])
					}
				}
			})
		})
	}
}

func TestABusyConsumerDoesNotStarveItsNeighbour(t *testing.T) {
	b := wire.Start(t, wire.Options{})
	feeder, c := b.Connect(), b.Connect()
	const each = 20
	for link, queue := range map[uint64]string{1: "a", 2: "b"} {
		p := feeder.Produce(link, queue)
		for range each {
			p.Publish(strings.Repeat("x", 300<<10)) // one fills the output
		}
		c.Do(codec.Request{Op: codec.OpConsume, Link: link, Destination: queue})
	}
	c.Send(wire.Counts(codec.FrameCredit, 1, each, 1<<40), wire.Counts(codec.FrameCredit, 2, each, 1<<40))
	got := map[uint64]int{}
	for range 2 * each {
		d, _ := c.Delivery()
		if got[d.Link]++; max(got[1]-got[2], got[2]-got[1]) > 2 {
			t.Fatalf("the links have had %v", got)
		}
	}
}

func TestARefusedProducerStaysOpen(t *testing.T) {
	b := wire.Start(t, wire.Options{Transport: wire.TCP, Engine: engine.Config{MemoryLimit: engine.MinMemoryLimit, HoldTimeout: time.Millisecond}})
	c := b.Connect()
	p := c.Produce(1, "q")
	p.Publish(strings.Repeat("x", 3<<20))
	c.Send(wire.Counts(codec.FrameWant, 1, 3<<20, 0))
	var refusal codec.Refusal
	wire.Must(t, codec.ParseControl(c.Expect(codec.FrameRefusal), &refusal))
	wire.WantError(t, &refusal.Error, codec.CodeFull, "memory limit")
	p.Publish("small")
}

func TestAFailedConsumerCostsOnlyItsLink(t *testing.T) {
	b := wire.Start(t, wire.Options{Transport: wire.TCP, Engine: engine.Config{SubscriberLimit: 1000}})
	c, p := b.Connect(), b.Connect().Produce(1, "topic://t")
	c.Do(codec.Request{Op: codec.OpConsume, Link: 5, Destination: "topic://t"})
	for range 3 {
		p.Publish(strings.Repeat("x", 1000))
	}
	var failure codec.Failure
	wire.Must(t, codec.ParseControl(c.Next(), &failure))
	if wire.WantError(t, &failure.Error, codec.CodeSlowConsumer, "behind"); failure.Link != 5 {
		t.Fatalf("link %d failed, want 5", failure.Link)
	}
	// These might have been on their way already.
	c.Send(wire.Counts(codec.FrameAck, 5, 0, 1), wire.Counts(codec.FrameCredit, 5, 1, 1))
	c.Do(codec.Request{Op: codec.OpClose, Link: 5})
	c.Consume(5, "topic://t", 1)
	c.RoundTrip()
}

func TestDestinationsComeInPages(t *testing.T) {
	c := wire.Start(t, wire.Options{}).Connect()
	var want, got []string
	for i := range 1500 {
		want = append(want, fmt.Sprintf("%0255d", i))
		c.Do(codec.Request{Op: codec.OpConsume, Link: uint64(i + 1), Destination: want[i]})
	}
	pages := 0
	for after := uint64(0); pages == 0 || after != 0; pages++ {
		reply := c.Do(codec.Request{Op: codec.OpDestinations, After: after})
		for _, d := range reply.Destinations {
			got = append(got, d.Destination.Name)
		}
		after = reply.Next
	}
	if pages != 2 || !slices.Equal(got, want) {
		t.Fatalf("got %d names in %d pages, want the %d in 2", len(got), pages, len(want))
	}
}
