package codec

import (
	"bytes"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

func optional[T any](g *rapid.Generator[T]) *rapid.Generator[T] {
	var absent T
	return rapid.OneOf(rapid.Just(absent), g)
}

var (
	anyBytes = rapid.OneOf(
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) []byte { return append([]byte{}, b...) }),
		rapid.Map(rapid.SampledFrom([]int{255, 256, 65535, 65536}), func(n int) []byte { return bytes.Repeat([]byte{0xc1}, n) }),
	)
	anyText  = rapid.OneOf(rapid.String(), rapid.StringN(30, 300, -1))
	anyTime  = rapid.Map(rapid.Int64().Filter(func(n int64) bool { return n != 0 }), time.UnixMicro)
	anyValue = rapid.OneOf(
		rapid.Just[any](nil), rapid.Bool().AsAny(), anyText.AsAny(), rapid.SliceOfN(rapid.Byte(), 1, 300).AsAny(),
		rapid.Int8().AsAny(), rapid.Int16().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(),
		rapid.Float32().AsAny(), rapid.Float64().AsAny(),
	)
	anyDestination = rapid.Custom(func(t *rapid.T) Destination {
		return Destination{DestinationKind(rapid.IntRange(0, int(TemporaryTopic)).Draw(t, "kind")), rapid.StringMatching(`[a-zA-Z0-9é注.:/_-]{1,60}`).Draw(t, "name")}
	})
	anyMessage = rapid.Custom(func(t *rapid.T) Message {
		return Message{
			Body:          anyBytes.Draw(t, "body"),
			Kind:          BodyKind(rapid.IntRange(0, int(NoBody)).Draw(t, "kind")),
			Properties:    PropertiesOf(optional(rapid.MapOfN(anyText, anyValue, 1, 20)).Draw(t, "properties")),
			CorrelationID: optional(anyText).Draw(t, "correlation id"),
			ReplyTo:       optional(anyDestination).Draw(t, "reply-to"),
			Type:          optional(anyText).Draw(t, "type"),
			Group:         optional(anyText).Draw(t, "group"),
			Expiry:        optional(anyTime).Draw(t, "expiry"),
			DeliveryTime:  optional(anyTime).Draw(t, "delivery time"),
			DedupKey:      optional(anyText).Draw(t, "dedup key"),
		}
	})
	anyEnvelope = rapid.Custom(func(t *rapid.T) Envelope {
		return Envelope{
			First:      ID{Stream: StreamID(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "stream")), Seq: rapid.Uint64().Draw(t, "seq")},
			Count:      rapid.IntRange(1, MaxBatchCount).Draw(t, "count"),
			Timestamp:  rapid.Int64().Draw(t, "timestamp"),
			Priority:   PriorityOf(rapid.IntRange(0, MaxPriority).Draw(t, "priority")),
			Persistent: rapid.Bool().Draw(t, "persistent"),
		}
	})
)

func fullMessage() *Message {
	return &Message{
		Body: []byte("hi"), Kind: TextBody, CorrelationID: "c", ReplyTo: Destination{Topic, "r"}, Type: "t", Group: "g",
		Expiry: time.UnixMicro(1 << 50), DeliveryTime: time.UnixMicro(-1), DedupKey: "k",
		Properties: PropertiesOf(map[string]any{
			"nil": nil, "bool": true, "int8": int8(-1), "int16": int16(300), "int32": int32(1 << 20), "int64": int64(1 << 40),
			"float32": float32(1.5), "float64": 2.5, "string": "héllo", "bytes": []byte{0xff},
		}),
	}
}

func TestBatchRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(anyMessage, 1, 5).Draw(t, "messages")
		from := anyDestination.Draw(t, "from")
		d := Delivery{Envelope: anyEnvelope.Draw(t, "envelope"), Redeliveries: rapid.IntRange(0, 9).Draw(t, "redeliveries")}
		for i := range sent {
			d.Messages = append(d.Messages, encode(t, &sent[i])...)
		}
		if rest, err := new(Summary).Scan(d.Messages, len(sent), DefaultMaxBodySize); err != nil || len(rest) > 0 {
			t.Fatalf("the scan left %d bytes: %v", len(rest), err)
		}
		var dec Decoder
		dec.Reset(&d, from)
		got := *fullMessage() // nothing of it may survive
		for i, want := range sent {
			want.ID, want.Timestamp = ID{Stream: d.First.Stream, Seq: d.First.Seq + uint64(i)}, time.UnixMicro(d.Timestamp)
			want.Priority, want.NonPersistent, want.Destination, want.Redeliveries = d.Priority, !d.Persistent, from, d.Redeliveries
			must(t, dec.Next(&got))
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("message %d:\n got %+v\nwant %+v", i, got, want)
			}
		}
		if dec.Remaining() != 0 || dec.Next(&got) == nil {
			t.Fatalf("the decoder goes on past its last message")
		}
	})
}

func TestMessageFitsTheSizeItAnnounces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := anyMessage.Draw(t, "message")
		headers, err := EncodeHeaders(nil, &m)
		must(t, err)
		room := make([]byte, MessageSize(m.Body, headers))
		if b := AppendMessage(room[:0], m.Body, headers); len(b) != len(room) || &b[0] != &room[0] {
			t.Fatalf("announced %d bytes, and took %d or moved", len(room), len(b))
		}
		if HasHeaders(&m) != (headers.Size() > 0) {
			t.Fatalf("HasHeaders is %v with %d bytes of headers", HasHeaders(&m), headers.Size())
		}
	})
}

func TestAbsentFieldsCostNothing(t *testing.T) {
	for _, c := range []struct {
		m        Message
		overhead int
	}{
		{Message{}, 3},
		{Message{Body: make([]byte, 255)}, 3},
		{Message{Body: make([]byte, 256)}, 4},
		{Message{Body: make([]byte, 65536)}, 6},
		{Message{Priority: PriorityOf(9), NonPersistent: true, Timestamp: time.Unix(1, 0), Properties: PropertiesOf(map[string]any{})}, 3},
		{Message{Kind: TextBody}, 4},
		{Message{Group: "g"}, 3 + 5 + 2}, // a byte for each absent field before it
	} {
		if got := len(encode(t, &c.m)) - len(c.m.Body); got != c.overhead {
			t.Errorf("a body of %d bytes has an overhead of %d, want %d", len(c.m.Body), got, c.overhead)
		}
	}
}

func TestMessageBytesMatchTheMsgpackLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := anyMessage.Draw(t, "message")
		values := m.Properties.Map()
		if names := slices.Sorted(maps.Keys(values)); len(names) > 1 {
			values = map[string]any{names[0]: values[names[0]]} // a map has no order
			m.Properties = PropertiesOf(values)
		}
		fields := []any{m.Body, int(m.Kind), values, m.CorrelationID, m.ReplyTo.String(), m.Type, m.Group, m.Expiry, m.DeliveryTime, m.DedupKey}
		for i, field := range fields {
			switch v := field.(type) {
			case string:
				if v == "" || (i == fieldReplyTo && m.ReplyTo == Destination{}) {
					fields[i] = nil
				}
			case map[string]any:
				if len(v) == 0 {
					fields[i] = nil
				}
			case time.Time:
				if fields[i] = nil; !v.IsZero() {
					fields[i] = signed(v.UnixMicro())
				}
			}
		}
		for n := len(fields); fields[n-1] == nil || (n == 2 && m.Kind == BytesBody); n-- {
			fields = fields[:n-1]
		}
		want, err := msgpack.Marshal(fields)
		must(t, err)
		if got := encode(t, &m); !bytes.Equal(got, want) {
			t.Fatalf("\n got %x\nwant %x", got, want)
		}
	})
}

