package jsonline

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spillway-mq/spillway/codec"
)

// Decoder reads lines. The zero value is ready.
type Decoder struct {
	line       []byte
	input      bytes.Buffer
	tokens     jsontext.Decoder
	text, body []byte
	values     map[string]any

	// What the current line has said of its body.
	kind              codec.BodyKind
	hasKind, isBase64 bool
	hasBody           bool
}

// Decode sets m's body, and whatever else line has. Properties are added to
// m's. The body is valid until the next call.
func (d *Decoder) Decode(line []byte, m *codec.Message) error {
	d.line, d.input = line, *bytes.NewBuffer(line) // the tokenizer reads a Buffer in place
	d.tokens.Reset(&d.input)
	d.hasKind, d.isBase64, d.hasBody = false, false, false
	m.Body, m.Kind = nil, codec.NoBody
	err := d.object(func(key []byte) error { return d.field(key, m) })
	if err != nil {
		return err
	}
	if _, err := d.tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the message; give one to a line")
	}
	switch {
	case !d.hasBody && (!d.hasKind || d.kind != codec.NoBody):
		return errors.New(`it needs a body, a body_base64, or the kind "none"`)
	case !d.hasKind || d.kind == m.Kind:
	case d.isBase64 || m.Kind == codec.TextBody && d.kind == codec.BytesBody:
		m.Kind = d.kind
	default:
		return fmt.Errorf("its kind is %v, but its body is %v; use body_base64 for encoded bytes", d.kind, m.Kind)
	}
	return nil
}

const keys = "body, body_base64, kind, properties, persistent, priority, correlation_id, reply_to, type, group, expiry, delivery_time and dedup_key"

func (d *Decoder) field(key []byte, m *codec.Message) (err error) {
	if d.tokens.PeekKind() == 'n' {
		return d.tokens.SkipValue() // a null is as good as no key
	}
	switch string(key) {
	case "id", "timestamp", "destination", "redeliveries": // set by the send and the broker
		return d.tokens.SkipValue()
	case "body":
		return d.readBody(m, false)
	case "body_base64":
		return d.readBody(m, true)
	case "kind":
		d.kind, err = parsed(d, parseKind)
		d.hasKind = true
	case "properties":
		if err = d.readValues(m.Properties); err == nil {
			m.Properties = codec.PropertiesOf(d.values)
		}
	case "persistent":
		var raw []byte
		raw, err = d.expect("true or false", 't', 'f')
		m.NonPersistent = string(raw) == "false"
	case "priority":
		m.Priority, err = d.priority()
	case "correlation_id":
		m.CorrelationID, err = d.string()
	case "reply_to":
		m.ReplyTo, err = parsed(d, codec.ParseDestination)
	case "type":
		m.Type, err = d.string()
	case "group":
		m.Group, err = d.string()
	case "expiry":
		m.Expiry, err = parsed(d, parseTime)
	case "delivery_time":
		m.DeliveryTime, err = parsed(d, parseTime)
	case "dedup_key":
		m.DedupKey, err = d.string()
	default:
		return errors.New("unknown key; a message has " + keys)
	}
	return err
}

func (d *Decoder) readBody(m *codec.Message, isBase64 bool) error {
	if d.hasBody {
		return errors.New("a message has either body or body_base64")
	}
	d.hasBody, d.isBase64 = true, isBase64
	if kind := d.tokens.PeekKind(); !isBase64 && (kind == '{' || kind == '[') {
		made, err := d.structuredBody()
		if err == nil {
			m.Body, m.Kind = made.Body, made.Kind
		}
		return err
	}
	raw, err := d.expect("a string", '"')
	switch {
	case err != nil:
	case isBase64:
		d.body, err = base64.StdEncoding.AppendDecode(d.body[:0], d.unquote(raw))
		m.Body, m.Kind = d.body, codec.BytesBody
	default:
		d.body = append(d.body[:0], d.unquote(raw)...)
		m.Body, m.Kind = d.body, codec.TextBody
	}
	return err
}

