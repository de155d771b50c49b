package openwire_test

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

var newest = openwire.Peer{Version: openwire.MaxVersion}

func TestIDs(t *testing.T) {
	stream := openwire.ProducerID{Connection: []byte("ID:ab000000000000000000000000000000")}
	for origin, want := range map[string]openwire.MessageID{
		"":                          {Text: []byte(envelopeID.String()), Producer: stream, Sequence: 42},
		"ID:host-1-2-1:1:3:4:7":     {Producer: producer, Sequence: 7},
		"c:-1:0:7":                  {Producer: openwire.ProducerID{[]byte("c"), -1, 0}, Sequence: 7},
		"ID:other":                  {Text: []byte("ID:other"), Producer: stream, Sequence: 42},
		"c:1:2:03":                  {Text: []byte("c:1:2:03"), Producer: stream, Sequence: 42},
		"c:1:2:9999999999999999999": {Text: []byte("c:1:2:9999999999999999999"), Producer: stream, Sequence: 42},
	} {
		want.Present = true
		v := &codec.View{Origin: codec.Origin{ID: []byte(origin)}}
		if got := dispatched(t, v, newest).ID; !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", origin, got, want)
		}
		if want.Text = nil; !reflect.DeepEqual(dispatched(t, v, openwire.Peer{Version: 9}).ID, want) {
			t.Errorf("%q differs in version 9", origin)
		}
	}
	if openwire.HashOf(new(codec.View), codec.ID{Seq: 1}) == openwire.HashOf(new(codec.View), codec.ID{Seq: 2}) {
		t.Error("the sequence is not hashed")
	}
}

func TestWhatJavaCannotReadGoesAsBytes(t *testing.T) {
	longKey, _ := codec.Map(map[string]any{strings.Repeat("k", 1<<16): 1})
	nestedStream, _ := codec.Stream([]any{})
	for _, m := range []*codec.Message{
		{Kind: codec.TextBody, Body: []byte("not \xff")}, {Kind: codec.TextBody, Body: []byte("\xed\xa0\x80")},
		{Kind: codec.MapBody}, {Kind: codec.MapBody, Body: []byte("\x90")}, {Kind: codec.MapBody, Body: []byte("\x80\x00")},
		{Kind: codec.StreamBody, Body: []byte("\xdd\xff\xff\xff\xff")}, {Kind: codec.StreamBody, Body: []byte("\x91\xa1\xff")},
		{Kind: codec.MapBody, Body: bytes.Repeat([]byte("\x81\xa0"), 100000)},
		{Kind: codec.ObjectBody, Body: []byte("\x80")}, {Kind: codec.NoBody, Body: []byte("some")}, longKey, nestedStream,
	} {
		if got := dispatched(t, &codec.View{Kind: m.Kind, Body: m.Body}, newest); got.Type != openwire.TypeBytesMessage || !bytes.Equal(got.Content, m.Body) {
			t.Errorf("%v %.20q arrives as %v %.20q", m.Kind, m.Body, got.Type, got.Content)
		}
	}
}

func TestTheLongestHeaderArrivesWhole(t *testing.T) {
	long := "abc" + strings.Repeat("😀", 10922)
	properties := codec.PropertiesOf(map[string]any{long: long}).Encoded()
	got := convert(t, dispatched(t, &codec.View{CorrelationID: []byte(long), Properties: properties}, newest))
	if value, _ := codec.EncodedProperties(got.Properties).Text(long); string(got.CorrelationID) != long || value != long {
		t.Errorf("a correlation id of %d bytes, and a value of %d", len(got.CorrelationID), len(value))
	}
}

