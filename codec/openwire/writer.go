package openwire

import (
	"encoding/binary"
	"math"
	"unicode/utf8"
)

// writer writes Java's DataOutput.
type writer struct {
	b        []byte
	start    int // of the frame
	peer     Peer
	standIns []byte // those of the message that are not yet restored
}

// begin starts a command that asks for no response.
func begin(b []byte, t Type) writer {
	return writer{b: append(b, 0, 0, 0, 0, byte(t), 0, 0, 0, 0, 0), start: len(b)}
}

// end sets the frame's prefix.
func (w *writer) end() []byte {
	w.setLength(w.start, 0)
	return w.b
}

func (w *writer) byte(v byte)   { w.b = append(w.b, v) }
func (w *writer) int32(v int32) { w.b = binary.BigEndian.AppendUint32(w.b, uint32(v)) }
func (w *writer) int64(v int64) { w.b = binary.BigEndian.AppendUint64(w.b, uint64(v)) }
func (w *writer) nested(t Type) { w.b = append(w.b, 1, byte(t)) }

// blank writes up to 8 bytes that are null, false or zero.
func (w *writer) blank(n int) { w.b = append(w.b, zeros[:n]...) }

// bool returns v, since it often says whether something follows.
func (w *writer) bool(v bool) bool {
	if v {
		w.byte(1)
	} else {
		w.byte(0)
	}
	return v
}

// reserveLength leaves room for an int32, and returns where.
func (w *writer) reserveLength() int {
	w.int32(0)
	return len(w.b) - 4
}

// setLength counts what follows at, and some bytes that are sent from elsewhere.
func (w *writer) setLength(at, elsewhere int) {
	binary.BigEndian.PutUint32(w.b[at:], uint32(len(w.b)-at-4+elsewhere))
}

func (w *writer) bytes(b []byte) {
	if w.bool(b != nil) {
		w.int32(int32(len(b)))
		w.b = append(w.b, b...)
	}
}

// shortText writes as many whole characters of s as a uint16 length allows, and
// reports whether that is all.
func (w *writer) shortText(s []byte, form textForm) bool {
	w.blank(2)
	start := len(w.b)
	w.text(s, form)
	whole := len(w.b)-start <= math.MaxUint16
	if !whole {
		const firstLowSurrogate = 0xdc00
		end := start + math.MaxUint16
		for !utf8.RuneStart(w.b[end]) {
			end--
		}
		if surrogateAt(w.b[end:]) >= firstLowSurrogate && surrogateAt(w.b[end-3:]) != 0 {
			end -= 3
		}
		w.b = w.b[:end]
	}
	binary.BigEndian.PutUint16(w.b[start-2:], uint16(len(w.b)-start))
	return whole
}

// longText writes s with an int32 length.
func (w *writer) longText(s []byte, form textForm) {
	at := w.reserveLength()
	w.text(s, form)
	w.setLength(at, 0)
}

// string writes a field, which is null if s is nil.
func (w *writer) string(s []byte) {
	if w.bool(s != nil) {
		w.shortText(s, modified)
	}
}

func (w *writer) name(t Type, s []byte) {
	if w.bool(s != nil) {
		w.byte(byte(t))
		w.string(s)
	}
}

func (w *writer) destination(d Destination) {
	if !w.bool(len(d.Name) > 0) {
		return
	}
	w.byte(byte(TypeQueue) + byte(d.Kind))
	start := len(w.b) + 3  // after the flag and the length
	standIns := w.standIns // a name is no part of the stored text
	w.standIns = nil
	w.string(d.Name)
	w.standIns = standIns
	// Java takes what follows a question mark for options, and drops its
	// connection if they are malformed. No name of its own has one.
	for i := start; i < len(w.b); i++ {
		if w.b[i] == '?' {
			w.b[i] = '_'
		}
	}
}

func (w *writer) consumerID(id ConsumerID) {
	w.nested(TypeConsumerID)
	w.string(id.Connection)
	w.int64(id.Session)
	w.int64(id.Value)
}

func (w *writer) producerID(id ProducerID) {
	w.nested(TypeProducerID)
	w.string(id.Connection)
	w.int64(id.Value)
	w.int64(id.Session)
}

func (w *writer) throwable(class, message string) {
	w.bool(true)
	w.string([]byte(class))
	w.string([]byte(message))
}
