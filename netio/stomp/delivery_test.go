package stomp_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func properties(values map[string]any) []byte { return codec.PropertiesOf(values).Encoded() }

func viewOf(m *codec.Message, err error) codec.View {
	if err != nil {
		panic(err)
	}
	return codec.View{Kind: m.Kind, Body: m.Body}
}

func TestMessagesOfOtherProtocols(t *testing.T) {
	b, long := start(t), strings.Repeat("x", 10_000)
	c := b.connect().subscribe("$")
	b.publish(
		codec.View{
			Origin:     codec.Origin{ID: []byte("ID:host-1:1"), Timestamp: 7000, Timed: true},
			Properties: properties(map[string]any{"i": int8(-3), "f": float32(0.1), "b": true, "bin": []byte{1, 2}, "none": nil, "type": "mine"}),
		},
		viewOf(codec.Map(map[string]any{"n": 1, "s": "\"\x00", "bin": []byte{1}})),
		viewOf(codec.Stream(1.5, nil, long)),
		viewOf(codec.Object(struct{ A []int }{[]int{1}})),
		viewOf(codec.Stream(math.NaN())),
		codec.View{Kind: codec.TextBody, Body: []byte("a\x00")},
		codec.View{Kind: codec.TextBody, Body: []byte("\xff")},
		codec.View{Kind: codec.JavaObjectBody, Body: []byte("\xac\xed")},
		codec.View{Kind: codec.NoBody},
	)
	c.message("", "message-id:ID:host-1:1", "timestamp:7", "i:-3", "f:0.1", "b:true", "bin:AQI=", "none", "type:mine", "persistent:false")
	c.message(`{"bin":"AQ==","n":1,"s":"\"\u0000"}`, "content-type:application/json", "timestamp:5")
	c.message(`[1.5,null,"` + long + `"]`)
	c.message(`{"A":[1]}`)
	c.message(string(viewOf(codec.Stream(math.NaN())).Body), "content-type:application/msgpack")
	c.message("a\x00", "content-length:2", "amq-msg-type:text")
	c.message("\xff", "content-length:1", "amq-msg-type")
	c.message("\xac\xed", "content-type:application/x-java-serialized-object")
	c.message("", "content-length")
}

func TestNoPropertyForgesAHeaderOrAFrame(t *testing.T) {
	b := start(t)
	for v, want := range map[wire.Version][]string{
		wire.V10: {"a:1\uFFFDack:2\uFFFD\uFFFD\uFFFD", "ack\uFFFDx:y", "\uFFFDcontent-length:1"},
		wire.V11: {"a:1\nack:2\r\n\uFFFD"},
		wire.V12: {"a:1\nack:2\r\n\uFFFD", " content-length:1"},
	} {
		c := b.connectAs(v).subscribe("$")
		b.publish(codec.View{Kind: codec.TextBody, Body: []byte("body"), Properties: properties(map[string]any{
			"a": "1\nack:2\r\n\x00", "ack:x": "y", " " + "content-length": 1, "": 1,
			"content-length": 1, "ack": 1, "subscription": 1, "destination": 1, "message-id": 1, "redelivered": true, "receipt": 1,
		})})
		c.message("body", append(want, "ack", "content-length", "redelivered", "receipt", "subscription:s")...)
		c.do("DISCONNECT")
	}
}

func TestAMessageIsSentOnAsItWas(t *testing.T) {
	b := start(t)
	c := b.connect().subscribe("$", individually)
	c.send("$", "a\x00", "content-length:2", "amq-msg-type:text", "persistent:false", "mine:1", "JMSXGroupID:g")
	c.settle("NACK", c.message("a\x00"))
	dead := b.connect().subscribe("/queue/ActiveMQ.DLQ", individually).message("a\x00")

	headers := []string{"redelivered:true"}
	for name, value := range dead.headers {
		if name != "destination" {
			headers = append(headers, strings.TrimSuffix(string(wire.AppendHeader(nil, wire.V12, name, value)), "\n"))
		}
	}
	c.send("next", dead.body, headers...)
	again := b.connect().subscribe("next", "selector:ack IS NULL AND subscription IS NULL AND redelivered IS NULL").
		message("a\x00", "mine:1", "JMSXGroupID:g", "persistent:"+dead.headers["persistent"], "amq-msg-type:text", "original-destination:/queue/$", "redelivered")
	if again.headers["message-id"] == dead.headers["message-id"] || len(again.headers) != len(dead.headers)-1 {
		t.Errorf("%q became %q", dead.headers, again.headers)
	}
}

func TestBodiesAndHeadersOfEverySize(t *testing.T) {
	c := start(t).connect().subscribe("$")
	var frames string
	sizes := []int{0, 4095, 4096, 5000, 5000, 10, 70_000, 2 << 20}
	for _, size := range sizes {
		body := strings.Repeat("x", size)
		frames += text("SEND", body, to) + text("SEND", body, to, fmt.Sprint("content-length:", size))
	}
	c.raw(frames)
	for _, size := range sizes {
		c.message(strings.Repeat("x", size), "content-length", "persistent:true")
		c.message(strings.Repeat("x", size), fmt.Sprint("content-length:", size))
	}
	c.send("$", "\xff")
	c.message("\xff", "content-length:1")

	var many []string
	for i := range 4000 {
		many = append(many, fmt.Sprintf("h%d:%0100d", i, i))
	}
	c.send("$", "", append(many, "h7:again")...)
	c.message("", many...)
	c.write("SEND", "\xff", to, "amq-msg-type:text")
	c.refused("not UTF-8")
}