func TestDeadLetterNamesItsOrigin(t *testing.T) {
	for text, want := range map[string]openwire.Destination{
		"topic://t": {codec.Topic, []byte("t")}, "q?a=%": {codec.Queue, []byte("q_a=%")}, "queue://": {}, "a,b": {},
	} {
		v := codec.View{Properties: codec.PropertiesOf(map[string]any{codec.PropertyOriginalDestination: text}).Encoded()}
		if got := dispatched(t, &v, newest).OriginalDestination; !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestEachReleaseGetsTheFormItReads(t *testing.T) {
	const standard, modified = "\x00\x04😀", "\x00\x06\xed\xa0\xbd\xed\xb8\x80"
	v := codec.View{Properties: codec.PropertiesOf(map[string]any{"😀": "😀"}).Encoded()}
	for release, want := range map[string][2]string{
		"": {modified, modified}, "5.15.16": {modified, standard}, "5.19.7": {modified, standard}, "5.19.8": {standard, standard},
		"6.2.6": {modified, standard}, "6.2.7": {standard, standard}, "6.3.0-SNAPSHOT": {standard, standard}, "?": {modified, standard},
	} {
		info := openwire.WireFormatInfo{Version: 12, ProviderVersion: release}
		if release != "" {
			info.ProviderName = "ActiveMQ"
		}
		peer, err := info.Peer()
		must(t, err)
		if got := dispatched(t, &v, peer).Properties; string(got) != "\x00\x00\x00\x01"+want[0]+"\x09"+want[1] {
			t.Errorf("%q gets %q", release, got)
		}
	}
}

func value(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int8().AsAny(), rapid.Int16().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(),
		rapid.Float32().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(),
		rapid.SampledFrom([]codec.Char{0, 'a', '你', '\uFFFD'}).AsAny(),
	}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(value(depth-1), 0, 3).AsAny(), rapid.MapOfN(rapid.String(), value(depth-1), 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestNativeMessagesSurviveJava(t *testing.T) {
	peers, values := []openwire.Peer{recordings(t)[0].peer, recordings(t)[1].peer}, rapid.MapOfN(rapid.String(), value(2), 1, 5)
	rapid.Check(t, func(t *rapid.T) {
		body, err := codec.Map(values.Draw(t, "body"))
		must(t, err)
		want := stored(t, &codec.View{
			Kind: body.Kind, Body: body.Body, Properties: codec.PropertiesOf(values.Draw(t, "properties")).Encoded(),
			CorrelationID: []byte(rapid.String().Draw(t, "correlation id")), Expiry: 1000 * rapid.Int64Range(0, 1<<50).Draw(t, "expiry"),
		})
		got := convert(t, dispatched(t, want, rapid.SampledFrom(peers).Draw(t, "peer")))
		if got.Origin = (codec.Origin{}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

// javaForm is written apart from the package's own, from DataOutput.writeUTF.
func javaForm(units []uint16) []byte {
	b := []byte{}
	for _, u := range units {
		switch {
		case u > 0 && u < 0x80:
			b = append(b, byte(u))
		case u < 0x800:
			b = append(b, 0xc0|byte(u>>6), 0x80|byte(u&0x3f))
		default:
			b = append(b, 0xe0|byte(u>>12), 0x80|byte(u>>6&0x3f), 0x80|byte(u&0x3f))
		}
	}
	return b
}

func TestAnyJavaStringSurvivesTheStore(t *testing.T) {
	units := rapid.SliceOf(rapid.OneOf(rapid.Uint16(), rapid.SampledFrom([]uint16{0, 'a', 0xd83d, 0xde00, 0xfffd})))
	rapid.Check(t, func(t *rapid.T) {
		text, property := units.Draw(t, "text"), javaForm(units.Draw(t, "property"))
		m := message(openwire.TypeTextMessage, openwiretest.Text(string(javaForm(text))))
		m.JMSType = javaForm(units.Draw(t, "type"))
		m.Properties = append(binary.BigEndian.AppendUint16([]byte("\x00\x00\x00\x01\x00\x01p\x09"), uint16(len(property))), property...)
		sent := &decode(t, openwiretest.Frame(&openwire.Command{Type: m.Type, Message: *m}, 12), 12).Message
		v := convert(t, sent)
		if want := string(utf16.Decode(text)); string(v.Body) != want {
			t.Fatalf("stored %q, want %q", v.Body, want)
		}
		got := dispatched(t, v, newest)
		if !bytes.Equal(got.Content, m.Content) || !bytes.Equal(got.Properties, m.Properties) || !reflect.DeepEqual(got.JMSType, sent.JMSType) {
			t.Fatalf("got %+v, want %+v", got, sent)
		}
	})
}
