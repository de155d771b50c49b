package openwire_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
)

func FuzzDecode(f *testing.F) {
	for _, r := range recordings(f) {
		for _, frame := range r.frames {
			f.Add(frame[openwire.PrefixSize:], uint8(r.peer.Version-openwire.MinVersion))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte, version uint8) {
		c, err := new(openwire.Decoder).Decode(framed(payload), openwire.MinVersion+int(version%4))
		if err != nil {
			wantError(t, err, codec.CodeProtocol, "bad OpenWire frame")
		} else if c.Type.IsMessage() {
			checkConversion(t, &c.Message)
		}
	})
}

func FuzzConvert(f *testing.F) {
	for _, m := range recordings(f)[1].messages(f) {
		f.Add(uint8(m.Type-openwire.TypeMessage), m.Compressed, m.Content, m.Properties)
	}
	f.Fuzz(func(t *testing.T, kind uint8, compressed bool, content, properties []byte) {
		m := message(openwire.TypeMessage+openwire.Type(kind%7), content)
		m.Compressed, m.Properties = compressed, properties
		checkConversion(t, m)
	})
}

// checkConversion wants what is not refused to be fit for the store and for a client.
func checkConversion(t *testing.T, m *openwire.Message) {
	var v codec.View
	if err := new(openwire.Converter).Convert(&v, m, maxBody); err != nil {
		if !errors.Is(err, &codec.Error{Code: codec.CodeTooLarge}) {
			wantError(t, err, codec.CodeInvalidMessage, "")
		}
		return
	}
	bodyOf(t, &v)
	got := dispatched(t, stored(t, &v), newest)
	if m.Type == openwire.TypeTextMessage && !bytes.Equal(convert(t, got).Body, v.Body) {
		t.Fatalf("%q came back as %q", v.Body, got.Content)
	}
}

func FuzzDispatch(f *testing.F) {
	for _, m := range recordings(f)[1].messages(f) {
		f.Add(convert(f, m).Append(nil), false)
	}
	peers := map[bool]openwire.Peer{true: recordings(f)[0].peer, false: recordings(f)[1].peer}
	f.Fuzz(func(t *testing.T, native []byte, old bool) {
		if _, err := new(codec.Summary).Scan(native, 1, maxBody); err != nil {
			return
		}
		var v codec.View
		v.Read(native)
		got := dispatched(t, &v, peers[old])
		if (got.Properties == nil) != (len(v.Properties) == 0) {
			t.Fatalf("the properties %q came as %q", v.Properties, got.Properties)
		}
		got.ID = openwire.MessageID{} // a forged one need not be fit to send on
		if err := new(openwire.Converter).Convert(new(codec.View), got, 16*maxBody); errors.Is(err, &codec.Error{Code: codec.CodeInvalidMessage}) {
			t.Fatalf("a client cannot read %+v: %v", got, err)
		}
	})
}
