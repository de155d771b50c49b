package codec

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// wantRefused checks that the scan refuses a message, cheaply, and that the
// decoder does too, unless the fault is in text, which it leaves to the scan.
func wantRefused(t tester, message []byte, code Code, cause string) {
	t.Helper()
	wantCheap(t, func() {
		wantError(t, scan(message), code, cause)
		if _, err := decode(message); !strings.Contains(cause, "UTF-8") && cause != "reply-to" {
			wantError(t, err, code, cause)
		}
	})
}

func TestBadMessagesAreRefused(t *testing.T) {
	for _, c := range []struct{ name, message, cause string }{
		{"nothing", "", "array"},
		{"not an array", "c400", "array"},
		{"no fields", "90", "1 to 13 fields"},
		{"fourteen fields", "9e c400 c0c0c0c0c0c0c0c0c0c0c0c0c0", "1 to 13 fields"},
		{"four billion fields", "dd ffffffff", "1 to 13 fields"},
		{"nil body", "91 c0", "body"},
		{"str body", "91 a0", "body"},
		{"huge body", "91 c6ffffffff", "body"},
		{"unknown kind", "92 c400 07", "kind 7"},
		{"kind that wraps a byte", "92 c400 cd0100", "kind 256"},
		{"missing properties", "93 c400 c0 de1000", "properties"},
		{"huge name", "93 c400 c0 81 dbffffffff", "properties"},
		{"huge value", "93 c400 c0 81 a170 c6ffffffff", `"p"`},
		{"name that is a number", "93 c400 c0 81 01 01", "properties"},
		{"nested extension", "93 c400 c0 81 a170 91 d40100", "cannot be of type ext"},
		{"nested text", "93 c400 c0 81 a170 91 a1ff", "UTF-8"},
		{"nested key", "93 c400 c0 81 a170 81 01 01", "properties"},
		{"huge list", "93 c400 c0 81 a170 ddffffffff", "properties"},
		{"extension value", "93 c400 c0 81 a170 d40100", "cannot be of type"},
		{"value past int64", "93 c400 c0 81 a170 cf8000000000000000", `"p"`},
		{"name that is not UTF-8", "93 c400 c0 81 a1ff c0", "UTF-8"},
		{"value that is not UTF-8", "93 c400 c0 81 a170 a1ff", "UTF-8"},
		{"header that is not UTF-8", "94 c400 c0c0 a1ff", "correlation id: its text is not UTF-8"},
		{"huge header", "94 c400 c0c0 dbffffffff", "correlation id"},
		{"empty reply-to", "95 c400 c0c0c0 a0", "reply-to"},
		{"wildcard reply-to", "95 c400 c0c0c0 a12a", "reply-to"},
		{"dedup key that is not UTF-8", "9a c400 c0c0c0c0c0c0c0c0 a1ff", "dedup key: its text is not UTF-8"},
		{"time as text", "98 c400 c0c0c0c0c0c0 a0", "expiry"},
	} {
		t.Run(c.name, func(t *testing.T) { wantRefused(t, unhex(c.message), CodeInvalidMessage, c.cause) })
	}
	whole := encode(t, fullMessage())
	for n := range whole {
		wantRefused(t, whole[:n], CodeInvalidMessage, "bad message")
	}
}

func TestBadMessagesAreNotEncoded(t *testing.T) {
	for _, c := range []struct {
		m     Message
		cause string
	}{
		{Message{Kind: LastBodyKind + 1}, "kind 7"},
		{Message{Properties: PropertiesOf(map[string]any{"p": uint8(1)})}, `"p": it is a uint8`},
		{Message{Properties: PropertiesOf(map[string]any{"\xff": 1})}, "UTF-8"},
		{Message{Properties: PropertiesOf(map[string]any{"p": "\xff"})}, "UTF-8"},
		{Message{CorrelationID: "\xff"}, "correlation id: its text is not UTF-8"},
		{Message{Type: "\xed\xa0\x80"}, "type: its text is not UTF-8"},
		{Message{Group: "é"[:1]}, "group: its text is not UTF-8"},
		{Message{ReplyTo: Destination{Topic, "a.*"}}, "reply-to"},
		{Message{DedupKey: "\xff"}, "dedup key"},
		{Message{ReplyTo: Destination{Kind: Topic}}, "reply-to"},
		{Message{Expiry: time.UnixMicro(math.MaxInt64).Add(time.Microsecond)}, "expiry"},
		{Message{Expiry: time.Unix(math.MaxInt64, 0)}, "expiry"},
		{Message{DeliveryTime: time.UnixMicro(math.MinInt64).Add(-time.Microsecond)}, "delivery time"},
	} {
		_, err := EncodeHeaders(nil, &c.m)
		wantError(t, err, CodeInvalidMessage, c.cause)
	}
}

