package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
)

// FuzzStream checks that how a stream is divided changes nothing.
func FuzzStream(f *testing.F) {
	f.Add(goldenStream(), uint8(7), uint8(16))
	f.Add(unhex("00000000 03 ffffffff 07 00"), uint8(0), uint8(0))
	errTooLarge := errors.New("too large")
	admit := func(_ FrameType, size int) error {
		if size > MaxRequestSize {
			return errTooLarge
		}
		return nil
	}
	f.Fuzz(func(t *testing.T, stream []byte, partSize, scratchSize uint8) {
		want, wantErr := resplit([][]byte{stream}, 0, admit)
		got, err := resplit(slices.Collect(slices.Chunk(stream, int(partSize)+1)), int(scratchSize), admit)
		if !bytes.HasPrefix(stream, want) || !bytes.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Fatalf("whole: %x (%v)\nin parts: %x (%v)", want, wantErr, got, err)
		}
	})
}

// FuzzControl checks that a frame is refused as a protocol error, or else
// means the same once it is written again.
func FuzzControl(f *testing.F) {
	for _, c := range goldenFrames {
		f.Add(uint8(c.frameType), []byte(c.payload))
	}
	f.Add(uint8(FrameReply), []byte("\x82\xacdestinations\x92\xc0\x81\xabdestination\xc0\xa5error\xc0"))
	f.Fuzz(func(t *testing.T, frameType uint8, payload []byte) {
		value, err := parseFrame(Frame{FrameType(frameType), payload})
		if err != nil {
			wantError(t, err, CodeProtocol, "frame")
			return
		}
		if reply, ok := value.(*Reply); ok {
			// Neither a nameless entry nor an empty list is ever written.
			reply.Destinations = append([]DestinationInfo(nil),
				slices.DeleteFunc(reply.Destinations, func(d DestinationInfo) bool { return d.Destination == Destination{} })...)
		}
		again, err := parseFrame(Frame{FrameType(frameType), appendFrame(nil, FrameType(frameType), value)[FrameHeaderSize:]})
		if err != nil || !reflect.DeepEqual(again, value) {
			t.Fatalf("%+v came back as %+v: %v", value, again, err)
		}
	})
}

// FuzzMessage checks that the scan and the decoder accept the same bytes, and
// that what they accept can be sent on unchanged.
func FuzzMessage(f *testing.F) {
	full := encode(f, fullMessage())
	f.Add(full)
	f.Add(append(encode(f, &Message{}), full...))
	f.Add(unhex("dc0005 c50001ff cc01 de0002 d90170 cd0100 a170 ca7fc00000 a0 a171"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rest, scanErr := SkipMessages(data, 1, len(data))
		var dec Decoder
		var m Message
		dec.Reset(&Delivery{Messages: data}, Destination{})
		if err := dec.Next(&m); fmt.Sprint(err) != fmt.Sprint(scanErr) || (err == nil && dec.Remaining() != len(rest)) {
			t.Fatalf("the scan leaves %d bytes (%v), and the decoder %d (%v)", len(rest), scanErr, dec.Remaining(), err)
		}
		if scanErr == nil {
			again, err := decode(encode(t, &m))
			if err != nil || describe(again) != describe(m) {
				t.Fatalf("%s came back as %s: %v", describe(m), describe(again), err)
			}
		}
	})
}

// describe is for comparing messages that may hold a NaN.
func describe(m Message) string {
	m.Expiry, m.DeliveryTime = m.Expiry.UTC(), m.DeliveryTime.UTC()
	types := map[string]string{}
	for name, value := range m.Properties {
		types[name] = fmt.Sprintf("%T", value)
	}
	return fmt.Sprintf("%#v %q", m, types)
}
