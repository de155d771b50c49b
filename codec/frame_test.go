package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

var (
	goldenEnvelope = Envelope{First: ID{Stream: StreamID{0: 0xaa, 15: 0xbb}, Seq: 300}, Count: 1, Timestamp: 1 << 50, Priority: PriorityOf(9), Persistent: true}
	goldenBatch    = []byte("\x91\xc4\x02hi")
)

const goldenBatchText = "\x96\xc4\x10\xaa\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xbb\xcd\x01\x2c\x01" +
	"\xd3\x00\x04\x00\x00\x00\x00\x00\x00\x09\xc3\x91\xc4\x02hi"

// goldenFrames holds the numbers and bytes of protocol version 1.
var goldenFrames = []struct {
	frameType FrameType
	value     any
	payload   string
}{
	{1, &Hello{Version: 1}, "\x81\xa7version\x01"},
	{1, &Hello{Version: 1, Connection: "s", ClientID: "c"}, "\x83\xa7version\x01\xaaconnection\xa1s\xa9client_id\xa1c"},
	{2, &Welcome{1, 64 << 20, 10000}, "\x83\xa7version\x01\xadmax_body_size\xce\x04\x00\x00\x00\xacheartbeat_ms\xcd\x27\x10"},
	{3, nil, ""},
	{4, &Request{ID: 1, Op: OpSync}, "\x82\xa2id\x01\xa2op\xa4sync"},
	{
		4, &Request{Op: OpConsume, Transaction: 1, Selector: "a", Subscription: "s", Durable: true, Shared: true, NoLocal: true, Exclusive: true, Browse: true, Holds: true},
		"\x8b\xa2id\x00\xa2op\xa7consume\xabtransaction\x01\xa8selector\xa1a\xacsubscription\xa1s\xa7durable\xc3\xa6shared\xc3\xa8no_local\xc3\xa9exclusive\xc3\xa6browse\xc3\xa5holds\xc3",
	},
	{
		4, &Request{Op: OpReject, Tag: 1, Count: 2, Outcome: OutcomeDead, Reason: "r", Revoke: true, Stream: []byte{3}, Seq: 4},
		"\x89\xa2id\x00\xa2op\xa6reject\xa3tag\x01\xa5count\x02\xa7outcome\xa4dead\xa6reason\xa1r\xa6revoke\xc3\xa6stream\xc4\x01\x03\xa3seq\x04",
	},
	{4, &Request{ID: 1, Op: OpClose, Link: 2, Destination: "q", Seen: 3, After: 4}, "\x86\xa2id\x01\xa2op\xa5close\xa4link\x02\xabdestination\xa1q\xa4seen\x03\xa5after\x04"},
	{5, &Reply{ID: 1, Credit: 2}, "\x82\xa2id\x01\xa6credit\x02"},
	{5, &Reply{ID: 1, Error: &Error{Code: CodeLimit, Reason: "x"}}, "\x82\xa2id\x01\xa5error\x82\xa4code\xa5limit\xa6reason\xa1x"},
	{
		5, &Reply{ID: 1, Destinations: []DestinationInfo{{Destination{Topic, "t"}, 2, 3, 4, 1, 5, 6, 7, 8, 9, 10, []SubscriptionInfo{{"s", "c", true, 1, 2, "u"}}}}, Next: 7},
		"\x83\xa2id\x01\xacdestinations\x91\x8c\xabdestination\xa9topic://t\xa7backlog\x02\xa9producers\x03\xa9consumers\x04\xa7delayed\x01\xa9published\x05\xa5acked\x06" +
			"\xaaduplicates\x07\xa6failed\x08\xa7expired\x09\xaddead_lettered\x0a\xadsubscriptions\x91" +
			"\x86\xa4name\xa1s\xa9client_id\xa1c\xa7durable\xc3\xa7backlog\x01\xa9consumers\x02\xa4user\xa1u\xa4next\x07",
	},
	{
		5, &Reply{ID: 1, Stats: &Stats{"v", false, 2, 3, 4, 5, 6}},
		"\x82\xa2id\x01\xa5stats\x86\xa7version\xa1v\xabmemory_used\x02\xacmemory_limit\x03\xa9disk_used\x04\xadspilled_bytes\x05\xa5syncs\x06",
	},
	{6, &Failure{Error: Error{Code: CodeShutdown, Reason: "x"}}, "\x81\xa5error\x82\xa4code\xa8shutdown\xa6reason\xa1x"},
	{6, &Failure{1, Error{Code: CodeSlowConsumer, Reason: "x"}}, "\x82\xa4link\x01\xa5error\x82\xa4code\xadslow_consumer\xa6reason\xa1x"},
	{7, &Publish{1, goldenEnvelope, goldenBatch}, "\x92\x01" + goldenBatchText},
	{8, Counts{1, 2, 300}, "\x93\x01\x02\xcd\x01\x2c"},
	{9, Counts{1, 200, 0}, "\x93\x01\xcc\xc8\x00"},
	{10, &Refusal{true, 1, Error{Code: CodeFull, Reason: "x"}}, "\x83\xa4sent\xc3\xa4link\x01\xa5error\x82\xa4code\xa4full\xa6reason\xa1x"},
	{10, &Refusal{false, 1, Error{Code: CodeFull, Reason: "x"}}, "\x82\xa4link\x01\xa5error\x82\xa4code\xa4full\xa6reason\xa1x"},
	{11, &Delivery{1, 2, 3, 0, Destination{}, goldenEnvelope, goldenBatch}, "\x96\x01\x02\x03\x00\xc0" + goldenBatchText},
	{11, &Delivery{1, 2, 3, 4, Destination{TemporaryTopic, "t"}, goldenEnvelope, goldenBatch}, "\x96\x01\x02\x03\x04\xaetemp-topic://t" + goldenBatchText},
	{12, Counts{1, 2, 1 << 20}, "\x93\x01\x02\xce\x00\x10\x00\x00"},
	{13, Counts{1, 1<<62 - 1, 1}, "\x93\x01\xcf\x3f\xff\xff\xff\xff\xff\xff\xff\x01"},
	{14, Counts{1, 2, 0}, "\x93\x01\x02\x00"},
}