// signed makes the msgpack library choose the shortest signed format, as msgp
// does. Left to itself it takes an unsigned one for a positive number.
func signed(n int64) any {
	switch {
	case n <= math.MaxInt8:
		return int(n)
	case n <= math.MaxInt16:
		return int16(n)
	case n <= math.MaxInt32:
		return int32(n)
	}
	return n
}

func TestGoldenMessage(t *testing.T) {
	m := fullMessage()
	m.Properties = PropertiesOf(map[string]any{"n": int16(1)})
	want := unhex("9a c4026869 01 81a16ed10001 a163 a9746f7069633a2f2f72 a174 a167 d30004000000000000 ff a16b")
	if got := encode(t, m); !bytes.Equal(got, want) {
		t.Fatalf("got %x", got)
	}
}

func TestPropertyTypes(t *testing.T) {
	for _, c := range []struct{ sent, want any }{
		{7, int64(7)},
		{[]byte(nil), []byte{}},
		{math.Inf(-1), math.Inf(-1)},
	} {
		m, err := decode(encode(t, &Message{Properties: PropertiesOf(map[string]any{"p": c.sent})}))
		if err != nil || !reflect.DeepEqual(m.Properties.Map()["p"], c.want) {
			t.Errorf("%#v arrived as %#v: %v", c.sent, m.Properties.Map()["p"], err)
		}
	}
	// Other languages' libraries write the shortest format, which names no JMS type.
	for format, want := range map[string]int64{"05": 5, "ff": -1, "ccc8": 200, "cd0100": 256, "ce00010000": 65536, "cf7fffffffffffffff": math.MaxInt64} {
		m, err := decode(unhex("93 c400 c0 81 a170" + format))
		if err != nil || m.Properties.Map()["p"] != any(want) {
			t.Errorf("%s arrived as %#v: %v", format, m.Properties.Map()["p"], err)
		}
	}
}

func TestOnlyTheBodyAndPropertiesAliasADelivery(t *testing.T) {
	want := fullMessage()
	data := encode(t, want)
	got, err := decode(data)
	must(t, err)
	if encoded := got.Properties.Encoded(); cap(got.Body) != len(got.Body) || cap(encoded) != len(encoded) {
		t.Error("an append would overwrite what follows")
	}
	values := got.Properties.Map()
	clear(data)
	got.Properties = PropertiesOf(values)
	want.Body, want.Timestamp, want.NonPersistent = []byte{0, 0}, time.UnixMicro(0), true
	if !reflect.DeepEqual(&got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestPerMessagePathsAllocateNothing(t *testing.T) {
	full := fullMessage()
	full.ReplyTo.Name = "a.name.too.long.for.the.compiler.to.join.on.the.stack"
	batch := slices.Concat(encode(t, full), encode(t, &Message{}), append(unhex("95 c400 c0c0c0 a9"), "TOPIC://r"...))
	plain, scratch, out := encode(t, &Message{Body: []byte("x")}), make([]byte, 1024), make([]byte, 1024)
	for name, f := range map[string]func() error{
		"scan": func() error {
			_, err := new(Summary).Scan(batch, 3, DefaultMaxBodySize)
			return err
		},
		"view and skip": func() error {
			var v View
			_, err := new(Summary).Scan(Skip(v.Read(batch), 1), 1, 0)
			return err
		},
		"append": func() error {
			headers, err := EncodeHeaders(scratch, full)
			AppendMessage(out[:0], full.Body, headers)
			return err
		},
		"decode a plain message": func() error {
			_, err := decode(plain)
			return err
		},
	} {
		if n := testing.AllocsPerRun(20, func() { must(t, f()) }); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestPriority(t *testing.T) {
	for level, want := range map[int]int{math.MinInt: 0, 0: 0, 4: 4, 9: 9, 10: 9} {
		if got := PriorityOf(level).Level(); got != want {
			t.Errorf("level %d became %d", level, got)
		}
	}
	if PriorityOf(4) != (Priority{}) {
		t.Error("the zero priority is not level 4")
	}
}
