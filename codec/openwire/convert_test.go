package openwire_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

func bodyOf(t *testing.T, v *codec.View) (body any) {
	var err error
	switch m := (&codec.Message{Kind: v.Kind, Body: v.Body}); v.Kind {
	case codec.MapBody:
		body, err = m.Map()
	case codec.StreamBody:
		body, err = m.Stream()
	default:
		body = v.Kind.String() + ":" + string(v.Body)
	}
	must(t, err)
	return body
}

func TestJavasMessagesBecomeNative(t *testing.T) {
	const lone = "x\uFFFD\uFFFD\uFFFD"
	want := []any{"text:hello", "text:" + mixed + lone, "text:", "text:"}
	for range 2 { // the second time compressed
		want = append(want, "text:"+strings.Repeat(mixed, 3), "bytes:\x00\x01\xff", map[string]any{
			"bool": true, "byte": int8(-1), "char": codec.Char('你'), "short": int16(2), "int": int32(3), "long": int64(4),
			"float": float32(1.5), "double": 2.5, "bytes": []byte{9}, mixed: mixed, "map": map[string]any{"list": []any{mixed, nil}},
		}, []any{mixed, codec.Char('c'), int32(3), []byte{9}, nil}, "java-object:\xac\xed\x00\x05t\x00\x06object\x79")
	}
	want = append(want, "none:", "bytes:", map[string]any{}, []any{}, "java-object:", "text:file:/blob")
	for _, r := range recordings(t) {
		messages := r.messages(t)
		if len(messages) != len(want) || !messages[9].Compressed {
			t.Fatalf("the recording has %d messages", len(messages))
		}
		for i, m := range messages {
			if got := bodyOf(t, convert(t, m)); !reflect.DeepEqual(got, want[i]) {
				t.Errorf("version %d, message %d: got %q, want %q", r.peer.Version, i, got, want[i])
			}
		}
		var m codec.Message
		must(t, convert(t, messages[1]).CopyHeaders(&m))
		properties := codec.PropertiesOf(map[string]any{"s": mixed, mixed: int32(1), "null": nil, "c": codec.Char('\uFFFD'), "list": []any{mixed, 2}})
		if m.ID.String() != "ID:host-1-2-1:1:3:4:7" || m.Timestamp.UnixMilli() != 1700000000123 || m.Expiry.UnixMilli() != 1800000000456 ||
			m.CorrelationID != mixed+lone || m.Type != "type" || m.Group != "group" || !m.Properties.Equal(properties) {
			t.Errorf("version %d: the headers are %+v", r.peer.Version, m)
		}
	}
}

func TestJavasMessagesComeBackTheSame(t *testing.T) {
	for _, r := range recordings(t) {
		for i, sent := range r.messages(t) {
			v := convert(t, sent)
			got := dispatched(t, v, r.peer)
			if again := convert(t, got); !reflect.DeepEqual(again, v) {
				t.Errorf("version %d, message %d: got %+v, want %+v", r.peer.Version, i, again, v)
			}
			headers := func(m *openwire.Message) []any {
				return []any{
					m.Type, m.ID, m.Producer, m.Timestamp, m.Expiration, m.Group, m.GroupSequence, m.CorrelationID, m.JMSType, m.UserID,
					m.BlobURL, m.BlobMIMEType, m.BlobDeletedByBroker,
				}
			}
			if !reflect.DeepEqual(headers(got), headers(sent)) ||
				sent.Type == openwire.TypeTextMessage && !sent.Compressed && !reflect.DeepEqual(got.Content, sent.Content) {
				t.Errorf("version %d, message %d: got %+v, want %+v", r.peer.Version, i, got, sent)
			}
		}
	}
}

func deflated(t openwire.Type, prefix string, content []byte) *openwire.Message {
	b := bytes.NewBufferString(prefix)
	w := zlib.NewWriter(b)
	_, _ = w.Write(content)
	w.Close()
	m := message(t, b.Bytes())
	m.Compressed = true
	return m
}

