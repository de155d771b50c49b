package engine

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
)

const (
	chunkSize          = 255 << 10 // unless one batch is larger
	chunkEntryOverhead = 64
	minThinSize        = 8 << 10
)

// chunk is the unit of spilling and of reading back. On disk it is a lane's
// key, and then for each batch its number in the lane, its envelope, perhaps
// the topic that it was sent to as str, and its messages as bin.
type chunk struct {
	spill.Ref
	count int64 // of messages
	// The earliest timestamp, the earliest expiry, and [batch.notBefore] of them all.
	oldest, firstExpiry, notBefore int64

	tally
	owedAtSurvey int64
	damaged      bool
}

func (c *chunk) add(b *batch, run span) {
	if c.count == 0 {
		c.oldest, c.notBefore = b.Timestamp, b.notBefore()
	}
	c.count += int64(run.len())
	c.oldest, c.notBefore, c.firstExpiry = min(c.oldest, b.Timestamp), min(c.notBefore, b.notBefore()), codec.Earlier(c.firstExpiry, b.FirstExpiry)
}

// thin reports whether rewriting c would at least halve it.
func (c *chunk) thin() bool { return 2*c.owed <= c.count && c.Size >= minThinSize && !c.damaged }

// firstChunkOf returns as many of the first batches as make a chunk.
func firstChunkOf(batches extents[resident]) extents[resident] {
	size := 0
	for i, b := range batches {
		if size += len(b.value.data) + chunkEntryOverhead; i > 0 && size > chunkSize {
			return batches[:i]
		}
	}
	return batches
}

// writeChunk appends batches to a spill file.
func (s *store) writeChunk(key []byte, durable bool, batches extents[resident]) (extent[chunk], error) {
	var all seqSet
	whole := span{batches[0].first, batches[len(batches)-1].end}
	all.add(whole)
	parts, summary := encodeChunk(key, batches, &all)
	var err error
	summary.Ref, err = s.spill.Append(durable, parts)
	return extent[chunk]{whole, summary}, err
}

// encodeChunk keeps the wanted messages of batches, in parts that alias them.
func encodeChunk(key []byte, batches extents[resident], wanted *seqSet) (parts [][]byte, summary chunk) {
	parts = append(make([][]byte, 0, 1+2*len(batches)), key)
	heads := make([]byte, 0, chunkEntryOverhead*len(batches))
	for _, b := range batches {
		for run := range wanted.runs(b.span) {
			envelope, messages := b.value.slice(int(run.first-b.first), int(run.len()))
			start := len(heads)
			heads = codec.AppendEnvelope(msgp.AppendUint64(heads, run.first), &envelope)
			if b.value.origin != "" {
				heads = msgp.AppendString(heads, b.value.origin)
			}
			heads = msgp.AppendBytesHeader(heads, uint32(len(messages)))
			parts = append(parts, heads[start:], messages)
			summary.add(b.value.batch, run)
		}
	}
	return parts, summary
}

// readChunk returns the batches of a chunk, each with one reference.
func (s *store) readChunk(l *lane, stored extent[chunk]) (batches extents[resident], err error) {
	buf := codec.GetBuffer(int(stored.value.Size))
	defer func() {
		if buf != nil {
			codec.PutBuffer(buf)
		}
		if err != nil {
			releaseAll(batches)
			batches = nil
		}
	}()
	payload, err := s.spill.Read(stored.value.Ref, l.durable, buf.B)
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutPrefix(payload, l.key)
	if !ok {
		return nil, errors.New("a chunk belongs to another destination")
	}
	for len(rest) > 0 {
		var entry chunkEntry
		if rest, err = entry.read(rest); err != nil || entry.seq >= stored.end {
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
		b.origin = entry.origin
		batches = append(batches, extent[resident]{span{entry.seq, entry.seq + uint64(b.Count)}, resident{batch: b}})
	}
	return batches, nil
}

type chunkEntry struct {
	seq uint64
	codec.Envelope
	origin   string
	messages []byte
}

func (e *chunkEntry) read(b []byte) (rest []byte, err error) {
	if e.seq, b, err = msgp.ReadUint64Bytes(b); err != nil {
		return nil, err
	}
	if b, err = codec.ReadEnvelope(b, &e.Envelope); err != nil {
		return nil, err
	}
	if e.origin = ""; msgp.NextType(b) == msgp.StrType {
		if e.origin, b, err = msgp.ReadStringBytes(b); err != nil {
			return nil, err
		}
	}
	e.messages, rest, err = msgp.ReadBytesZC(b)
	return rest, err
}

// retainAll returns a copy of the list, with a reference to each batch.
func retainAll(batches extents[resident]) extents[resident] {
	for _, b := range batches {
		b.value.retain(1)
	}
	return slices.Clone(batches)
}

func releaseAll(batches extents[resident]) {
	for _, b := range batches {
		b.value.release(1)
	}
}
