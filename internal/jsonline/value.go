package jsonline

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spillway-mq/spillway/codec"
)

// maxExactInt is the largest integer that JavaScript and jq pass on unchanged.
const maxExactInt = 1<<53 - 1

// appendValue writes a value of a property, map or stream. It goes bare if any
// JSON tool would keep its type and digits, and otherwise as {"type": value}.
func appendValue(b []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(b, v)
	case string:
		return appendString(b, v)
	case []byte:
		b = appendBase64(append(b, `{"bytes":`...), v)
	case codec.Char:
		b = appendString(append(b, `{"char":`...), v.String())
	case map[string]any:
		b = appendObject(append(b, `{"map":`...), v)
	case []any:
		b = appendArray(append(b, `{"list":`...), v)
	case int8:
		b = strconv.AppendInt(append(b, `{"int8":`...), int64(v), 10)
	case int16:
		b = strconv.AppendInt(append(b, `{"int16":`...), int64(v), 10)
	case int32:
		b = strconv.AppendInt(append(b, `{"int32":`...), int64(v), 10)
	case int64:
		if -maxExactInt <= v && v <= maxExactInt {
			return strconv.AppendInt(b, v, 10)
		}
		b = append(strconv.AppendInt(append(b, `{"int64":"`...), v, 10), '"')
	case float32:
		b = appendFloat(append(b, `{"float32":`...), float64(v), 32)
	case float64:
		if v != math.Trunc(v) && !math.IsNaN(v) {
			return appendFloat(b, v, 64)
		}
		b = appendFloat(append(b, `{"float64":`...), v, 64)
	default:
		return append(b, "null"...)
	}
	return append(b, '}')
}

func appendFloat(b []byte, v float64, bits int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return fmt.Appendf(b, `"%v"`, v)
	}
	return jsontext.AppendFloat(b, v, bits)
}

func appendString[Text string | []byte](b []byte, text Text) []byte {
	b, _ = jsontext.AppendQuote(b, text) // a message's text is UTF-8
	return b
}

func appendBase64(b, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), data), '"')
}

// ParseValue reads text as a value of the named type.
func ParseValue(typeName, text string) (value any, err error) {
	switch strings.ToLower(typeName) {
	case "string":
		return text, nil
	case "bytes":
		value, err = base64.StdEncoding.DecodeString(text)
	case "char":
		value, err = parseChar(text)
	case "bool":
		value, err = strconv.ParseBool(text)
	case "int8":
		value, err = parseInt[int8](text, 8)
	case "int16":
		value, err = parseInt[int16](text, 16)
	case "int32":
		value, err = parseInt[int32](text, 32)
	case "int64":
		value, err = parseInt[int64](text, 64)
	case "float32":
		var wide float64
		wide, err = strconv.ParseFloat(text, 32)
		value = float32(wide)
	case "float64":
		value, err = strconv.ParseFloat(text, 64)
	default:
		return nil, fmt.Errorf("%.80q is not a type; the types are string, char, bool, int8, int16, int32, int64, float32, float64 and bytes", typeName)
	}
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a valid %s value", text, typeName)
	}
	return value, nil
}

func parseChar(text string) (codec.Char, error) {
	units := utf16.Encode([]rune(text))
	if len(units) != 1 || !utf8.ValidString(text) {
		return 0, strconv.ErrSyntax
	}
	return codec.Char(units[0]), nil
}

func parseInt[T int8 | int16 | int32 | int64](text string, bits int) (T, error) {
	n, err := strconv.ParseInt(text, 10, bits)
	return T(n), err
}

var errNested = errors.New(`a value is a string, number, boolean or null, or names its type like {"int32": 7}`)

func (d *Decoder) value() (any, error) {
	if d.tokens.PeekKind() == '{' {
		return d.typedValue()
	}
	raw, err := d.tokens.ReadValue()
	if err != nil {
		return nil, err
	}
	switch raw.Kind() {
	case 'n':
		return nil, nil
	case 't', 'f':
		return raw.Kind() == 't', nil
	case '"':
		return string(d.unquote(raw)), nil
	case '0':
		if bytes.ContainsAny(raw, ".eE") {
			return ParseValue("float64", string(raw))
		}
		return ParseValue("int64", string(raw))
	}
	return nil, errNested
}

func (d *Decoder) typedValue() (value any, err error) {
	// The message and its body or properties are two levels, and each map or list two more.
	if d.tokens.StackDepth() > 2+2*codec.MaxValueDepth {
		return nil, codec.ErrValueDepth
	}
	err = d.object(func(typeName []byte) (err error) {
		name := string(typeName)
		switch kind := d.tokens.PeekKind(); {
		case value == nil && name == "map" && kind == '{':
			named := map[string]any{}
			value = named
			return d.members(named)
		case value == nil && name == "list" && kind == '[':
			value, err = d.list()
			return err
		case value != nil || kind == '{' || kind == '[' || kind == 'n':
			return errNested
		}
		token, err := d.tokens.ReadToken()
		if err == nil {
			value, err = ParseValue(name, token.String())
		}
		return err
	})
	if err == nil && value == nil {
		err = errNested
	}
	return value, err
}
