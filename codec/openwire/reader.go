package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
)

var errShort = errors.New("it ends in the middle of a field")

// reader reads Java's DataOutput. After a failure it returns zero values, so
// that a caller checks err once at the end.
type reader struct {
	rest    []byte
	err     error
	version int
	depth   int    // of nested commands
	text    []byte // holds the strings that could not alias the input
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

var zeros [8]byte

// fixed returns n bytes, at most 8, even after a failure.
func (r *reader) fixed(n int) []byte {
	if n > len(r.rest) {
		r.fail(errShort)
		return zeros[:n]
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte     { return r.fixed(1)[0] }
func (r *reader) bool() bool     { return r.byte() != 0 }
func (r *reader) uint16() uint16 { return binary.BigEndian.Uint16(r.fixed(2)) }
func (r *reader) int32() int32   { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *reader) int64() int64   { return int64(binary.BigEndian.Uint64(r.fixed(8))) }

// fits checks a length, or a count of things that take at least a byte each.
func (r *reader) fits(n int) int {
	if n < 0 || n > len(r.rest) {
		r.fail(fmt.Errorf("it gives a length of %d where %d bytes remain", n, len(r.rest)))
		return 0
	}
	return n
}

func (r *reader) take(n int) []byte {
	n = r.fits(n)
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) bytes() []byte {
	if !r.bool() {
		return nil
	}
	return r.take(int(r.int32()))
}

// string returns UTF-8, in which an unpaired surrogate keeps its three bytes.
func (r *reader) string() []byte {
	if !r.bool() {
		return nil
	}
	s := r.take(int(r.uint16()))
	if utf8.Valid(s) {
		return s
	}
	start := len(r.text)
	var err error
	if r.text, err = appendFromJava(r.text, s, nil); err != nil {
		r.fail(err)
	}
	return r.text[start:len(r.text):len(r.text)]
}

// nested starts on a structure, and returns its type, or 0 for null.
func (r *reader) nested() Type {
	if !r.bool() {
		return 0
	}
	t := Type(r.byte())
	if t == 0 {
		r.fail(errors.New("it holds a structure of type 0"))
	}
	return t
}

// expect starts on a structure of one type, and reports whether it is there.
func (r *reader) expect(want Type) bool {
	t := r.nested()
	if t != want && t != 0 {
		r.misplaced(t, want.String())
	}
	return t == want
}

func (r *reader) misplaced(t Type, want string) {
	r.fail(fmt.Errorf("it holds a %v in place of a %s", t, want))
}

func (r *reader) destination() (d Destination) {
	switch t := r.nested(); {
	case t.isDestination():
		return Destination{codec.DestinationKind(t - TypeQueue), r.string()}
	case t != 0:
		r.misplaced(t, "destination")
	}
	return d
}

// name reads an id that is only a string.
func (r *reader) name(t Type) []byte {
	if !r.expect(t) {
		return nil
	}
	return r.string()
}

func (r *reader) consumerID() (id ConsumerID) {
	if r.expect(TypeConsumerID) {
		id.Connection, id.Session, id.Value = r.string(), r.int64(), r.int64()
	}
	return id
}

func (r *reader) producerID() (id ProducerID) {
	if r.expect(TypeProducerID) {
		id.Connection, id.Value, id.Session = r.string(), r.int64(), r.int64()
	}
	return id
}

func (r *reader) messageID(id *MessageID) {
	if *id = (MessageID{Present: r.expect(TypeMessageID)}); !id.Present {
		return
	}
	if r.version >= 10 {
		id.Text = r.string()
	}
	id.Producer, id.Sequence, id.BrokerSequence = r.producerID(), r.int64(), r.int64()
}

func (r *reader) transactionID() (id TransactionID) {
	switch id.Type = r.nested(); id.Type {
	case 0:
	case TypeLocalTransactionID:
		id.Value, id.Connection = r.int64(), r.name(TypeConnectionID)
	case TypeXATransactionID:
		_, _, _ = r.int32(), r.bytes(), r.bytes()
	default:
		r.misplaced(id.Type, "transaction id")
	}
	return id
}

func (r *reader) throwable() (t Throwable) {
	if r.bool() {
		t.Class, t.Message = r.string(), r.string()
	}
	return t
}

// arrayLen starts on an array, which may be null.
func (r *reader) arrayLen() int {
	if !r.bool() {
		return 0
	}
	return r.fits(int(int16(r.uint16())))
}

func (r *reader) skipBrokerPath() {
	for range r.arrayLen() {
		r.name(TypeBrokerID)
	}
}
