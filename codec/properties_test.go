package codec

import (
	"maps"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestPropertiesBehaveLikeAMap(t *testing.T) {
	anyName := rapid.StringMatching(`[a-z]?`)
	rapid.Check(t, func(t *rapid.T) {
		model := rapid.MapOfN(anyName, anyValue, 0, 20).Draw(t, "start")
		p := PropertiesOf(model)
		for range 30 {
			before, modelBefore, name := p, maps.Clone(model), anyName.Draw(t, "name")
			if rapid.Bool().Draw(t, "set") {
				model[name] = anyValue.Draw(t, "value")
				p.Set(name, model[name])
			} else {
				delete(model, name)
				p.Delete(name)
			}
			want, wantOK := model[name]
			if got, ok := p.Get(name); ok != wantOK || !reflect.DeepEqual(got, want) || p.Len() != len(model) || !p.Equal(PropertiesOf(model)) {
				t.Fatalf("got %v, want %v", p, model)
			}
			if !reflect.DeepEqual(before.Map(), modelBefore) {
				t.Fatalf("a copy changed to %v", before)
			}
			must(t, scan(encode(t, &Message{Properties: p})))
		}
	})
}

func TestTypedGetters(t *testing.T) {
	p := fullMessage().Properties
	want := map[string]any{
		"bool": true, "int8": int64(-1), "int16": int64(300), "int32": int64(1 << 20), "int64": int64(1 << 40),
		"float32": 1.5, "float64": 2.5, "string": "héllo",
	}
	for name := range p.All() {
		var got any
		note := func(value any, ok bool) {
			if ok && got != nil {
				t.Errorf("%s has two types", name)
			} else if ok {
				got = value
			}
		}
		note(p.Bool(name))
		note(p.Int(name))
		note(p.Float(name))
		note(p.Text(name))
		note(p.Text("absent"))
		if got != want[name] {
			t.Errorf("%s is %#v", name, got)
		}
	}
}

func TestTheLastOfARepeatedNameCounts(t *testing.T) {
	p := EncodedProperties(unhex("82 a170 01 a170 02"))
	if n, _ := p.Int("p"); n != 2 || p.Map()["p"] != int64(2) {
		t.Errorf("got %d and %v", n, p)
	}
	if p.Delete("p"); p.Encoded() != nil {
		t.Errorf("%v is left", p)
	}
}

func TestABadValueFailsTheSend(t *testing.T) {
	var m Message
	m.Properties.Set("bad", uint8(1))
	m.Properties.Set("good", 1)
	_, err := EncodeHeaders(nil, &m)
	wantError(t, err, CodeInvalidMessage, `"bad": it is a uint8`)
}
