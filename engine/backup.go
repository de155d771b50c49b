package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

// A backup is a magic with the format's version, and then parts: first the
// operations that restore the state, then one for each chunk, then an empty
// one. A part is its length and CRC-32C, as big-endian uint32s, and its bytes.
// A chunk's are its lane's key as bin, its summary, and its payload.
const (
	backupMagic    = "SPWBACKP\x00\x00\x00\x01"
	partHeaderSize = 8
)

// backup streams the durable state as it was at one moment.
type backup struct {
	store  *store
	chunks []pinnedChunk // each retained until it has been read
	out    bytes.Buffer
	ended  bool
}

type pinnedChunk struct {
	extent[chunk]
	key     []byte
	durable bool // whether its file is
}

// Backup returns all that has been confirmed and not acknowledged, for
// [Restore]. The files that hold it stay until it has been read or closed,
// which must precede [Engine.Close]. It blocks on the disk, and so does Read.
func (e *Engine) Backup() (io.ReadCloser, error) {
	if e.store == nil {
		return nil, codec.Errorf(codec.CodeStorage, "the broker runs in memory, so it has nothing to back up")
	}
	return e.store.backup(func() {})
}

func (s *store) backup(during func()) (io.ReadCloser, error) {
	e, b := s.engine, &backup{store: s}
	var state opWriter
	fresh := map[*lane]extents[resident]{}
	s.journal.Snapshot(func(journal.Position) {
		for d := range e.destinations() {
			b.pin(d, &state, fresh)
		}
		e.encodeShared(&state)
		during()
	})
	// A slow reader must not pin memory.
	var err error
	for l, batches := range fresh {
		for rest := batches; len(rest) > 0 && err == nil; {
			part := firstChunkOf(rest)
			var written extent[chunk]
			if written, err = s.writeChunk(l.key, false, part); err == nil {
				b.chunks = append(b.chunks, pinnedChunk{written, l.key, false})
			}
			rest = rest[len(part):]
		}
		releaseAll(batches)
	}
	if err != nil {
		_ = b.Close()
		return nil, err
	}
	b.out.WriteString(backupMagic)
	writePart(&b.out, state.b)
	return b, nil
}

func (b *backup) pin(d *destination, state *opWriter, fresh map[*lane]extents[resident]) {
	d.lock()
	defer d.unlock()
	if !d.changed && d.state == nil { // nothing of it is committed, and it may have a namesake
		return
	}
	d.encodeState(state)
	for _, l := range d.lanes {
		if !l.durable {
			continue
		}
		for _, c := range l.stored {
			b.store.spill.Retain(c.value.Ref)
			b.chunks = append(b.chunks, pinnedChunk{c, l.key, true})
		}
		if len(l.fresh) > 0 {
			fresh[l] = retainAll(l.fresh)
		}
	}
}

func (b *backup) Read(p []byte) (int, error) {
	switch {
	case b.out.Len() > 0 || b.ended:
	case len(b.chunks) == 0:
		writePart(&b.out)
		b.ended = true
	default:
		c := b.chunks[0]
		buf := codec.GetBuffer(int(c.value.Size))
		defer codec.PutBuffer(buf)
		payload, err := b.store.spill.Read(c.value.Ref, c.durable, buf.B)
		if err != nil {
			return 0, err
		}
		writePart(&b.out, appendChunkSummary(msgp.AppendBytes(nil, c.key), c.extent), payload)
		b.store.spill.Release(c.value.Ref)
		b.chunks = b.chunks[1:]
	}
	return b.out.Read(p)
}

func (b *backup) Close() error {
	for _, c := range b.chunks {
		b.store.spill.Release(c.value.Ref)
	}
	b.chunks, b.ended = nil, true
	return nil
}

func writePart(out *bytes.Buffer, pieces ...[]byte) {
	var size, sum uint32
	for _, p := range pieces {
		size, sum = size+uint32(len(p)), crc32.Update(sum, castagnoli, p)
	}
	out.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out.AvailableBuffer(), size), sum))
	for _, p := range pieces {
		out.Write(p)
	}
}

// readPart returns bytes that are valid until buf is next used.
func readPart(in io.Reader, buf *bytes.Buffer) ([]byte, error) {
	var header [partHeaderSize]byte
	_, err := io.ReadFull(in, header[:])
	if buf.Reset(); err == nil {
		_, err = io.CopyN(buf, in, int64(binary.BigEndian.Uint32(header[:])))
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the backup is cut short")
	case err == nil && crc32.Checksum(buf.Bytes(), castagnoli) != binary.BigEndian.Uint32(header[4:]):
		return nil, errors.New("the backup fails its checksum")
	}
	return buf.Bytes(), err
}

// Restore makes a data directory, in an empty one, from what [Engine.Backup]
// gave. The manifest comes last, so no broker starts on half of the messages.
func Restore(dir disk.FS, backup io.Reader) error {
	seal, err := Stage(dir, backup)
	if err != nil {
		return err
	}
	return seal(nil)
}

// Stage is [Restore] without its last step, which seal takes. seal is given a [Cluster.State], or nil.
func Stage(dir disk.FS, backup io.Reader) (seal func(clusterState []byte) error, err error) {
	if names, err := dir.List(); err != nil || len(names) > 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s is not empty", dir.Path("")))
	}
	magic := make([]byte, len(backupMagic))
	if _, err := io.ReadFull(backup, magic); err != nil || string(magic) != backupMagic {
		return nil, cmp.Or(err, errors.New("that is not a backup in a format that this Spillway reads"))
	}
	var buf bytes.Buffer
	state, err := readPart(backup, &buf)
	if err != nil {
		return nil, err
	}
	files, err := spill.Open(dir, func() {})
	if err != nil {
		return nil, err
	}
	defer files.Abandon()
	files.FileSize = maxFileSize
	w := opWriter{b: slices.Clone(state)}
	for synced := int64(0); ; {
		part, err := readPart(backup, &buf)
		if err == nil && (len(part) == 0 || files.Size()-synced > maxFileSize) {
			synced, err = files.Size(), files.Sync() // which also closes full files
		}
		if err != nil {
			return nil, err
		}
		if len(part) == 0 {
			return func(clusterState []byte) error {
				(&clusterOp{state: clusterState}).encode(&w)
				return cmp.Or((&manifestFiles{fs: dir}).write(&manifest{ops: w.b}), dir.Sync())
			}, nil
		}
		in := codec.NewReader(part)
		key, c := in.Bytes(), readChunkSummary(&in)
		if c.value.Ref, err = files.Append(true, [][]byte{in.Rest()}); cmp.Or(in.Err(), err) != nil {
			return nil, cmp.Or(in.Err(), err)
		}
		w.chunks(key, extents[chunk]{c})
	}
}
