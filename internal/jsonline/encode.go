// Package jsonline turns a message into one line of JSON and back, without
// loss. docs/cli.md gives the format.
package jsonline

import (
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
)

// MaxSize returns the longest line that a message with such a body can need.
func MaxSize(maxBodySize int) int {
	const mostPerByte = len(`{"list":[]},`) // more than the six of \u0000
	return mostPerByte * (maxBodySize + codec.MaxHeaderSize)
}

// Encoder writes lines. The zero value is ready.
type Encoder struct{ line []byte }

// Encode returns m's line, without an ending. It is valid until the next call.
func (e *Encoder) Encode(m *codec.Message) []byte {
	b := append(m.ID.Append(append(e.line[:0], `{"id":"`...)), '"')
	b = appendTime(b, "timestamp", m.Timestamp)
	b = appendDestination(b, "destination", m.Destination)
	if m.Redeliveries > 0 {
		b = strconv.AppendInt(appendKey(b, "redeliveries"), int64(m.Redeliveries), 10)
	}
	if m.NonPersistent {
		b = append(appendKey(b, "persistent"), "false"...)
	}
	if m.Priority != (codec.Priority{}) {
		b = strconv.AppendInt(appendKey(b, "priority"), int64(m.Priority.Level()), 10)
	}
	b = appendText(b, "correlation_id", m.CorrelationID)
	b = appendDestination(b, "reply_to", m.ReplyTo)
	b = appendText(b, "type", m.Type)
	b = appendText(b, "group", m.Group)
	b = appendTime(b, "expiry", m.Expiry)
	b = appendTime(b, "delivery_time", m.DeliveryTime)
	b = appendText(b, "dedup_key", m.DedupKey)
	if m.Properties.Len() > 0 {
		b = appendObject(appendKey(b, "properties"), m.Properties.Map())
	}
	e.line = append(appendBody(appendText(b, "kind", m.Kind.String()), m), '}')
	return e.line
}

// appendBody falls back on base64 for a body that is not what its kind says.
func appendBody(b []byte, m *codec.Message) []byte {
	switch m.Kind {
	case codec.TextBody, codec.BytesBody:
		if utf8.Valid(m.Body) {
			return appendString(appendKey(b, "body"), m.Body)
		}
	case codec.MapBody:
		if values, err := m.Map(); err == nil {
			return appendObject(appendKey(b, "body"), values)
		}
	case codec.StreamBody:
		if values, err := m.Stream(); err == nil {
			return appendArray(appendKey(b, "body"), values)
		}
	}
	if m.Kind == codec.NoBody && len(m.Body) == 0 {
		return b
	}
	return appendBase64(appendKey(b, "body_base64"), m.Body)
}

func appendObject(b []byte, values map[string]any) []byte {
	names := slices.AppendSeq(make([]string, 0, len(values)), maps.Keys(values))
	slices.Sort(names)
	b = append(b, '{')
	for i, name := range names {
		b = appendValue(append(appendString(appendComma(b, i), name), ':'), values[name])
	}
	return append(b, '}')
}

func appendArray(b []byte, values []any) []byte {
	b = append(b, '[')
	for i, value := range values {
		b = appendValue(appendComma(b, i), value)
	}
	return append(b, ']')
}

func appendComma(b []byte, index int) []byte {
	if index == 0 {
		return b
	}
	return append(b, ',')
}

func appendKey(b []byte, key string) []byte {
	return append(append(append(b, ',', '"'), key...), '"', ':')
}

func appendText(b []byte, key, text string) []byte {
	if text == "" {
		return b
	}
	return appendString(appendKey(b, key), text)
}

func appendDestination(b []byte, key string, d codec.Destination) []byte {
	if d.Name == "" {
		return b
	}
	return appendText(b, key, d.String())
}

// microseconds follows a count since 1970, for the years that RFC 3339 lacks.
const microseconds = "us"

func appendTime(b []byte, key string, t time.Time) []byte {
	if t.IsZero() {
		return b
	}
	b = append(appendKey(b, key), '"')
	if text, err := t.UTC().AppendText(b); err == nil {
		return append(text, '"')
	}
	return append(strconv.AppendInt(b, t.UnixMicro(), 10), microseconds+`"`...)
}
