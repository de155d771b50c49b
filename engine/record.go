package engine

import (
	"errors"
	"fmt"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
)

type recordKind uint8

// The numbers are stored.
const (
	recordPublish recordKind = iota + 1
	recordAck
	recordMark
	recordBarrier
)

// record is a change to durable state. It takes effect in apply, when the
// journal has committed it and again at each recovery.
type record struct {
	kind  recordKind
	lane  *lane
	batch *batch // of a publish; the record holds a reference
	span  span   // the messages of an ack; the end is a mark

	// Who waits for the commit. These are not stored.
	producer *Producer
	done     func(error)
}

// apply is deterministic: it reads no clock and no budget.
func (r *record) apply() {
	switch r.kind {
	case recordPublish:
		r.lane.dest.publish(r.lane, r.batch)
	case recordAck, recordMark:
		r.lane.dest.lock()
		defer r.lane.dest.unlock()
		queue := r.lane.cursors[0]
		if r.kind == recordAck {
			queue.sub.settle(queue, r.span)
		} else {
			queue.applyMark(r.span.end)
			queue.sub.feedIdle()
		}
	case recordBarrier:
	}
}

// appendHead appends the record up to a publish's messages, which follow it.
func (r *record) appendHead(b []byte) []byte {
	b = msgp.AppendUint8(b, uint8(r.kind))
	switch r.kind {
	case recordPublish:
		return codec.AppendEnvelope(append(b, r.lane.key...), &r.batch.Envelope)
	case recordAck, recordMark:
		return appendSpan(append(b, r.lane.key...), r.span)
	default:
		return b
	}
}

// parseRecord copies what it keeps of data.
func (e *Engine) parseRecord(data []byte) (record, error) {
	in := codec.NewReader(data)
	r := record{kind: recordKind(in.Uint())}
	if r.kind == recordBarrier {
		return r, nil
	}
	name, priority, err := readLaneKey(&in)
	if err != nil {
		return r, err
	}
	r.lane = e.destination(name).lane(priority, true)
	switch r.kind {
	case recordPublish:
		var envelope codec.Envelope
		if data, err = codec.ReadEnvelope(in.Rest(), &envelope); err == nil {
			r.batch, err = copyBatch(&e.budget, &envelope, data)
		}
		return r, err
	case recordAck, recordMark:
		r.span = readSpan(&in)
		if r.kind == recordAck && r.span.end > r.lane.end {
			return r, errors.New("it acknowledges messages that were never published")
		}
		return r, in.Err()
	default:
		return r, fmt.Errorf("unknown kind of record %d", r.kind)
	}
}

// appendLaneKey appends what names a lane in records, chunks and the manifest.
func appendLaneKey(b []byte, name codec.Destination, priority int) []byte {
	b = msgp.AppendUint8(b, uint8(name.Kind))
	b = msgp.AppendBytes(b, []byte(name.Name))
	return msgp.AppendUint8(b, uint8(priority))
}

// readLaneKey reads the key of a durable lane.
func readLaneKey(in *codec.Reader) (codec.Destination, int, error) {
	kind, name, priority := in.Uint(), in.Bytes(), in.Uint()
	if in.Err() == nil && (kind != uint64(codec.Queue) || priority > codec.MaxPriority) {
		return codec.Destination{}, 0, errors.New("it names no queue's lane")
	}
	return codec.Destination{Kind: codec.Queue, Name: string(name)}, int(priority), in.Err()
}

func appendSpan(b []byte, s span) []byte {
	return msgp.AppendUint64(msgp.AppendUint64(b, s.first), s.len())
}

func readSpan(in *codec.Reader) span {
	first := in.Uint()
	return span{first, first + in.Uint()}
}