// Their frames come to 100 times the batch, which is more than a client may leave unread.
func TestTinyMessagesAreWrittenAsTheyAreRead(t *testing.T) {
	b := startWith(t, engine.Config{})
	b.publish(make([]codec.View, codec.MaxBatchCount)...)
	c := b.connect()
	c.do("SUBSCRIBE", "id:"+strings.Repeat("s", 300), to)
	c.message("")
	if b.connect().send("other", ""); b.Queue("q").Backlog < codec.MaxBatchCount/2 {
		t.Fatalf("only %d are left, and the client has read one", b.Queue("q").Backlog)
	}
	for range codec.MaxBatchCount - 1 {
		c.message("")
	}
}

func TestNack(t *testing.T) {
	b := start(t)
	c := b.connectAs(wire.V11).sendAll("1", "2").subscribe("$", "ack:client")
	c.message("1")
	c.settle("NACK", c.message("2"), "requeue:true")
	c.message("1", "redelivered:true")
	two := c.message("2", "redelivered:true")
	for _, end := range []string{"ABORT", "COMMIT"} {
		c.do("BEGIN", "transaction:t")
		c.settle("NACK", two, "transaction:t")
		if b.Queue("q").DeadLettered != 0 {
			t.Fatal("a NACK took effect before its commit")
		}
		c.do(end, "transaction:t")
	}
	if dead := b.Queue(engine.DefaultDeadLetterQueue).Backlog; dead != 2 {
		t.Errorf("%d are dead", dead)
	}
}

func TestATransactionOutlastsThePrefetchAndTheSubscription(t *testing.T) {
	b := start(t)
	c := b.connect().sendAll("1", "2", "3").subscribe("$", individually, "activemq.prefetchSize:1")
	c.do("BEGIN", "transaction:a")
	c.do("BEGIN", "transaction:b")
	c.settle("ACK", c.message("1"), "transaction:a")
	c.settle("ACK", c.message("2"), "transaction:b")
	c.settle("ACK", c.message("3"), "transaction:a")
	c.do("UNSUBSCRIBE", "id:s")
	c.do("COMMIT", "transaction:a")
	c.do("ABORT", "transaction:b")
	c.subscribe("$").message("2", "redelivered:true")
	c.nothingMore("$")
}

func TestTakingOneMessageAtATimeKillsNoneOfThePrefetched(t *testing.T) {
	b := start(t)
	bodies := strings.Fields("a b c d e f g h i j k l")
	b.connect().sendAll(bodies...)
	for i, body := range bodies {
		c := b.connect().subscribe("$", individually)
		m := c.message(body)
		if c.settle("ACK", m); (m.headers["redelivered"] == "true") != (i > 0) {
			t.Errorf("got %q", m.headers)
		}
		c.do("DISCONNECT")
	}

	b.connect().sendAll("never acknowledged")
	for range 7 {
		c := b.connect().subscribe("$", individually)
		c.message("never acknowledged")
		c.do("DISCONNECT")
	}
	b.connect().subscribe("/queue/ActiveMQ.DLQ").message("never acknowledged")
}

func TestVersion10NeedsNoID(t *testing.T) {
	c := start(t).connectAs(wire.V10)
	c.do("SUBSCRIBE", "destination: /queue/$", "ack: client")
	c.settle("ACK", c.sendAll("m").message("m", "subscription"))
	c.do("UNSUBSCRIBE", "destination: /queue/$")
	c.awaitBacklog(0)
}

func TestAcksInAnyOrderSettleWhatTheyName(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		b, version, cumulative := startWith(t, engine.Config{}), wire.V11+wire.Version(seed%2), seed%4 < 2
		c := b.connectAs(version).subscribe("a,b", "ack:client"+map[bool]string{false: "-individual"}[cumulative])
		var held []frame
		for round := range 10 {
			for i := range 8 {
				c.send([]string{"a", "a", "b"}[random.IntN(3)], fmt.Sprint(round, i))
				held = append(held, c.message(fmt.Sprint(round, i)))
			}
			c.do("BEGIN", "transaction:t")
			before := slices.Clone(held)
			for n := 0; n < 4 && len(held) > 0; n++ {
				i := random.IntN(len(held))
				if c.settle("ACK", held[i], "transaction:t"); cumulative {
					held = held[i+1:]
				} else {
					held = slices.Delete(held, i, i+1)
				}
			}
			end := []string{"COMMIT", "ABORT"}[random.IntN(2)]
			if c.do(end, "transaction:t"); end == "ABORT" {
				held = before
			}
		}
		c.do("DISCONNECT")
		left := map[string]bool{}
		c = b.connect().subscribe("a,b")
		for range held {
			left[c.read().body] = true
		}
		if c.nothingMore("a"); slices.ContainsFunc(held, func(m frame) bool { return !left[m.body] }) {
			t.Fatalf("seed %d: %v are left", seed, left)
		}
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	const count = 1000
	c := startWith(t, engine.Config{}).connect().subscribe("/topic/t")
	frames := bytes.Repeat([]byte(text("SEND", "body", "destination:/topic/t", "receipt:r", "a:b", "reply-to:/queue/r", "priority:4")), count)
	buf := make([]byte, 64<<10)
	if allocs := testing.AllocsPerRun(20, func() {
		_, err := c.Write(frames)
		for ends := 0; ends < 2*count && err == nil; {
			var n int
			n, err = io.ReadAtLeast(c, buf, 1)
			ends += bytes.Count(buf[:n], []byte{0})
		}
		wiretest.Must(t, err)
	}); allocs > count/4 {
		t.Errorf("%v allocations for %d messages", allocs, count)
	}
}