func appendFrame(b []byte, t FrameType, value any) []byte {
	switch v := value.(type) {
	case Control:
		return AppendControl(b, v)
	case Counts:
		return AppendCounts(b, t, v)
	case *Publish:
		return append(AppendPublishHeader(b, v), v.Messages...)
	case *Delivery:
		return append(AppendDeliveryHeader(b, v), v.Messages...)
	}
	return AppendPing(b)
}

func parseFrame(f Frame) (any, error) {
	switch f.Type {
	case FramePing:
		return nil, nil
	case FrameConfirm, FrameWant, FrameCredit, FrameAck, FrameResume:
		return ParseCounts(f)
	case FramePublish:
		p := new(Publish)
		return p, ParsePublish(f.Payload, p)
	case FrameDeliver:
		d := new(Delivery)
		return d, ParseDelivery(f.Payload, d)
	}
	var c Control
	for _, c = range []Control{new(Hello), new(Welcome), new(Request), new(Reply), new(Failure), new(Refusal)} {
		if c.frameType() == f.Type {
			break
		}
	}
	return c, ParseControl(f, c)
}

func TestGoldenFrames(t *testing.T) {
	for _, c := range goldenFrames {
		t.Run(c.frameType.String(), func(t *testing.T) {
			want := appendRaw([]byte("earlier"), Frame{c.frameType, []byte(c.payload)})
			if got := appendFrame([]byte("earlier"), c.frameType, c.value); !bytes.Equal(got, want) {
				t.Errorf("\n got %q\nwant %q", got, want)
			}
			if got, err := parseFrame(Frame{c.frameType, []byte(c.payload)}); err != nil || !reflect.DeepEqual(got, c.value) {
				t.Errorf("read %+v, want %+v: %v", got, c.value, err)
			}
			for n := range len(bytes.TrimSuffix([]byte(c.payload), goldenBatch)) {
				_, err := parseFrame(Frame{c.frameType, []byte(c.payload[:n])})
				wantError(t, err, CodeProtocol, fmt.Sprintf("bad %v frame", c.frameType))
			}
		})
	}
}

