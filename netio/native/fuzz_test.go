package native_test

import (
	"errors"
	"io"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

// FuzzSession checks that, whatever a client sends, the broker answers in
// well-formed frames, ends with one failure that is not its own fault, and
// keeps none of the client's links.
func FuzzSession(f *testing.F) {
	f.Add(conversation(), uint8(0))
	opened := slices.Concat(
		wire.Hello(),
		wire.Request(codec.Request{ID: 1, Op: codec.OpProduce, Link: 1, Destination: "q"}),
		wire.Request(codec.Request{ID: 2, Op: codec.OpConsume, Link: 2, Destination: "q"}),
		wire.Counts(codec.FrameCredit, 2, 9, 999),
	)
	f.Add(slices.Concat(opened,
		wire.Batch(1, 0, 2, wire.Messages("a", "b")),
		wire.Request(codec.Request{ID: 3, Op: codec.OpDestinations}),
		wire.Counts(codec.FrameAck, 2, 1, 1),
		wire.Request(codec.Request{ID: 4, Op: codec.OpClose, Link: 2, Seen: 1}),
		wire.Request(codec.Request{ID: 5, Op: codec.OpStats}),
	), uint8(7))
	for _, bad := range badGreetings {
		f.Add(bad.input, uint8(255))
	}
	for _, bad := range badFrames {
		f.Add(slices.Concat(opened, bad.input), uint8(30))
	}
	f.Fuzz(func(t *testing.T, input []byte, partSize uint8) {
		b := wire.Start(t, wire.Options{Engine: engine.Config{MemoryLimit: engine.MinMemoryLimit, MaxBodySize: maxBodySize}})
		c := b.Dial()
		for part := range slices.Chunk(input, int(partSize)+1) {
			c.Send(part)
			_, _ = c.Conn.Read(nil) // gives the session its turn to answer, without waiting
		}
		closed := make(chan error, 1)
		go func() { closed <- b.Shutdown() }()

		for ended := false; !ended; {
			ended = checkFrame(t, c.Next())
		}
		if f, err := wire.ReadFrame(c.Conn); !errors.Is(err, io.EOF) {
			t.Fatalf("after the failure came %v (%v)", f.Type, err)
		}
		wire.Must(t, <-closed)
		if b.Logged("panicked") {
			t.Fatal("the session panicked")
		}
		all, _ := b.Engine.Destinations(nil, 0, len(input)+1)
		if len(all) == 0 && b.Engine.Stats().MemoryUsed != 0 {
			t.Fatalf("%d bytes are still taken", b.Engine.Stats().MemoryUsed)
		}
		for _, d := range all {
			if d.Producers+d.Consumers != 0 {
				t.Fatalf("links are left: %+v", d)
			}
		}
	})
}

// checkFrame reports whether f ends the connection.
func checkFrame(t *testing.T, f codec.Frame) (last bool) {
	var err error
	var sent *codec.Error
	switch f.Type {
	case codec.FrameWelcome:
		err = codec.ParseControl(f, new(codec.Welcome))
	case codec.FrameConfirm:
		_, err = codec.ParseCounts(f)
	case codec.FrameDeliver:
		var d codec.Delivery
		wire.Must(t, codec.ParseDelivery(f.Payload, &d))
		_, err = new(codec.Summary).Scan(d.Messages, d.Count, maxBodySize)
	case codec.FrameReply:
		var reply codec.Reply
		err = codec.ParseControl(f, &reply)
		sent = reply.Error
	case codec.FrameRefusal:
		var refusal codec.Refusal
		err, sent = codec.ParseControl(f, &refusal), &refusal.Error
	default:
		var failure codec.Failure
		err = codec.ParseControl(f, &failure)
		sent, last = &failure.Error, failure.Link == 0
	}
	wire.Must(t, err)
	if sent != nil && (sent.Code == codec.CodeInternal || sent.Reason == "" || !utf8.ValidString(sent.Reason)) {
		t.Fatalf("the broker sent %#v", sent)
	}
	return last
}
