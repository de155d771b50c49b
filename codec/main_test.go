package codec

import (
	"encoding/hex"
	"errors"
	"flag"
	"os"
	"runtime"
	"strings"
	"testing"
)

// TestMain seeds the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// tester is what *testing.T, *testing.B, *testing.F and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// wantError checks err's code, and that its text names the cause.
func wantError(t tester, err error, code Code, cause string) {
	t.Helper()
	if !errors.Is(err, &Error{Code: code}) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %#v, want a %s error about %q", err, code, cause)
	}
}

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		panic(err)
	}
	return b
}

// wantCheap fails if f allocates more than an error message's worth.
func wantCheap(t tester, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 16<<10 {
		t.Fatalf("it allocated %d bytes", n)
	}
}

func encode(t tester, m *Message) []byte {
	t.Helper()
	headers, err := EncodeHeaders(nil, m)
	must(t, err)
	return AppendMessage(nil, m.Body, headers)
}

func decode(b []byte) (m Message, err error) {
	var dec Decoder
	dec.Reset(&Delivery{Messages: b}, Destination{})
	err = dec.Next(&m)
	return m, err
}

func scan(b []byte) error {
	_, err := new(Summary).Scan(b, 1, DefaultMaxBodySize)
	return err
}
