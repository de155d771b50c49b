package jsonline

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

var values = map[string]any{
	"nil": nil, "bool": true, "string": "é\n\"\x00", "bytes": []byte{0xff}, "int8": int8(-128), "int16": int16(2), "int32": int32(3),
	"int64": int64(4), "huge": int64(math.MinInt64), "float32": float32(0.1), "float64": 0.1, "whole": 2.0, "tiny": 1e-300,
	"large": 1e300, "infinite": math.Inf(-1), "": "",
	"char": codec.Char('你'), "map": map[string]any{"list": []any{int8(1), []any{}, map[string]any{}}},
}

func samples() []*codec.Message {
	named, _ := codec.Map(values)
	listed, _ := codec.Stream(int8(1), "a", nil)
	empty, _ := codec.Stream()
	object, _ := codec.Object(struct{ A int }{1})
	return []*codec.Message{
		codec.Text("a\r\nb"), codec.Text("\xff"), codec.Bytes([]byte("a")), codec.Bytes([]byte{0, 0xff}), named, listed, empty, object,
		{Kind: codec.NoBody}, {Kind: codec.MapBody, Body: []byte("no map")},
		{
			Body: []byte("x"), NonPersistent: true, Priority: codec.PriorityOf(0), Properties: codec.PropertiesOf(values),
			CorrelationID: "c", ReplyTo: codec.Destination{Kind: codec.TemporaryQueue, Name: `"`}, Type: "t", Group: "g", DedupKey: "k",
			Expiry: time.UnixMicro(math.MaxInt64), DeliveryTime: time.UnixMicro(1800000000000001).UTC(),
		},
	}
}

func TestRoundTrip(t *testing.T) {
	var enc Encoder
	var dec Decoder
	for _, want := range samples() {
		line := enc.Encode(want)
		// Most tools hold every number as a float, and write 2.0 as 2.
		var generic any
		if err := json.Unmarshal(line, &generic); err != nil || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("%s: %v", line, err)
		}
		rewritten, _ := json.Marshal(generic)
		for _, line := range [][]byte{line, rewritten} {
			var got codec.Message
			if err := dec.Decode(line, &got); err != nil || !reflect.DeepEqual(&got, want) {
				t.Errorf("%s\n got %+v: %v\nwant %+v", line, got, err, want)
			}
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	for depth, want := range map[int]error{codec.MaxValueDepth: nil, 4000: codec.ErrValueDepth} {
		line := `{"body":[` + strings.Repeat(`{"list":[`, depth) + `{"int8":1}` + strings.Repeat(`]}`, depth) + `]}`
		if err := new(Decoder).Decode([]byte(line), new(codec.Message)); !errors.Is(err, want) {
			t.Errorf("%d deep: %.200v", depth, err)
		}
	}
}

func TestALineAddsToWhatIsThere(t *testing.T) {
	m := codec.Message{Type: "t", Group: "g", Properties: codec.PropertiesOf(map[string]any{"a": 1, "b": 1})}
	err := new(Decoder).Decode([]byte(`{"body": "x", "type": null, "group": "h", "properties": {"b": 2.0}}`), &m)
	if err != nil || m.Type != "t" || m.Group != "h" || !m.Properties.Equal(codec.PropertiesOf(map[string]any{"a": 1, "b": 2.0})) {
		t.Errorf("got %+v: %v", m, err)
	}
}

func TestBadLines(t *testing.T) {
	var dec Decoder
	for line, want := range map[string]string{
		`hello`:                               "invalid character",
		`[{"body":""}]`:                       "expected an object",
		`{"body":""`:                          "unexpected EOF",
		`{}`:                                  "needs a body",
		`{"sku":7}`:                           `"sku": unknown key`,
		`{"body":""} {}`:                      "something follows",
		`{"body":"","body":""}`:               "duplicate",
		`{"body":"","body_base64":""}`:        "either",
		`{"body":7}`:                          "expected a string, not 7",
		`{"body":"\ud800"}`:                   "surrogate",
		"{\"body\":\"\xff\"}":                 "UTF-8",
		`{"body_base64":"?"}`:                 "base64",
		`{"body":"","kind":"map"}`:            "kind is map, but its body is text",
		`{"kind":"json"}`:                     "is not text",
		`{"priority":10}`:                     "0 to 9",
		`{"persistent":"no"}`:                 "true or false",
		`{"expiry":"2030-01-31 09:00"}`:       "not a time",
		`{"properties":{"a":[1]}}`:            `"properties": "a": a value is`,
		`{"properties":{"a":{}}}`:             "a value is",
		`{"properties":{"a":{"int8":128}}}`:   "not a valid int8",
		`{"properties":{"a":{"uint":1}}}`:     "not a type",
		`{"body":[9223372036854775808]}`:      "not a valid int64",
		`{"id":` + strings.Repeat("[", 1<<20): "depth",
	} {
		if err := dec.Decode([]byte(line), new(codec.Message)); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 300 {
			t.Errorf("%.60s: got %.400v, want %q", line, err, want)
		}
	}
}

// FuzzLine checks that a line which is taken means the same when written again.
func FuzzLine(f *testing.F) {
	for _, m := range samples() {
		f.Add(new(Encoder).Encode(m))
	}
	f.Add([]byte(`{"body":[{"float32":"NaN"},-0.0]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var m, again codec.Message
		if new(Decoder).Decode(line, &m) != nil {
			return
		}
		want := new(Encoder).Encode(&m)
		if err := new(Decoder).Decode(want, &again); err != nil || !bytes.Equal(new(Encoder).Encode(&again), want) {
			t.Fatalf("%s came back as %+v: %v", want, again, err)
		}
	})
}

func BenchmarkLine(b *testing.B) {
	m := codec.Text(strings.Repeat("x", 100))
	m.Timestamp, m.Destination.Name = time.Now(), "orders"
	m.Properties = codec.PropertiesOf(map[string]any{"region": "eu", "sku": int32(7)})
	b.Run("encode", func(b *testing.B) {
		var enc Encoder
		for b.Loop() {
			enc.Encode(m)
		}
	})
	b.Run("decode", func(b *testing.B) {
		var dec Decoder
		line := new(Encoder).Encode(m)
		for b.Loop() {
			if err := dec.Decode(line, new(codec.Message)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
