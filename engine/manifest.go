package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

// manifest is a checkpoint: the durable state at one position of the journal.
type manifest struct {
	generation uint64
	position   journal.Position
	ops        []byte // applied to an empty engine, they give that state
}

// A manifest file is the magic, then the version, the payload's length and the
// payload's CRC-32C as big-endian uint32s, then the payload. Its version is
// that of the whole directory. The CRC starts from it, so that a flipped bit is
// not taken for a later format.
const (
	manifestMagic      = "SPWMANIF"
	manifestVersion    = 1
	manifestHeaderSize = len(manifestMagic) + 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (m *manifest) encode() []byte {
	b := make([]byte, manifestHeaderSize, 128+len(m.ops))
	b = appendUints(b, m.generation, m.position.Segment, uint64(m.position.Offset), m.position.Index, uint64(m.position.Chain))
	b = append(b, m.ops...)
	payload := b[manifestHeaderSize:]
	header := binary.BigEndian.AppendUint32(append(b[:0], manifestMagic...), manifestVersion)
	header = binary.BigEndian.AppendUint32(header, uint32(len(payload)))
	binary.BigEndian.AppendUint32(header, crc32.Update(manifestVersion, castagnoli, payload))
	return b
}

var errNewerFormat = errors.New("it was written by a newer Spillway")

func decodeManifest(b []byte) (*manifest, error) {
	if len(b) < manifestHeaderSize || string(b[:len(manifestMagic)]) != manifestMagic {
		return nil, errors.New("it has no manifest header")
	}
	header, payload := b[len(manifestMagic):], b[manifestHeaderSize:]
	version, size, sum := binary.BigEndian.Uint32(header), binary.BigEndian.Uint32(header[4:]), binary.BigEndian.Uint32(header[8:])
	switch {
	case size == 0 || int(size) > len(payload) || crc32.Update(version, castagnoli, payload[:size]) != sum:
		return nil, errors.New("it fails its checksum")
	case version != manifestVersion:
		return nil, fmt.Errorf("%w, in format %d; this one reads format %d", errNewerFormat, version, manifestVersion)
	}
	in := codec.NewReader(payload[:size])
	m := &manifest{generation: in.Uint()}
	m.position = journal.Position{Segment: in.Uint(), Offset: int64(in.Uint()), Index: in.Uint(), Chain: uint32(in.Uint())}
	m.ops = in.Rest()
	return m, in.Err()
}

var manifestNames = [2]string{"manifest-a", "manifest-b"}

// manifestFiles keeps two copies of the manifest, and overwrites one at a
// time. A crash leaves at least one whole, damage to one is repaired from the
// other, and a checkpoint needs no new space unless the manifest has grown.
type manifestFiles struct {
	fs         disk.FS
	generation uint64
	next       int // the copy to overwrite first: the other is known to be good
	size       int64
}

func openManifest(dir disk.FS) (*manifestFiles, *manifest, error) {
	files := &manifestFiles{fs: dir}
	var newest *manifest
	var damage []error
	for i, name := range manifestNames {
		data, err := readFile(dir, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		switch m, err := decodeManifest(data); {
		case errors.Is(err, errNewerFormat):
			return nil, nil, fmt.Errorf("cannot read %s: %w", dir.Path(name), err)
		case err != nil:
			damage = append(damage, &disk.DamageError{Path: dir.Path(name), Reason: err.Error()})
		case newest == nil || m.generation > newest.generation:
			newest, files.next = m, i
		}
	}
	if newest == nil {
		names, err := dir.List()
		if err != nil {
			return nil, nil, err
		}
		// The manifest is written before any other file.
		if slices.ContainsFunc(names, holdsMessages) {
			return nil, nil, fmt.Errorf("%w; %w", damage[0], damage[1])
		}
		newest = &manifest{}
	}
	// What a killed process wrote may be readable and not yet on disk. The
	// newest copy goes first, since its own bytes cannot tear it.
	files.generation = newest.generation
	if err := files.writeBoth(newest.encode()); err != nil {
		return nil, nil, err
	}
	return files, newest, dir.Sync()
}

// OwnsFile reports whether a file of a data directory is one of the engine's.
func OwnsFile(name string) bool {
	return IsDataFile(name) || name == reserveName || strings.HasPrefix(name, "overflow-")
}

func holdsMessages(name string) bool {
	return spill.IsDurableFile(name) || strings.HasPrefix(name, "journal-")
}

// write returns nil once both copies are on disk.
func (f *manifestFiles) write(m *manifest) error {
	f.generation++
	m.generation = f.generation
	return f.writeBoth(m.encode())
}

// writeBoth leaves next at the copy that failed, if one does.
func (f *manifestFiles) writeBoth(data []byte) error {
	f.size = int64(len(data))
	for range manifestNames {
		if err := overwriteFile(f.fs, manifestNames[f.next], data); err != nil {
			return err
		}
		f.next = 1 - f.next
	}
	return nil
}

func readFile(dir disk.FS, name string) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	_, err = file.ReadAt(data, 0)
	return data, err
}

func overwriteFile(dir disk.FS, name string, data []byte) error {
	file, err := dir.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = dir.Create(name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.WriteAt([][]byte{data}, 0); err != nil {
		return err
	}
	return file.Sync()
}
