package client

import (
	"cmp"

	"github.com/spillway-mq/spillway/codec"
)

// delivery is a deliver frame and the buffer that holds its messages.
type delivery struct {
	codec.Delivery
	buf *codec.Buffer
}

// Messages that outlive their delivery are cut from small slabs: that costs a
// fraction of an allocation each, and keeping one pins only a few kilobytes.
const (
	slabMessages = 16
	slabBytes    = 4 << 10
)

// inbox turns one delivery at a time into messages.
type inbox struct {
	delivery
	decoder codec.Decoder
	tag     uint64 // of the next message
	end     uint64 // the tag after the delivery's last
	run     run

	borrowed Message
	messages []Message
	bodies   []byte
}

func (in *inbox) empty() bool { return in.tag == in.end }

func (in *inbox) reset(d *delivery, from Destination) {
	in.release()
	in.delivery, in.tag, in.end = *d, d.Tag, d.Tag+uint64(d.Count)
	in.run = run{heldKey{d.First, cmp.Or(d.From, from)}, d.Mask, in.tag, in.end}
	in.decoder.Reset(&d.Delivery, from)
}

// release recycles a delivery that has been used up.
func (in *inbox) release() {
	if in.buf != nil {
		codec.PutBuffer(in.buf)
		in.delivery, in.decoder, in.borrowed = delivery{}, codec.Decoder{}, Message{}
	}
}

func (in *inbox) next(borrow bool) (*Message, error) {
	m := &in.borrowed
	if !borrow {
		m = in.newMessage()
	}
	remaining := in.decoder.Remaining()
	if err := in.decoder.Next(m); err != nil {
		return nil, err
	}
	if !borrow {
		m.Body = in.keep(m.Body, remaining)
		if properties := m.Properties.Encoded(); len(properties) > 0 {
			m.Properties = codec.EncodedProperties(in.keep(properties, remaining))
		}
	}
	in.tag++
	return m, nil
}

func (in *inbox) newMessage() *Message {
	if len(in.messages) == 0 {
		// A message pins its slab's other bodies, so large ones go alone.
		left := int(in.end - in.tag)
		fit := slabBytes * left / max(in.decoder.Remaining(), 1)
		in.messages = make([]Message, max(min(left, slabMessages, fit), 1))
	}
	m := &in.messages[0]
	if in.messages = in.messages[1:]; len(in.messages) == 0 {
		in.messages = nil
	}
	return m
}

// keep copies part of a message, of which and its successors there are remaining bytes.
func (in *inbox) keep(part []byte, remaining int) []byte {
	n := len(part)
	if n > slabBytes/8 {
		return append([]byte(nil), part...)
	}
	if n > len(in.bodies) {
		in.bodies = make([]byte, min(remaining, slabBytes))
	}
	kept := in.bodies[:n:n]
	copy(kept, part)
	in.bodies = in.bodies[n:]
	return kept
}
