package stomp

import (
	"encoding/json"
	"testing"
)

// Nobody has looked inside a body before it is converted.
func FuzzToJSON(f *testing.F) {
	for _, body := range []string{"", "\x81\xa1a\x92\x01\xc0", "\xdd\xff\xff\xff\xff", "\x81\x01\x01", "\xc7\x0c\x05aaaaaaaaaaaa", "\xd6\xff\x00\x00\x00\x01", "\xa1\xff"} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if text := toJSON(body); text != nil && (!json.Valid(text.B) || len(text.B) > 64*len(body)) {
			t.Fatalf("%q became %q", body, text.B)
		}
	})
}
