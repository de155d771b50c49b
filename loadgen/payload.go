package loadgen

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"time"
)

// A body is its messageID and its due time, 8 bytes each, then random bytes.
const headerSize = 16

// messageID is a producer's number above that producer's count of earlier
// messages, so a producer's next message has the next id.
type messageID uint64

const sequenceBits = 48

func firstID(producer int) messageID { return messageID(producer) << sequenceBits }
func (id messageID) producer() int   { return int(id >> sequenceBits) }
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

// Producers cycle through random bodies, since making new ones would cost more
// than sending them. The cycle is longer than the batches that clients compress.
const (
	sharedCycleBytes = 1 << 20
	leastCycleBytes  = 64 << 10 // for each of many producers
)

// payloads is one producer's cycle of bodies.
type payloads struct {
	bodies [][]byte
	next   int64
}

func newPayloads(size int64, producers int) payloads {
	count := max(max(sharedCycleBytes/int64(producers), leastCycleBytes)/size, 1)
	random := make([]byte, count*size)
	_, _ = rand.Read(random) // documented never to fail
	return payloads{bodies: slices.Collect(slices.Chunk(random, int(size)))}
}

// take returns the next n bodies, for n up to the length of the cycle.
func (p *payloads) take(n int64) [][]byte {
	if p.next+n > int64(len(p.bodies)) {
		p.next = 0
	}
	p.next += n
	return p.bodies[p.next-n : p.next]
}