func TestBodyLimit(t *testing.T) {
	body := bytes.Repeat([]byte("spillway"), DefaultMaxBodySize/8+1)
	message := encode(t, &Message{Body: body[:DefaultMaxBodySize], Type: "large"})
	header := AppendPublishHeader(nil, &Publish{Envelope: Envelope{Count: 1}, Messages: message})

	var got Message
	s := Splitter{Admit: admitAll}
	handle := func(f Frame) error {
		var p Publish
		must(t, ParsePublish(f.Payload, &p))
		kept, _ := s.Keep(p.Messages)
		must(t, scan(kept))
		var err error
		got, err = decode(kept)
		return err
	}
	must(t, s.Feed(header, handle))
	wantCheap(t, func() { // the header has paid for the one buffer
		for part := range slices.Chunk(message, 64<<10) {
			must(t, s.Feed(part, handle))
		}
	})
	if !bytes.Equal(got.Body, body[:DefaultMaxBodySize]) || got.Type != "large" {
		t.Errorf("got a body of %d bytes and the type %q", len(got.Body), got.Type)
	}
	wantError(t, scan(AppendMessage(message[:0], body[:DefaultMaxBodySize+1], Headers{})), CodeTooLarge, "67108865 bytes")
}

func TestHeaderLimit(t *testing.T) {
	const around = 1 + 3 + 5 // the kind, a map with its key, and the str's own header
	text := strings.Repeat("x", MaxHeaderSize-around+1)
	atLimit := encode(t, &Message{Properties: PropertiesOf(map[string]any{"p": text[1:]})})
	if rest, err := new(Summary).Scan(slices.Concat(atLimit, atLimit, []byte{7}), 2, 0); err != nil || !bytes.Equal(rest, []byte{7}) {
		t.Fatalf("headers at the limit left %d bytes: %v", len(rest), err)
	}
	_, err := EncodeHeaders(nil, &Message{Properties: PropertiesOf(map[string]any{"p": text})})
	wantError(t, err, CodeTooLarge, "1048576")
	wantRefused(t, msgp.AppendString(unhex("93 c400 c0 81 a170"), text), CodeTooLarge, "1048576")

	atLimit[0]++ // one more field, which is a nil just past the limit
	wantError(t, scan(append(atLimit, 0xc0)), CodeTooLarge, "1048576")
}

func TestALabelThatJavaCouldNotReceiveIsRefused(t *testing.T) {
	for _, longest := range []string{strings.Repeat("x", 65535), "a" + strings.Repeat("\x00", 32767), "abc" + strings.Repeat("😀", 10922)} {
		if err := scan(encode(t, &Message{CorrelationID: longest, Properties: PropertiesOf(map[string]any{longest: 1})})); err != nil {
			t.Error(err)
		}
		over := longest + "x"
		for _, m := range []Message{{CorrelationID: over}, {Type: over}, {Group: over}, {Properties: PropertiesOf(map[string]any{over: 1})},
			{Properties: PropertiesOf(map[string]any{"p": map[string]any{over: 1}})}} {
			_, err := EncodeHeaders(nil, &m)
			wantError(t, err, CodeTooLarge, "65535")
		}
		wantError(t, scan(msgp.AppendString(unhex("94 c400 c0c0"), over)), CodeTooLarge, "65535")
		wantError(t, scan(append(msgp.AppendString(unhex("93 c400 c0 81"), over), 1)), CodeTooLarge, "65535")
		wantError(t, scan(append(msgp.AppendString(unhex("93 c400 c0 81 a170 81"), over), 1)), CodeTooLarge, "65535")
	}
}

