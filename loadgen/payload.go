package loadgen

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"
)

const (
	// A body is its messageID and its due time, 8 bytes each, then random bytes.
	headerSize = 16

	// A stamp is the same as text: the run's mark, then the header in hexadecimal.
	markSize  = 8
	stampSize = markSize + 2*headerSize
)

// messageID is a stream's number above that stream's count of earlier messages,
// so its next message has the next id. A stream is one producer's messages to
// one destination.
type messageID uint64

const (
	streamBits   = 20
	sequenceBits = 64 - streamBits
)

func firstID(stream int) messageID   { return messageID(stream) << sequenceBits }
func (id messageID) stream() int     { return int(id >> sequenceBits) }
func (id messageID) sequence() int64 { return int64(id & (1<<sequenceBits - 1)) }

func putHeader(body []byte, id messageID, due time.Duration) {
	header := body[:headerSize]
	binary.LittleEndian.PutUint64(header, uint64(id))
	binary.LittleEndian.PutUint64(header[8:], uint64(due))
}

func readHeader(body []byte) (messageID, time.Duration) {
	header := body[:headerSize]
	return messageID(binary.LittleEndian.Uint64(header)), time.Duration(binary.LittleEndian.Uint64(header[8:]))
}

func appendStamp(out, mark []byte, id messageID, due time.Duration) []byte {
	var header [headerSize]byte
	putHeader(header[:], id, due)
	return hex.AppendEncode(append(out, mark...), header[:])
}

func findStamp(body, mark []byte) (id messageID, due time.Duration, found bool) {
	at := bytes.Index(body, mark)
	if at < 0 || len(body)-at < stampSize {
		return 0, 0, false
	}
	var header [headerSize]byte
	_, err := hex.Decode(header[:], body[at+markSize:at+stampSize])
	id, due = readHeader(header[:])
	return id, due, err == nil
}

// Producers cycle through random bodies, since making new ones would cost more
// than sending them. The cycle is longer than the batches that clients compress.
const (
	sharedCycleBytes = 1 << 20
	leastCycleBytes  = 64 << 10 // for each of many cycles
)

// payloads is one producer's cycle of bodies of one size.
type payloads struct {
	size   int64
	bodies [][]byte
	next   int64
}

func cycleLength(size int64, cycles int) int64 {
	return max(max(sharedCycleBytes/int64(cycles), leastCycleBytes)/size, 1)
}

func newPayloads(size int64, cycles int) payloads {
	p := payloads{size: size}
	p.grow(cycleLength(size, cycles))
	return p
}

func (p *payloads) grow(count int64) {
	random := make([]byte, count*p.size)
	_, _ = rand.Read(random) // documented never to fail
	p.bodies = slices.AppendSeq(p.bodies, slices.Chunk(random, int(p.size)))
}

// take returns the next n bodies, which are all different buffers.
func (p *payloads) take(n int64) [][]byte {
	if length := int64(len(p.bodies)); p.next+n > length {
		if p.next = 0; n > length {
			p.grow(n - length)
		}
	}
	p.next += n
	return p.bodies[p.next-n : p.next]
}
