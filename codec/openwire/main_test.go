package openwire_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

const (
	maxBody = 1 << 20
	mixed   = "a\x00é你😀"
)

var (
	connection  = []byte("ID:host-1-2-1:1")
	producer    = openwire.ProducerID{connection, 3, 4}
	consumer    = openwire.ConsumerID{connection, 3, 5}
	orders      = openwire.Destination{codec.Queue, []byte("orders")}
	transaction = openwire.TransactionID{openwire.TypeLocalTransactionID, connection, 6}
	envelopeID  = codec.ID{Stream: codec.StreamID{0: 0xab}, Seq: 42}
)

// TestMain seeds the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

// recording is what ActiveMQ's marshaller wrote: a handshake, commands and then messages.
type recording struct {
	peer   openwire.Peer
	frames [][]byte
}

func recordings(t testing.TB) []recording {
	var all []recording
	for _, release := range []string{"5.7.0", "6.3.3"} {
		b, err := os.ReadFile("testdata/client-" + release + ".bin")
		must(t, err)
		var r recording
		for len(b) > 0 {
			size, err := openwire.FrameSize(b, len(b))
			must(t, err)
			r.frames, b = append(r.frames, b[:size:size]), b[size:]
		}
		r.peer, err = decode(t, r.frames[0], 0).WireFormat.Peer()
		must(t, err)
		all = append(all, r)
	}
	return all
}

func (r recording) messages(t testing.TB) (all []*openwire.Message) {
	for _, frame := range r.frames {
		if c := decode(t, frame, r.peer.Version); c.Type.IsMessage() {
			all = append(all, &c.Message)
		}
	}
	return all
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	if t.Helper(); err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t *testing.T, err error, code codec.Code, cause string) {
	t.Helper()
	if e, ok := errors.AsType[*codec.Error](err); !ok || e.Code != code || !strings.Contains(e.Reason, cause) {
		t.Errorf("got %v, want a %s error about %q", err, code, cause)
	}
}

func decode(t failer, frame []byte, version int) *openwire.Command {
	t.Helper()
	c, err := openwiretest.Read(bytes.NewReader(frame), version)
	must(t, err)
	return c
}

// stored passes v through the checks and the encoding of the broker's store.
func stored(t failer, v *codec.View) *codec.View {
	t.Helper()
	encoded, read := v.Append(nil), new(codec.View)
	_, err := new(codec.Summary).Scan(encoded, 1, maxBody)
	must(t, err)
	read.Read(encoded)
	return read
}

func convert(t failer, m *openwire.Message) *codec.View {
	t.Helper()
	var v codec.View
	must(t, new(openwire.Converter).Convert(&v, m, maxBody))
	return stored(t, &v)
}

// dispatched returns what a client gets of v.
func dispatched(t failer, v *codec.View, peer openwire.Peer) *openwire.Message {
	t.Helper()
	d := openwire.Dispatch{Peer: peer, Consumer: consumer, Destination: orders, ID: envelopeID, Timestamp: 5e6, ReferenceSize: 4}
	head, body, tail := openwire.AppendDispatch([]byte("before"), v, &d)
	frame := slices.Concat(head[len("before"):], body, tail)
	c, err := new(openwire.Decoder).Decode(frame, peer.Version)
	must(t, err)
	if c.Message.ID.Hash() != openwire.HashOf(v, envelopeID) {
		t.Fatalf("the hashes of %+v differ", c.Message.ID)
	}
	return &c.Message
}

func message(t openwire.Type, content []byte) *openwire.Message {
	return &openwire.Message{Type: t, ID: openwire.MessageID{Present: true, Producer: producer, Sequence: 7}, Destination: orders, Content: content}
}
