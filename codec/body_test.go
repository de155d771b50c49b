package codec

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type order struct {
	ID   uint32 `msgpack:"id"`
	Item map[string][]int
	At   time.Time
	Next *order
}

func TestMapsAndStreamsKeepTheirTypes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		named, listed := rapid.MapOf(anyText, anyValue).Draw(t, "map"), rapid.SliceOf(anyValue).Draw(t, "stream")
		m, err := Map(named)
		must(t, err)
		if got, err := m.Map(); err != nil || !reflect.DeepEqual(got, named) {
			t.Fatalf("got %#v: %v", got, err)
		}
		m, err = Stream(listed...)
		must(t, err)
		if got, err := m.Stream(); err != nil || !reflect.DeepEqual(got, listed) {
			t.Fatalf("got %#v: %v", got, err)
		}
	})
}

func TestABodyIsNotHeldToTheLimitOfHeaders(t *testing.T) {
	large := strings.Repeat("x", 2*MaxHeaderSize)
	m, err := Map(map[string]any{"a": large, "b": []byte(large)})
	must(t, err)
	if got, err := m.Map(); err != nil || got["a"] != large {
		t.Fatalf("the value changed: %v", err)
	}
}

func TestObjectRoundTrip(t *testing.T) {
	want := order{ID: 7, Item: map[string][]int{"a": {1, 200}}, At: time.Unix(1e9, 935e6), Next: &order{At: time.Unix(1, 0)}}
	m, err := Object(want)
	must(t, err)
	var got order
	must(t, m.Object(&got))
	if clear(m.Body); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestText(t *testing.T) {
	for _, m := range []*Message{Text("é"), Bytes([]byte("é"))} {
		if got, err := m.Text(); err != nil || got != "é" {
			t.Errorf("a %v body gave %q: %v", m.Kind, got, err)
		}
	}
}

func TestBadBodies(t *testing.T) {
	errOf := func(_ any, err error) error { return err }
	body := func(kind BodyKind, text string) *Message { return &Message{Kind: kind, Body: unhex(text)} }
	deep := &Message{Kind: ObjectBody, Body: bytes.Repeat([]byte{0x91}, 8<<20)}
	for cause, f := range map[string]func() error{
		"not UTF-8":               func() error { return errOf(Bytes([]byte{0xff}).Text()) },
		"is map, not text":        func() error { return errOf(body(MapBody, "80").Text()) },
		"is text, not map":        func() error { return errOf(Text("").Map()) },
		"is bytes, not object":    func() error { return Bytes(nil).Object(new(any)) },
		`"a": it is a uint8`:      func() error { return errOf(Map(map[string]any{"a": uint8(1)})) },
		"value 1: it is a []int":  func() error { return errOf(Stream(1, []int{})) },
		"chan int":                func() error { return errOf(Object(make(chan int))) },
		"map body: msgp: too few": func() error { return errOf(body(MapBody, "df ffffffff").Map()) },
		"stream body: msgp: too":  func() error { return errOf(body(StreamBody, "dd ffffffff c0").Stream()) },
		"stream body: its text":   func() error { return errOf(body(StreamBody, "91 a1ff").Stream()) },
		"bytes follow":            func() error { return errOf(body(StreamBody, "90 00").Stream()) },
		"too few bytes":           func() error { return body(ObjectBody, "dd ffffffff").Object(new(any)) },
		"1000 deep":               func() error { return deep.Object(new(any)) },
		"unhashable":              func() error { return body(ObjectBody, "81 90 00").Object(new(map[any]any)) },
		"where a map should":      func() error { return body(ObjectBody, "d7ff df0fffffff 000000").Object(new(map[string]any)) },
		"extension is empty":      func() error { return body(ObjectBody, "92 c700ff 80").Object(new(any)) },
	} {
		wantCheap(t, func() { wantError(t, f(), CodeInvalidMessage, cause) })
	}
	var nested any
	for range 1001 {
		nested = []any{nested}
	}
	wantError(t, errOf(Object(nested)), CodeInvalidMessage, "1000 deep")
}