func TestLargeHeadersAreRefusedBeforeTheyAreCopied(t *testing.T) {
	large := make([]byte, 2*MaxHeaderSize)
	for _, m := range []Message{
		{Group: string(large)},
		{Properties: PropertiesOf(map[string]any{"p": large})},
		{Properties: PropertiesOf(map[string]any{"p": string(large)})},
	} {
		wantCheap(t, func() {
			_, err := EncodeHeaders(nil, &m)
			wantError(t, err, CodeTooLarge, "1048576")
		})
	}
	wantRefused(t, msgp.AppendBytes(unhex("93 c400 c0 81 a170"), large), CodeTooLarge, "1048576")
}

func TestPropertyLimit(t *testing.T) {
	values := map[string]any{}
	for i := range MaxProperties {
		values[strconv.Itoa(i)] = nil
	}
	m := Message{Properties: PropertiesOf(values)}
	atLimit := encode(t, &m)
	must(t, scan(atLimit))
	if got, err := decode(atLimit); err != nil || got.Properties.Len() != MaxProperties {
		t.Fatalf("got %d properties: %v", got.Properties.Len(), err)
	}
	m.Properties.Set("one more", nil)
	_, err := EncodeHeaders(nil, &m)
	wantError(t, err, CodeTooLarge, "4097 properties")
	wantRefused(t, unhex("93 c400 c0 de1001"), CodeTooLarge, "4097 properties")
	wantRefused(t, unhex("93 c400 c0 dfffffffff"), CodeTooLarge, "4294967295 properties")
}

func TestBatchLimits(t *testing.T) {
	for _, c := range []struct {
		count, size int
		cause       string
	}{
		{0, 0, "not 0"},
		{MaxBatchCount, 0, ""},
		{MaxBatchCount + 1, 0, "not 65537"},
		{1, MaxBatchSize + 1, ""},
		{2, MaxBatchSize, ""},
		{2, MaxBatchSize + 1, "1048577 bytes"},
	} {
		p := Publish{Envelope: Envelope{Count: c.count}, Messages: make([]byte, c.size)}
		err := ParsePublish(append(AppendPublishHeader(nil, &p), p.Messages...)[FrameHeaderSize:], new(Publish))
		if c.cause == "" {
			must(t, err)
		} else {
			wantError(t, err, CodeProtocol, c.cause)
		}
	}
}

func TestControlLimits(t *testing.T) {
	nested := func(depth int) []byte { return unhex("81 a178" + strings.Repeat("91", depth-2) + "90") }
	listing := func(n int) []byte {
		return append(msgp.AppendArrayHeader([]byte("\x81\xacdestinations"), uint32(n)), bytes.Repeat([]byte{0x80}, n)...)
	}
	must(t, ParseControl(Frame{FrameReply, nested(maxDepth)}, new(Reply)))
	must(t, ParseControl(Frame{FrameReply, listing(maxEntries)}, new(Reply)))
	for _, c := range []struct {
		payload []byte
		cause   string
	}{
		{nested(maxDepth + 1), "16 deep"},
		{nested(MaxReplySize - 3), "16 deep"},
		{listing(maxEntries + 1), "4097 entries"},
		{listing(MaxReplySize - 20), "entries"},
		{listing(maxEntries)[:20], "too few bytes"},
		{unhex("df ffffffff"), "entries"},
		{unhex("81 a178 c6ffffffff"), "too few bytes"},
		{unhex("81 a178 c9ffffffff01"), "too few bytes"},
		{unhex("81 dbffffffff"), "too few bytes"},
		{nil, "too few bytes"},
		{unhex("80 00"), "bytes follow"},
		{unhex("90"), "not a map"},
		{unhex("81 a26964 a0"), "bad reply frame"},
	} {
		wantCheap(t, func() { wantError(t, ParseControl(Frame{FrameReply, c.payload}, new(Reply)), CodeProtocol, c.cause) })
	}
}
