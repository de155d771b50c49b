package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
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
			for i, d := range reply.Destinations {
				reply.Destinations[i].Subscriptions = append([]SubscriptionInfo(nil), d.Subscriptions...)
			}
			reply.Data = append([]byte(nil), reply.Data...)
		}
		if request, ok := value.(*Request); ok {
			request.Stream = append([]byte(nil), request.Stream...)
		}
		again, err := parseFrame(Frame{FrameType(frameType), appendFrame(nil, FrameType(frameType), value)[FrameHeaderSize:]})
		if err != nil || !reflect.DeepEqual(again, value) {
			t.Fatalf("%+v came back as %+v: %v", value, again, err)
		}
	})
}

// FuzzMessage checks that every reader agrees on what the scan accepts, and
// that it can be sent on unchanged.
func FuzzMessage(f *testing.F) {
	full := encode(f, fullMessage())
	f.Add(full)
	f.Add(append(encode(f, &Message{}), full...))
	f.Add(unhex("dc0005 c50001ff cc01 de0002 d90170 cd0100 a170 ca7fc00000 a0 a171"))
	f.Fuzz(func(t *testing.T, data []byte) {
		rest, scanErr := new(Summary).Scan(data, 1, len(data))
		var dec Decoder
		var m Message
		dec.Reset(&Delivery{Messages: data}, Destination{})
		err := dec.Next(&m)
		text := describe(m) // even unchecked properties must be safe to read
		if scanErr != nil {
			return
		}
		if err != nil || dec.Remaining() != len(rest) || len(Skip(data, 1)) != len(rest) || len(new(View).Read(data)) != len(rest) {
			t.Fatalf("the scan leaves %d bytes, and the decoder %d (%v)", len(rest), dec.Remaining(), err)
		}
		if again, err := decode(encode(t, &m)); err != nil || describe(again) != text {
			t.Fatalf("%s came back as %s: %v", text, describe(again), err)
		}
	})
}

// describe is for comparing messages that may hold a NaN.
func describe(m Message) string {
	m.Expiry, m.DeliveryTime = m.Expiry.UTC(), m.DeliveryTime.UTC()
	return fmt.Sprintf("%#v %v", m, m.Properties)
}

// FuzzBody checks that any body is refused with a reason, or else can be made again.
func FuzzBody(f *testing.F) {
	f.Add(fullMessage().Properties.Encoded())
	f.Add(unhex("93 d001 a161 c40100"))
	f.Add(unhex("82 a44974656d 81 a161 90 a24174 d6ff00000001"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, target := range []any{new(any), new(order), new(map[any]any), new([]map[string]any)} {
			if err := (&Message{Kind: ObjectBody, Body: body}).Object(target); err != nil {
				wantError(t, err, CodeInvalidMessage, "object body")
			}
		}
		if values, err := (&Message{Kind: MapBody, Body: body}).Map(); err == nil {
			wantRemade(t, values, Map, (*Message).Map)
		}
		if values, err := (&Message{Kind: StreamBody, Body: body}).Stream(); err == nil {
			wantRemade(t, values, func(v []any) (*Message, error) { return Stream(v...) }, (*Message).Stream)
		}
	})
}

func wantRemade[T any](t *testing.T, values T, write func(T) (*Message, error), read func(*Message) (T, error)) {
	m, err := write(values)
	must(t, err)
	if again, err := read(m); err != nil || fmt.Sprint(again) != fmt.Sprint(values) {
		t.Fatalf("%v came back as %v: %v", values, again, err)
	}
}

// FuzzPattern checks wildcards against a regular expression.
func FuzzPattern(f *testing.F) {
	f.Add("a.*.>", "a.b")
	f.Add("*.", ".")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p, d := Destination{Queue, pattern}, Destination{Queue, name}
		if p.ValidatePattern() != nil || d.Validate() != nil {
			return
		}
		expression := strings.NewReplacer(`\*`, `[^.]*`, `\.>`, `(\..*)?`, `>`, `.*`).Replace(regexp.QuoteMeta(pattern))
		if want := regexp.MustCompile("^" + expression + "$").MatchString(name); p.Matches(d) != want {
			t.Fatalf("%q on %q: want %v", pattern, name, want)
		}
	})
}