func TestLinkFramesRoundTripAndMatchTheMsgpackLibrary(t *testing.T) {
	longest := Destination{TemporaryQueue, strings.Repeat("x", MaxNameSize)}
	rapid.Check(t, func(t *rapid.T) {
		link, e := rapid.Uint64().Draw(t, "link"), anyEnvelope.Draw(t, "envelope")
		a, b := rapid.Uint64Max(1<<62-1).Draw(t, "a"), rapid.Uint64Max(1<<62-1).Draw(t, "b")
		redeliveries := rapid.IntRange(0, math.MaxInt32).Draw(t, "redeliveries")
		// The library writes a uint in its shortest format.
		envelope := []any{e.First.Stream[:], uint(e.First.Seq), e.Count, signed(e.Timestamp), e.Priority.Level(), e.Persistent}
		for _, c := range []struct {
			frameType FrameType
			value     any
			fields    []any
		}{
			{FrameAck, Counts{link, a, b}, []any{uint(link), uint(a), uint(b)}},
			{FramePublish, &Publish{link, e, []byte{}}, []any{uint(link), envelope}},
			{FrameDeliver, &Delivery{link, a, redeliveries, 0, longest, e, []byte{}}, []any{uint(link), uint(a), redeliveries, 0, longest.String(), envelope}},
		} {
			want, err := msgpack.Marshal(c.fields)
			must(t, err)
			payload := appendFrame(nil, c.frameType, c.value)[FrameHeaderSize:]
			if !bytes.Equal(payload, want) || len(payload) > MaxBatchHeaderSize {
				t.Fatalf("%v:\n got %x\nwant %x", c.frameType, payload, want)
			}
			if got, err := parseFrame(Frame{c.frameType, payload}); err != nil || !reflect.DeepEqual(got, c.value) {
				t.Fatalf("read %+v, want %+v: %v", got, c.value, err)
			}
		}
	})
}

func TestBadLinkFramesAreRefused(t *testing.T) {
	const stream = "c410 000102030405060708090a0b0c0d0e0f"
	for _, c := range []struct {
		frameType      FrameType
		payload, cause string
	}{
		{FrameAck, "92 01 02", "array of 3, not 2"},
		{FrameAck, "dd ffffffff", "too few bytes"},
		{FrameAck, "93 01 02 03 04", "bytes follow"},
		{FrameAck, "93 01 ff 03", "-1"},
		{FrameCredit, "93 01 02 cf4000000000000000", "out of range"},
		{FramePublish, "92 01 96 c40100 00 01 00 04 c3", "16 bytes"},
		{FramePublish, "92 01 96 c6ffffffff 00 01", "too few bytes"},
		{FramePublish, "92 01 96" + stream + "00 01 00 0a c3", "priority 10"},
		{FrameDeliver, "96 01 00 00 03 c0 96" + stream + "00 01 00 04 c3", "mask"},
		{FrameDeliver, "96 01 00 00 00 a12a 96" + stream + "00 01 00 04 c3", "reserved"},
		{FrameDeliver, "96 01 00 00 00 c0 96" + stream + "00 01 00 04 01", "bool"},
		{99, "80", "not type-99"},
	} {
		wantCheap(t, func() {
			_, err := parseFrame(Frame{c.frameType, unhex(c.payload)})
			wantError(t, err, CodeProtocol, c.cause)
		})
	}
}

func TestControlFramesSkipUnknownKeys(t *testing.T) {
	payload, err := msgpack.Marshal(map[string]any{"version": 2, "later": map[string]any{"list": []any{1.5, nil, []byte{1}}}})
	must(t, err)
	var hello Hello
	if err := ParseControl(Frame{FrameHello, payload}, &hello); err != nil || hello.Version != 2 {
		t.Fatalf("got %+v: %v", hello, err)
	}
}

func TestErrorsMatchByCode(t *testing.T) {
	full := Errorf(CodeFull, "no room")
	wrapped := fmt.Errorf("sending: %w", full)
	if !errors.Is(wrapped, &Error{Code: CodeFull}) || errors.Is(wrapped, &Error{Code: CodeLimit}) || AsError(wrapped) != full {
		t.Error("a wrapped error does not match by its code")
	}
	wantError(t, AsError(errors.New("odd")), CodeInternal, "odd")
}
