package relay

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	// largeFrame is the size from which a partial frame is in the memory budget.
	largeFrame  = 16 << 10
	largestRead = 256 << 10
	// A large frame waits this long for memory, and its sender has as long for
	// each largeFrame bytes of it.
	uploadTimeout = 30 * time.Second
	retryInterval = 5 * time.Millisecond
)

// input is what has been read and not handled.
type input struct {
	buf     *codec.Buffer // nil while there is nothing
	start   int
	need    int  // the size of the partial frame, if it is known
	waiting bool // for the handler, or for memory

	leftAt time.Time // when its sender was first seen to have gone, while it waited

	reserved     int64
	starvedSince time.Time // of memory
	progress     int       // bytes since progressAt
	progressAt   time.Time
}

func (in *input) rest() []byte {
	if in.buf == nil {
		return nil
	}
	return in.buf.B[in.start:]
}

// paused lets a little gather first, since the first pause of a socket is costly.
func (in *input) paused() bool { return in.waiting && len(in.rest()) >= largeFrame }

func (c *Conn) receive(data []byte) error {
	in := &c.input
	in.progress += len(data)
	if in.buf != nil {
		if in.keep(data); in.waiting {
			return nil
		}
		return c.resume()
	}
	used, err := c.handle(data)
	if in.keep(data[used:]); err != nil {
		return err
	}
	return c.reserve()
}

// resume handles what it can of the kept input.
func (c *Conn) resume() error {
	in := &c.input
	if in.waiting = false; len(in.rest()) >= in.need {
		used, err := c.handle(in.rest())
		if in.start += used; err != nil {
			return err
		}
		if used > 0 && (len(in.rest()) == 0 || in.reserved > 0) {
			old := *in
			in.buf = nil
			c.dropInput()
			in.keep(old.rest())
			codec.PutBuffer(old.buf)
		}
	}
	return c.reserve()
}

// handle returns how much of data it has used.
func (c *Conn) handle(data []byte) (used int, err error) {
	defer c.outbox.Publish()
	in := &c.input
	for in.need = 0; used < len(data); {
		if in.waiting = c.Client != nil && !c.Client.Ready(); in.waiting {
			break
		}
		switch size, err := c.handler.Handle(data[used:]); err {
		case nil:
			used += size
		case ErrPartial: //nolint:errorlint // they are never wrapped
			if in.need = size; max(size, len(data)-used) > c.MaxFrameSize() {
				return used, codec.Errorf(codec.CodeTooLarge, "a frame is over the limit of %d bytes", c.MaxFrameSize())
			}
			return used, nil
		case ErrWait:
			in.waiting = true
			return used, nil
		default:
			return used, err
		}
	}
	return used, c.CheckUnread()
}

// keep allocates by what a frame says of itself only once that is reserved.
func (in *input) keep(data []byte) {
	if len(data) == 0 {
		return
	}
	if in.buf == nil || cap(in.buf.B)-len(in.buf.B) < len(data) {
		rest := in.rest()
		size := len(rest) + len(data)
		if in.reserved > 0 {
			size = max(size, int(in.reserved)+largestRead)
		}
		grown := codec.GetBuffer(size)
		if grown.B = append(grown.B, rest...); in.buf != nil {
			codec.PutBuffer(in.buf)
		}
		in.buf, in.start = grown, 0
	}
	in.buf.B = append(in.buf.B, data...)
}

// reserve takes memory for a large partial frame, or waits for that. A frame of
// known size takes all at once, so that two cannot each hold half.
func (c *Conn) reserve() error {
	in, e := &c.input, c.Engine()
	have := len(in.rest())
	if in.waiting || have < largeFrame || int64(max(have, in.need)) <= in.reserved {
		return nil
	}
	wanted := int64(in.need)
	if in.need <= have {
		wanted = int64(min(2*have, c.MaxFrameSize()))
	}
	err := e.ReserveUpload(wanted - in.reserved)
	switch {
	case err == nil:
		in.reserved, in.starvedSince, in.progress, in.progressAt = wanted, time.Time{}, 0, time.Now()
		return nil
	case in.starvedSince.IsZero():
		in.starvedSince = time.Now()
	case time.Since(in.starvedSince) > uploadTimeout:
		return codec.Errorf(codec.CodeLimit, "there is no memory for a frame of %d bytes: %v", max(have, in.need), err)
	}
	in.waiting = true
	c.WakeIn(retryInterval)
	return nil
}

// checkUpload drops a client that holds memory for a frame and does not send it.
func (c *Conn) checkUpload() error {
	switch in := &c.input; {
	case in.reserved == 0:
	case in.waiting || in.progress >= largeFrame:
		in.progress, in.progressAt = 0, time.Now()
	case time.Since(in.progressAt) > uploadTimeout:
		return codec.Errorf(codec.CodeTimeout, "the client stopped in the middle of a large frame for %v", uploadTimeout)
	}
	return nil
}

func (c *Conn) dropInput() {
	in := &c.input
	if in.buf != nil {
		codec.PutBuffer(in.buf)
	}
	if in.reserved > 0 {
		c.Engine().Unreserve(in.reserved)
	}
	in.buf, in.start, in.reserved, in.starvedSince = nil, 0, 0, time.Time{}
}
