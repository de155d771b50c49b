package native_test

import (
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

type badInput struct {
	name  string
	input []byte
	code  codec.Code
	cause string
}

var badGreetings = []badInput{
	{"HTTP", []byte("GET / HTTP/1.1\r\n\r\n"), codec.CodeProtocol, "starts with a hello"},
	{"TLS", []byte("\x16\x03\x01\x02\x00\x01"), codec.CodeProtocol, "this port does not"},
	{"OpenWire", []byte("\x00\x00\x00\x0e\x01ActiveMQ\x00\x00\x00\x0c\x00"), codec.CodeProtocol, "Spillway's native protocol"},
	{"request first", wire.Request(codec.Request{Op: codec.OpStats}), codec.CodeProtocol, "starts with a hello"},
	{"huge hello", wire.Header(codec.FrameHello, 1<<31-1), codec.CodeProtocol, "over the limit of 4096"},
	{"empty hello", wire.Frame(codec.FrameHello, ""), codec.CodeProtocol, "bad hello frame"},
	{"old version", wire.Frame(codec.FrameHello, "\x81\xa7version\x00"), codec.CodeVersion, "needs version 1"},
}

const maxBodySize = 1000

// badFrames are sent with link 1 open as a producer, and 2 as a consumer.
var badFrames = []badInput{
	{"second hello", wire.Hello(), codec.CodeProtocol, "unexpected hello"},
	{"unknown type", wire.Frame(99, "x"), codec.CodeProtocol, "unexpected type-99"},
	{"broker's frame", wire.Counts(codec.FrameConfirm, 1, 0, 0), codec.CodeProtocol, "unexpected confirm"},
	{"huge request", wire.Header(codec.FrameRequest, codec.MaxRequestSize+1), codec.CodeProtocol, "over the limit of 73728"},
	{"request that is no map", wire.Frame(codec.FrameRequest, "\x90"), codec.CodeProtocol, "not a map"},
	{"deep request", wire.Frame(codec.FrameRequest, "\x81\xa1x"+strings.Repeat("\x91", 100)+"\x00"), codec.CodeProtocol, "nest more than 16"},
	{"length past the frame", wire.Frame(codec.FrameRequest, "\x81\xa2op\xdb\xff\xff\xff\xff"), codec.CodeProtocol, "bad request frame"},
	{"field of the wrong type", wire.Frame(codec.FrameRequest, "\x81\xa2id\xa1x"), codec.CodeProtocol, "bad request frame"},

	{"short ack", wire.Frame(codec.FrameAck, "\x92\x02\x00"), codec.CodeProtocol, "array of 3"},
	{"ack of nothing delivered", wire.Counts(codec.FrameAck, 2, 0, 1), codec.CodeProtocol, "only 0 were delivered"},
	{"ack on a producer", wire.Counts(codec.FrameAck, 1, 0, 0), codec.CodeProtocol, "names link 1"},
	{"credit for no link", wire.Counts(codec.FrameCredit, 9, 1, 1), codec.CodeProtocol, "names link 9"},
	{"credit out of range", wire.Counts(codec.FrameCredit, 2, 1<<62, 1), codec.CodeProtocol, "out of range"},
	{"want on a consumer", wire.Counts(codec.FrameWant, 2, 1, 0), codec.CodeProtocol, "names link 2"},
	{"want of too much", wire.Counts(codec.FrameWant, 1, 1<<40, 0), codec.CodeTooLarge, "no batch can need"},
	{"return of too much", wire.Counts(codec.FrameWant, 1, 0, 1<<40), codec.CodeProtocol, "gives back"},

	{"empty publish", wire.Frame(codec.FramePublish, ""), codec.CodeProtocol, "bad publish frame"},
	{"huge publish", wire.Header(codec.FramePublish, 1<<31-1), codec.CodeProtocol, "beyond the connection's credit"},
	{"publish on no link", wire.Batch(9, 0, 1, wire.Messages("x")), codec.CodeProtocol, "names link 9"},
	{"publish on a consumer", wire.Batch(2, 0, 1, wire.Messages("x")), codec.CodeProtocol, "names link 2"},
	{"resume with no refusal", wire.Counts(codec.FrameResume, 1, 5, 0), codec.CodeProtocol, "no refusal"},
	{"empty batch", wire.Batch(1, 0, 0, nil), codec.CodeProtocol, "1 to 65536 messages"},
	{"too few messages", wire.Batch(1, 0, 2, wire.Messages("x")), codec.CodeInvalidMessage, "bad message"},
	{"too many messages", wire.Batch(1, 0, 1, wire.Messages("x", "y")), codec.CodeInvalidMessage, "follow the last"},
	{"body that is a str", wire.Batch(1, 0, 1, []byte("\x91\xa1x")), codec.CodeInvalidMessage, "bad message body"},
	{"header that is not UTF-8", wire.Batch(1, 0, 1, []byte("\x94\xc4\x00\xc0\xc0\xa1\xff")), codec.CodeInvalidMessage, "not UTF-8"},
	{"large body", wire.Batch(1, 0, 1, wire.Messages(strings.Repeat("x", maxBodySize+1))), codec.CodeTooLarge, "limit of 1000"},
}

func TestBadInputCostsOnlyItsConnection(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Engine: engine.Config{MaxBodySize: maxBodySize}})
		bystander := b.Connect()
		try := func(bad badInput, prepare func(*wire.Client)) {
			t.Run(bad.name, func(t *testing.T) {
				conn, err := b.Open()
				wire.Must(t, err)
				c := wire.NewClient(t, conn)
				prepare(c)
				c.Send(bad.input)
				c.ExpectEnd(bad.code, bad.cause)
			})
			bystander.RoundTrip()
		}
		for _, bad := range badGreetings {
			try(bad, func(*wire.Client) {})
		}
		for _, bad := range badFrames {
			try(bad, func(c *wire.Client) {
				c.Greet()
				c.Produce(1, "q")
				c.Consume(2, "q", 1)
			})
		}
		if q := b.Queue("q"); q.Published != 0 || q.Producers != 0 || q.Consumers != 0 {
			t.Fatalf("they left %+v behind", q)
		}
	})
}