func TestBadMessagesAreRefused(t *testing.T) {
	with := func(change func(*openwire.Message)) *openwire.Message {
		m := message(openwire.TypeMessage, nil)
		change(m)
		return m
	}
	const listOfOne = "\x0c\x00\x00\x00\x01"
	var c openwire.Converter
	for _, test := range []struct {
		m     *openwire.Message
		code  codec.Code
		cause string
	}{
		{message(openwire.TypeTextMessage, []byte("\x00\x00\x00\x09a")), codec.CodeInvalidMessage, "length of 9"},
		{message(openwire.TypeTextMessage, []byte("\x00")), codec.CodeInvalidMessage, "ends in the middle"},
		{message(openwire.TypeTextMessage, openwiretest.Text("\xff")), codec.CodeInvalidMessage, "neither UTF-8"},
		{message(openwire.TypeMapMessage, []byte("\x7f\xff\xff\xff")), codec.CodeInvalidMessage, "length of 2147483647"},
		{message(openwire.TypeStreamMessage, []byte("\x0a\xff\xff\xff\xff")), codec.CodeInvalidMessage, "length of -1"},
		{message(openwire.TypeStreamMessage, []byte("\x63")), codec.CodeInvalidMessage, "unknown type 99"},
		{message(openwire.TypeStreamMessage, bytes.Repeat([]byte(listOfOne), 100000)), codec.CodeTooLarge, "nest more than"},
		{message(openwire.TypeBytesMessage, make([]byte, maxBody+1)), codec.CodeTooLarge, "over the broker's limit"},
		{with(func(m *openwire.Message) {
			m.Type, m.Content, m.Compressed = openwire.TypeObjectMessage, []byte("junk"), true
		}), codec.CodeInvalidMessage, "does not inflate"},
		{deflated(openwire.TypeObjectMessage, "", make([]byte, 8*maxBody)), codec.CodeTooLarge, "inflates past"},
		{deflated(openwire.TypeBytesMessage, "\x7f\xff\xff\xff", nil), codec.CodeTooLarge, "2147483647 bytes"},
		{deflated(openwire.TypeBytesMessage, "\xff\xff\xff\xff", nil), codec.CodeInvalidMessage, "inflated size"},
		{deflated(openwire.TypeBytesMessage, "\x00\x00\x00\x02", []byte("a")), codec.CodeInvalidMessage, "not the 2"},
		{with(func(m *openwire.Message) { m.ID.Producer.Connection = []byte("a\nb") }), codec.CodeInvalidMessage, "control character"},
		{with(func(m *openwire.Message) { m.ID.Producer.Connection = []byte("\xed\xa0\x80") }), codec.CodeInvalidMessage, "not UTF-8"},
		{with(func(m *openwire.Message) { m.Properties = make([]byte, codec.MaxHeaderSize+1) }), codec.CodeTooLarge, "properties of"},
		{with(func(m *openwire.Message) {
			m.Properties = append(binary.BigEndian.AppendUint32(nil, 5000), make([]byte, 3*5000)...)
		}), codec.CodeTooLarge, "5000 properties"},
	} {
		wantError(t, c.Convert(new(codec.View), test.m, maxBody), test.code, test.cause)
		c.Release()
	}
	var v codec.View
	must(t, c.Convert(&v, deflated(openwire.TypeTextMessage, "", openwiretest.Text(strings.Repeat("a", maxBody))), maxBody))
	if len(v.Body) != maxBody {
		t.Errorf("a body at the limit has %d bytes", len(v.Body))
	}
}

func TestFarExpirationStaysInTheFuture(t *testing.T) {
	m := message(openwire.TypeMessage, nil)
	m.Expiration = math.MaxInt64
	if got := convert(t, m).Expiry; got < math.MaxInt64-1000 {
		t.Errorf("it expires at %d", got)
	}
}

func TestMessagesAndAcksAllocateNothing(t *testing.T) {
	var (
		d   openwire.Decoder
		c   openwire.Converter
		v   codec.View
		out []byte
	)
	r := recordings(t)[1]
	dispatch := openwire.Dispatch{Peer: r.peer, Consumer: consumer, Destination: orders, ID: envelopeID}
	deadLetter := codec.View{Properties: codec.PropertiesOf(map[string]any{codec.PropertyOriginalDestination: "topic://t"}).Encoded()}
	for _, frame := range r.frames[1:] {
		if decode(t, frame, 12).Message.Compressed {
			continue
		}
		allocations := testing.AllocsPerRun(10, func() {
			command, err := d.Decode(frame, 12)
			if err == nil && command.Type.IsMessage() {
				err = c.Convert(&v, &command.Message, maxBody)
				out, _, _ = openwire.AppendDispatch(out[:0], &v, &dispatch)
				c.Release()
			}
			must(t, err)
			out, _, _ = openwire.AppendDispatch(out[:0], &deadLetter, &dispatch)
			_, _ = command.Ack.Last.Hash(), openwire.HashOf(&deadLetter, envelopeID)
		})
		if allocations > 0 {
			t.Errorf("a %v takes %v allocations", openwire.Type(frame[openwire.PrefixSize]), allocations)
		}
	}
}

func TestBodiesAreNotCopied(t *testing.T) {
	for _, m := range []*openwire.Message{
		message(openwire.TypeTextMessage, openwiretest.Text("plain text, 你好")), message(openwire.TypeBytesMessage, []byte("bytes")), message(openwire.TypeObjectMessage, []byte("object")),
	} {
		var v codec.View
		must(t, new(openwire.Converter).Convert(&v, m, maxBody))
		_, body, _ := openwire.AppendDispatch(nil, &v, &openwire.Dispatch{ReferenceSize: 5})
		if len(body) == 0 || &body[len(body)-1] != &m.Content[len(m.Content)-1] {
			t.Errorf("the body of a %v is a copy", m.Type)
		}
	}
}
