package client

import (
	"errors"
	"io"
	"math"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	readBufferSize = 16 << 10
	maxHeartbeatMS = math.MaxInt64 / int64(time.Millisecond) // what a Duration holds
)

var errHungUp = errors.New("the other end closed it")

// reader is the goroutine that reads a wire. It never waits for the
// application: credit bounds what the broker sends.
type reader struct {
	*wire
	frames  codec.Splitter
	greeted bool
}

func (w *wire) readLoop() {
	r := &reader{wire: w}
	r.frames.Admit = r.admit
	defer r.frames.Reset()
	scratch, handle := make([]byte, readBufferSize), r.handle
	for {
		err := r.frames.ReadOnce(w.transport, scratch, handle)
		if errors.Is(err, io.EOF) {
			err = errHungUp
		}
		if err != nil {
			w.end(err)
			return
		}
		if !w.heard.Load() {
			w.heard.Store(true)
		}
	}
}

func (r *reader) admit(t codec.FrameType, size int) error {
	limit := codec.MaxReplySize
	switch {
	case !r.greeted && t != codec.FrameWelcome && t != codec.FrameFailure:
		return errors.New("the other end does not speak Spillway's protocol")
	case t == codec.FrameDeliver:
		// Not the broker's own limit: it may have stored larger messages before.
		limit = codec.MaxBodySize + codec.MaxHeaderSize + codec.MaxBatchHeaderSize
	}
	if size > limit {
		return codec.Errorf(codec.CodeProtocol, "a %v frame of %d bytes is over the limit of %d", t, size, limit)
	}
	return nil
}

func (r *reader) handle(f codec.Frame) error {
	switch f.Type {
	case codec.FrameDeliver:
		return r.deliver(f)
	case codec.FrameConfirm:
		counts, err := codec.ParseCounts(f)
		if p, ok := r.conn.link(counts.Link).(*Producer); ok {
			p.confirm(counts.A, int(counts.B))
		}
		return err
	case codec.FrameReply:
		return r.reply(f)
	case codec.FramePing:
		return nil
	case codec.FrameWelcome:
		return r.greet(f)
	case codec.FrameFailure:
		return r.failure(f)
	case codec.FrameRefusal:
		refusal := new(codec.Refusal)
		err := codec.ParseControl(f, refusal)
		if p, ok := r.conn.link(refusal.Link).(*Producer); ok && err == nil {
			p.refuse(refusal)
		}
		return err
	}
	return codec.Errorf(codec.CodeProtocol, "unexpected %v frame", f.Type)
}

func (r *reader) deliver(f codec.Frame) error {
	var d delivery
	if err := codec.ParseDelivery(f.Payload, &d.Delivery); err != nil {
		return err
	}
	if consumer, ok := r.conn.link(d.Link).(*Consumer); ok {
		d.Messages, d.buf = r.frames.Keep(d.Messages)
		consumer.arrive(&d)
	}
	return nil
}

func (r *reader) reply(f codec.Frame) error {
	reply := new(codec.Reply)
	if err := codec.ParseControl(f, reply); err != nil {
		return err
	}
	r.answer(reply)
	return nil
}

func (r *reader) greet(f codec.Frame) error {
	if r.greeted {
		return codec.Errorf(codec.CodeProtocol, "a second welcome frame")
	}
	if err := codec.ParseControl(f, &r.welcome); err != nil {
		return err
	}
	if r.welcome.Version != codec.Version || r.welcome.HeartbeatMS <= 0 || r.welcome.HeartbeatMS > maxHeartbeatMS {
		return codec.Errorf(codec.CodeVersion, "the broker offers protocol version %d with a heartbeat of %d ms; this client speaks version %d",
			r.welcome.Version, r.welcome.HeartbeatMS, codec.Version)
	}
	r.greeted = true
	close(r.welcomed)
	return nil
}

func (r *reader) failure(f codec.Frame) error {
	failure := new(codec.Failure)
	if err := codec.ParseControl(f, failure); err != nil {
		return err
	}
	if failure.Link == 0 {
		return &failure.Error
	}
	if l := r.conn.link(failure.Link); l != nil {
		r.conn.failLink(l, &failure.Error)
	}
	return nil
}
