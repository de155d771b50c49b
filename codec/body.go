package codec

import (
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// BodyKind is the JMS type of a body.
type BodyKind uint8

// The kinds of body. Map, stream and object bodies hold msgpack.
const (
	BytesBody BodyKind = iota
	TextBody
	MapBody
	StreamBody
	ObjectBody
	NoBody
	JavaObjectBody // Java's serialization, which only Java reads

	LastBodyKind = JavaObjectBody
)

var bodyKindNames = [...]string{"bytes", "text", "map", "stream", "object", "none", "java-object"}

func (k BodyKind) String() string {
	if k > LastBodyKind {
		return fmt.Sprintf("kind-%d", uint8(k))
	}
	return bodyKindNames[k]
}

// Text returns a message whose body is s, which should be UTF-8.
func Text(s string) *Message { return &Message{Kind: TextBody, Body: []byte(s)} }

// Bytes returns a message whose body is b, not a copy of it.
func Bytes(b []byte) *Message { return &Message{Body: b} }

// Map returns a message whose body is named values, of the types that
// [Properties] takes. Each keeps its type.
func Map(values map[string]any) (*Message, error) {
	b := msgp.AppendMapHeader(nil, uint32(len(values)))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		if b, err = appendString(b, name, MaxBodySize); err == nil {
			b, err = appendValue(b, values[name], MaxBodySize, 0)
		}
		if err != nil {
			return nil, badBody(MapBody, fmt.Errorf("%.80q: %w", name, err))
		}
	}
	return &Message{Kind: MapBody, Body: b}, nil
}

// Stream returns a message whose body is a sequence of values, of the types
// that [Properties] takes. Each keeps its type.
func Stream(values ...any) (*Message, error) {
	b := msgp.AppendArrayHeader(nil, uint32(len(values)))
	for i, value := range values {
		var err error
		if b, err = appendValue(b, value, MaxBodySize, 0); err != nil {
			return nil, badBody(StreamBody, fmt.Errorf("value %d: %w", i, err))
		}
	}
	return &Message{Kind: StreamBody, Body: b}, nil
}

// Text returns a copy of a text body. It also takes a bytes body that is UTF-8,
// since many senders do not say that theirs is text.
func (m *Message) Text() (string, error) {
	switch {
	case m.Kind != TextBody && m.Kind != BytesBody:
		return "", m.wrongKind(TextBody)
	case !utf8.Valid(m.Body):
		return "", badBody(m.Kind, errNotUTF8)
	}
	return string(m.Body), nil
}

// Map returns a copy of the values of a map body.
func (m *Message) Map() (map[string]any, error) {
	values := map[string]any{}
	err := m.readEntries(MapBody, msgp.ReadMapHeaderBytes, func(b []byte) ([]byte, error) {
		name, b, err := readString(b, true)
		if err == nil {
			values[string(name)], b, err = readValue(b)
		}
		return b, err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Stream returns a copy of the values of a stream body.
func (m *Message) Stream() ([]any, error) {
	values := []any{}
	err := m.readEntries(StreamBody, msgp.ReadArrayHeaderBytes, func(b []byte) ([]byte, error) {
		value, rest, err := readValue(b)
		values = append(values, value)
		return rest, err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// readValue checks text, since no broker has looked inside a body.
func readValue(b []byte) (any, []byte, error) {
	if _, err := skipValue(b, true, 0); err != nil {
		return nil, nil, err
	}
	return readProperty(b, true)
}

// readEntries allocates nothing by the header's count, which may be false.
func (m *Message) readEntries(kind BodyKind, header func([]byte) (uint32, []byte, error), entry func([]byte) ([]byte, error)) error {
	if m.Kind != kind {
		return m.wrongKind(kind)
	}
	n, b, err := header(m.Body)
	for ; n > 0 && err == nil; n-- {
		b, err = entry(b)
	}
	if err == nil && len(b) > 0 {
		err = errTrailingBytes
	}
	if err != nil {
		return badBody(kind, err)
	}
	return nil
}

func (m *Message) wrongKind(want BodyKind) error {
	return Errorf(CodeInvalidMessage, "the body's kind is %v, not %v", m.Kind, want)
}

func badBody(kind BodyKind, err error) error { return invalidMessage(kind.String()+" body", err) }
