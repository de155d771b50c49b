package openwire

import (
	"bytes"
	"encoding/hex"
	"hash/maphash"
	"strconv"

	"github.com/spillway-mq/spillway/codec"
)

// idRoom holds what [codec.ID.Append] appends.
const idRoom = 64

// appendText appends the JMSMessageID.
func (id *MessageID) appendText(b []byte) []byte {
	if id.Text != nil {
		if !bytes.HasPrefix(id.Text, []byte("ID:")) {
			b = append(b, "ID:"...)
		}
		return append(b, id.Text...)
	}
	b = append(b, id.Producer.Connection...)
	for _, n := range [...]int64{id.Producer.Session, id.Producer.Value, id.Sequence} {
		b = strconv.AppendInt(append(b, ':'), n, 10)
	}
	return b
}

// cutNumber cuts ":n" from the end of s, if Java would write n so.
func cutNumber(s []byte) (rest []byte, n int64, ok bool) {
	colon := bytes.LastIndexByte(s, ':')
	digits, negative := bytes.CutPrefix(s[colon+1:], []byte("-"))
	if colon < 0 || len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && (negative || len(digits) > 1) {
		return nil, 0, false
	}
	for _, c := range digits {
		if c < '0' || c > '9' {
			return nil, 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if n < 0 { // 19 digits wrap at most once
		return nil, 0, false
	}
	if negative {
		n = -n
	}
	return s[:colon], n, true
}

// idOf returns the id that v is dispatched with. It may alias v or room, which
// is empty. The stream stands for the producer of a message that is not Java's,
// so a failover client's audit sees one producer that counts up.
func idOf(v *codec.View, native codec.ID, room []byte) MessageID {
	origin := v.Origin.ID // short and UTF-8, or the broker would not have stored it
	rest, sequence, ok1 := cutNumber(origin)
	rest, value, ok2 := cutNumber(rest)
	rest, session, ok3 := cutNumber(rest)
	if ok1 && ok2 && ok3 {
		return MessageID{Present: true, Producer: ProducerID{rest, session, value}, Sequence: sequence}
	}
	text := codec.ID{Stream: native.Stream, Seq: native.Seq}.Append(room)
	stream := text[:len("ID:")+hex.EncodedLen(len(native.Stream))]
	if len(origin) > 0 {
		text = origin
	}
	return MessageID{Present: true, Text: text, Producer: ProducerID{Connection: stream}, Sequence: int64(native.Seq)}
}

var seed = maphash.MakeSeed()

// Hash returns what [HashOf] does for the message that id was dispatched with.
func (id *MessageID) Hash() uint64 {
	connection := int64(maphash.Bytes(seed, id.Producer.Connection))
	return maphash.Comparable(seed, [...]int64{connection, id.Producer.Session, id.Producer.Value, id.Sequence})
}

// HashOf returns the hash of the id that v is dispatched with. It holds within one process.
func HashOf(v *codec.View, native codec.ID) uint64 {
	id := idOf(v, native, make([]byte, 0, idRoom))
	return id.Hash()
}