func TestPublishingBeyondCredit(t *testing.T) {
	// batchCosting returns a batch of one message whose body has 256 to 65535 bytes.
	batchCosting := func(cost int) []byte {
		return wire.Batch(1, 0, 1, wire.Messages(strings.Repeat("x", cost-codec.BatchOverhead-4)))
	}
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport})

		c := b.Connect()
		c.Send(batchCosting(c.Produce(1, "q").Credit + 1))
		c.ExpectEnd(codec.CodeProtocol, "but the producer has")

		c = b.Connect()
		credit := c.Produce(1, "q").Credit
		c.Produce(2, "q") // whose credit is its own
		c.Send(batchCosting(credit + 1000))
		c.ExpectEnd(codec.CodeProtocol, "but the producer has")

		c = b.Connect()
		credit = c.Produce(1, "q").Credit
		c.Do(codec.Request{Op: codec.OpClose, Link: 1})
		c.Send(wire.Header(codec.FramePublish, credit))
		c.ExpectEnd(codec.CodeProtocol, "the connection's credit of 0")

		c = b.Connect()
		c.Send(batchCosting(c.Produce(1, "q").Credit))
		c.Do(codec.Request{Op: codec.OpSync})
		if n := b.Queue("q").Published; n != 1 {
			t.Fatalf("%d messages were taken, want only the one that just fitted", n)
		}
	})
}

func TestWhatPrecedesABadFrameIsConfirmed(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Engine: wire.OnDisk(disktest.New())})
		c := b.Connect()
		p := c.Produce(1, "q")
		p.Sent = 2
		// The padding is unread input, which must not turn the end into a reset.
		c.Send(wire.Batch(1, 0, 2, wire.Messages("a", "b")), wire.Frame(99, ""), wire.Batch(1, 2, 1, wire.Messages("c")), make([]byte, 1<<20))
		for p.Confirmed < 2 {
			p.ReadConfirm()
		}
		c.ExpectEnd(codec.CodeProtocol, "type-99")
		if n := b.Queue("q").Backlog; n != 2 {
			t.Fatalf("the queue holds %d messages, want 2", n)
		}
	})
}

func TestABadRequestCostsOnlyItself(t *testing.T) {
	c := wire.Start(t, wire.Options{Transport: wire.TCP}).Connect()
	c.Produce(1, "q")
	for _, bad := range []struct {
		codec.Request
		code  codec.Code
		cause string
	}{
		{codec.Request{Op: "dance"}, codec.CodeProtocol, `unknown request "dance"`},
		{codec.Request{Op: codec.OpProduce, Destination: "q"}, codec.CodeProtocol, "link 0"},
		{codec.Request{Op: codec.OpConsume, Link: 1, Destination: "q"}, codec.CodeProtocol, "already open"},
		{codec.Request{Op: codec.OpConsume, Link: 2}, codec.CodeDestination, "is empty"},
		{codec.Request{Op: codec.OpProduce, Link: 2, Destination: "a\xff\n"}, codec.CodeDestination, `"a\xff\n"`},
	} {
		wire.WantError(t, c.Ask(bad.Request).Error, bad.code, bad.cause)
	}
	c.RoundTrip()
}

func TestTooManyWaitingSyncs(t *testing.T) {
	fs := disktest.New()
	b := wire.Start(t, wire.Options{Transport: wire.Unix, Engine: wire.OnDisk(fs)})
	c := b.Connect()
	p := c.Produce(1, "q")
	release := wire.HoldSyncs(t, fs)
	p.Post("x")
	const limit = 1 << 14
	c.Send([]byte(strings.Repeat(string(wire.Request(codec.Request{Op: codec.OpSync})), limit+1)))
	wire.Eventually(t, "it is dropped", func() bool { return b.Logged("waiting for the disk") })
	release()
	for range limit {
		c.Reply()
	}
	c.ExpectEnd(codec.CodeLimit, "more than 16384 requests")
}

func TestCreditForALargeMessageThatNeverComesIsTakenBack(t *testing.T) {
	broker := wire.Start(t, wire.Options{Heartbeat: 150 * time.Millisecond})
	c := broker.Connect().KeepAlive()
	c.Do(codec.Request{Op: codec.OpProduce, Link: 1, Destination: "q"})
	c.Send(wire.Counts(codec.FrameWant, 1, 32<<20, 0))
	c.Expect(codec.FrameConfirm)
	c.ExpectEnd(codec.CodeTimeout, "does not use them")
}

func TestAGapInTheSequenceEndsTheConnection(t *testing.T) {
	c := wire.Start(t, wire.Options{}).Connect()
	c.Produce(1, "q").Publish("x")
	c.Send(wire.Batch(1, 5, 1, wire.Messages("x")))
	c.ExpectEnd(codec.CodeProtocol, "the next is 1")
}
