package engine

import (
	"bytes"
	"errors"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
)

// A chunk is the unit of spilling and of reading back: a lane's key, and then
// for each batch its number in the lane, its envelope and its messages as bin.
const (
	chunkSize          = 255 << 10 // unless one batch is larger
	chunkEntryOverhead = 64
)

// encodeChunk returns parts that alias the batches.
func encodeChunk(l *lane, batches extents[*batch]) [][]byte {
	parts := append(make([][]byte, 0, 1+2*len(batches)), l.key)
	heads := make([]byte, 0, chunkEntryOverhead*len(batches))
	for _, e := range batches {
		start := len(heads)
		heads = codec.AppendEnvelope(msgp.AppendUint64(heads, e.first), &e.value.Envelope)
		heads = msgp.AppendBytesHeader(heads, uint32(len(e.value.data)))
		parts = append(parts, heads[start:], e.value.data)
	}
	return parts
}

// readChunk returns the batches of a chunk, each with one reference.
func (s *store) readChunk(l *lane, chunk extent[spill.Ref]) (batches extents[*batch], err error) {
	buf := codec.GetBuffer(int(chunk.value.Size))
	defer func() {
		if buf != nil {
			codec.PutBuffer(buf)
		}
		if err != nil {
			releaseAll(batches)
			batches = nil
		}
	}()
	payload, err := s.spill.Read(chunk.value, l.durable, buf.B)
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutPrefix(payload, l.key)
	if !ok {
		return nil, errors.New("a chunk belongs to another destination")
	}
	for len(rest) > 0 {
		var entry chunkEntry
		if rest, err = entry.read(rest); err != nil || entry.seq >= chunk.end {
			return batches, err
		}
		var b *batch
		if len(batches) == 0 && len(rest) == 0 { // a lone batch keeps the buffer
			b, err = newBatch(&s.engine.budget, &entry.Envelope, entry.messages, buf, codec.MaxBodySize)
			buf = nil
		} else {
			b, err = copyBatch(&s.engine.budget, &entry.Envelope, entry.messages)
		}
		if err != nil {
			return batches, err
		}
		batches = append(batches, extent[*batch]{span{entry.seq, entry.seq + uint64(b.Count)}, b})
	}
	return batches, nil
}

type chunkEntry struct {
	seq uint64
	codec.Envelope
	messages []byte
}

func (e *chunkEntry) read(b []byte) (rest []byte, err error) {
	if e.seq, b, err = msgp.ReadUint64Bytes(b); err != nil {
		return nil, err
	}
	if b, err = codec.ReadEnvelope(b, &e.Envelope); err != nil {
		return nil, err
	}
	e.messages, rest, err = msgp.ReadBytesZC(b)
	return rest, err
}

func releaseAll(batches extents[*batch]) {
	for _, e := range batches {
		e.value.release(1)
	}
}
