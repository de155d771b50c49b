package codec

import (
	"strings"
	"testing"
	"unicode"
)

func TestParseDestination(t *testing.T) {
	longest := strings.Repeat("x", MaxNameSize)
	for text, want := range map[string]Destination{
		"orders":             {Queue, "orders"},
		"queue://Orders":     {Queue, "Orders"},
		"TOPIC://prices.eur": {Topic, "prices.eur"},
		"temp-queue://a":     {TemporaryQueue, "a"},
		"Temp-Topic://a":     {TemporaryTopic, "a"},
		"topic://a://b":      {Topic, "a://b"},
		"注文 é/../1":          {Queue, "注文 é/../1"},
		"topic://" + longest: {Topic, longest},
	} {
		got, err := ParseDestination(text)
		if err != nil || got != want {
			t.Errorf("%q: got %+v: %v", text, got, err)
		}
		var again Destination
		marshalled, _ := want.MarshalText()
		if err := again.UnmarshalText(marshalled); err != nil || again != want || string(marshalled) != want.String() {
			t.Errorf("%q came back as %+v: %v", marshalled, again, err)
		}
		if m, err := decode(encode(t, &Message{ReplyTo: want})); err != nil || m.ReplyTo != want {
			t.Errorf("the reply-to %v came back as %v: %v", want, m.ReplyTo, err)
		}
	}
}

func TestBadDestinations(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                 "empty",
		"queue://":                         "empty",
		"amqp://x":                         "queue:// or topic://",
		"topİc://x":                        "queue:// or topic://",
		strings.Repeat("x", MaxNameSize+1): "255 bytes",
		strings.Repeat("é", 1<<20):         "255 bytes",
		"a\r\n":                            "not printable",
		"\x1b[2J":                          "not printable",
		"a\x7f":                            "not printable",
		"a\xff":                            "not printable",
		"a\u202eb":                         "not printable",
		" a":                               "space",
		"a ":                               "space",
		"a.b*":                             "reserved",
		"temp-queue://*":                   "reserved",
		"a.>.b":                            "reserved",
		"a,b":                              "reserved",
	} {
		_, err := ParseDestination(text)
		wantError(t, err, CodeDestination, cause)
		if reason := err.Error(); len(reason) > 300 || strings.ContainsFunc(reason, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("the error is not fit for a terminal: %q", reason)
		}
	}
	wantError(t, Destination{TemporaryTopic + 1, "x"}.Validate(), CodeDestination, "neither")
}

func TestPatterns(t *testing.T) {
	names := []string{"a", "b", "ab", "a.b", "a.c", "b.b", "a.b.c"}
	for text, want := range map[string]string{
		"a": "a", "*": "a b ab", ">": "a b ab a.b a.c b.b a.b.c", "a.*": "a.b a.c", "*.b": "a.b b.b",
		"a.>": "a a.b a.c a.b.c", "*.b.>": "a.b b.b a.b.c", "a.*.c": "a.b.c", "a.b.c.*": "",
	} {
		pattern, err := ParseDestination("topic://" + text)
		must(t, err)
		var got []string
		for _, name := range names {
			if pattern.Matches(Destination{Topic, name}) {
				got = append(got, name)
			}
			if pattern.Matches(Destination{Queue, name}) || pattern.Matches(Destination{TemporaryTopic, name}) {
				t.Errorf("%v matches %s of another kind", pattern, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, want %s", text, got, want)
		}
		if pattern.IsPattern() != (text != "a") || pattern.IsPattern() == (pattern.Validate() == nil) {
			t.Errorf("%s is mistaken for a name, or for a pattern", text)
		}
	}
}
