package codec

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/tinylib/msgp/msgp"
)

func nest(depth int) (value any) {
	for i := range depth {
		if i%2 == 0 {
			value = []any{value}
		} else {
			value = map[string]any{"k": value}
		}
	}
	return value
}

func TestCharsMapsAndListsKeepTheirTypes(t *testing.T) {
	want := map[string]any{
		"chars": []any{Char(0), Char('é'), Char('你'), "x"},
		"empty": map[string]any{"map": map[string]any{}, "list": []any{}},
		"deep":  nest(MaxValueDepth),
	}
	m, err := Map(want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := m.Map(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the body is %v, %v", got, err)
	}
	v := View{Properties: PropertiesOf(want).Encoded()}
	if _, err := new(Summary).Scan(v.Append(nil), 1, 0); err != nil {
		t.Error(err)
	}
	if got := EncodedProperties(v.Properties).Map(); !reflect.DeepEqual(got, want) {
		t.Errorf("the properties are %v", got)
	}
}

func TestCharIsAStringToOtherReaders(t *testing.T) {
	if s, _, err := msgp.ReadStringBytes(Char('你').Append(nil)); s != "你" || err != nil {
		t.Errorf("got %q, %v", s, err)
	}
	for _, c := range []Char{-1, 0xd800, '😀'} {
		if _, err := Stream(c); !errors.Is(err, &Error{Code: CodeInvalidMessage}) {
			t.Errorf("Char(%#x): %v", int(c), err)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for _, value := range []any{nest(MaxValueDepth + 1), cycle} {
		if _, err := Stream(value); !errors.Is(err, ErrValueDepth) {
			t.Errorf("encoding: %v", err)
		}
	}
	v := View{Properties: append(append([]byte("\x81\xa1p"), bytes.Repeat([]byte{0x91}, MaxValueDepth+1)...), 0xc0)}
	if _, err := new(Summary).Scan(v.Append(nil), 1, 0); !errors.Is(err, ErrValueDepth) {
		t.Errorf("scanning: %v", err)
	}
}