func (d *Decoder) structuredBody() (*codec.Message, error) {
	if d.tokens.PeekKind() == '{' {
		if err := d.readValues(codec.Properties{}); err != nil {
			return nil, err
		}
		return codec.Map(d.values)
	}
	values, err := d.list()
	if err != nil {
		return nil, err
	}
	return codec.Stream(values...)
}

func (d *Decoder) list() ([]any, error) {
	values := []any{}
	err := d.entries(']', func() error {
		value, err := d.value()
		values = append(values, value)
		return err
	})
	return values, err
}

// readValues sets d.values to an object's, on top of start.
func (d *Decoder) readValues(start codec.Properties) error {
	const worthReusing = 8 // a map that was once large stays slow to clear
	if d.values == nil || len(d.values) > worthReusing {
		d.values = map[string]any{}
	}
	clear(d.values)
	maps.Insert(d.values, start.All())
	return d.members(d.values)
}

func (d *Decoder) members(values map[string]any) error {
	return d.object(func(key []byte) (err error) {
		name := string(key)
		values[name], err = d.value()
		return err
	})
}

// object calls member with each key, for it to read the value. A key is valid
// until then.
func (d *Decoder) object(member func(key []byte) error) error {
	if d.tokens.PeekKind() != '{' {
		_, err := d.expect("an object")
		return err
	}
	return d.entries('}', func() error {
		raw, err := d.tokens.ReadValue()
		if err != nil {
			return err
		}
		end := int(d.tokens.InputOffset())
		key := d.line[end-len(raw) : end] // unlike raw, it outlives the next read
		if err := member(d.unquote(key)); err != nil {
			return fmt.Errorf("%.80q: %w", d.unquote(key), err)
		}
		return nil
	})
}

func (d *Decoder) entries(end jsontext.Kind, entry func() error) error {
	_, err := d.tokens.ReadToken()
	for err == nil && d.tokens.PeekKind() != end {
		err = entry()
	}
	if err == nil {
		_, err = d.tokens.ReadToken()
	}
	return err
}

func (d *Decoder) expect(what string, kinds ...jsontext.Kind) ([]byte, error) {
	raw, err := d.tokens.ReadValue()
	if err == nil && !slices.Contains(kinds, raw.Kind()) {
		return nil, fmt.Errorf("expected %s, not %.40s", what, raw)
	}
	return raw, err
}

// unquote returns the text of a checked string, valid until the next read.
func (d *Decoder) unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	d.text, _ = jsontext.AppendUnquote(d.text[:0], raw)
	return d.text
}

func (d *Decoder) string() (string, error) {
	raw, err := d.expect("a string", '"')
	if err != nil {
		return "", err
	}
	return string(d.unquote(raw)), nil
}

func (d *Decoder) priority() (codec.Priority, error) {
	raw, err := d.expect("a number", '0')
	if err != nil {
		return codec.Priority{}, err
	}
	if len(raw) != 1 {
		return codec.Priority{}, fmt.Errorf("expected 0 to 9, not %.40s", raw)
	}
	return codec.PriorityOf(int(raw[0] - '0')), nil
}

func parsed[T any](d *Decoder, parse func(string) (T, error)) (value T, err error) {
	text, err := d.string()
	if err != nil {
		return value, err
	}
	return parse(text)
}

func parseKind(text string) (codec.BodyKind, error) {
	for kind := range codec.LastBodyKind + 1 {
		if strings.EqualFold(text, kind.String()) {
			return kind, nil
		}
	}
	return 0, fmt.Errorf("%.80q is not text, bytes, map, stream, object, java-object or none", text)
}

func parseTime(text string) (time.Time, error) {
	if count, found := strings.CutSuffix(text, microseconds); found {
		if n, err := strconv.ParseInt(count, 10, 64); err == nil {
			return time.UnixMicro(n), nil
		}
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%.80q is not a time like 2030-01-31T09:00:00Z", text)
	}
	return t, nil
}
