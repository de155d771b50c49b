package journal

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

const (
	sampleSegment = 7 * blockSize // three groups
	sampleGroup   = 2 * blockSize
	sampleRecord  = 5000
)

// sample is a journal of eight groups in segments 1 to 3, with 4 as a spare.
type sample struct {
	files   map[string][]byte
	records [][]byte
	ends    []Position
}

// newSample ends with Close, or else with a kill.
func newSample(t testing.TB, closed bool) sample {
	fs := disktest.New()
	f := open(t, fs, Position{}, sampleSegment)
	s := sample{files: map[string][]byte{}}
	for i := range 8 {
		s.ends = append(s.ends, f.commit(payload(i, sampleRecord)))
	}
	f.awaitSpare()
	if closed {
		must(t, f.Close())
	}
	fs = fs.Crash(seeded(0))
	must(t, f.Close())
	for _, name := range list(t, fs) {
		s.files[name] = readFile(t, fs, name)
	}
	s.records = f.applied
	return s
}

// with returns a copy of the sample in which one segment is edited, or removed
// if edit returns nil.
func (s sample) with(t testing.TB, number uint64, edit func([]byte) []byte) *disktest.FS {
	files := maps.Clone(s.files)
	files[segmentName(number)] = edit(bytes.Clone(files[segmentName(number)]))
	fs := disktest.New()
	for name, b := range files {
		if b != nil {
			writeFile(t, fs, name, b)
		}
	}
	return fs
}

func flipAt(offset int64) func([]byte) []byte {
	return func(b []byte) []byte {
		b[offset] ^= 1
		return b
	}
}

func wantDamage(t *testing.T, fs *disktest.FS, from Position, number uint64, offset int64) {
	t.Helper()
	_, err := tryOpen(t, fs, from, sampleSegment)
	damage, ok := errors.AsType[*disk.DamageError](err)
	if !ok || damage.Path != segmentName(number) || damage.Offset != offset {
		t.Errorf("got %v, want damage in segment %d at offset %d", err, number, offset)
	}
	if n := fs.OpenFiles(); n != 0 {
		t.Errorf("%d files are left open", n)
	}
}

func TestDamagedGroupStopsOpenUnlessItMayBeTorn(t *testing.T) {
	within := []int64{blockSize, groupHeaderSize + frameSize + sampleRecord - 1}
	for offset := range int64(groupHeaderSize + frameSize + 1) {
		within = append(within, offset)
	}
	for _, closed := range []bool{false, true} {
		s := newSample(t, closed)
		for i, end := range s.ends {
			start := end.Offset - sampleGroup
			for _, offset := range within {
				fs := s.with(t, end.Segment, flipAt(start+offset))
				if closed || i < len(s.ends)-1 {
					wantDamage(t, fs, Position{}, end.Segment, start)
					continue
				}
				f := open(t, fs, Position{}, sampleSegment)
				sameRecords(t, f.replayed, s.records[:i])
				must(t, f.Close())
			}
		}
	}
}

func TestDamagedSegmentStopsOpen(t *testing.T) {
	s := newSample(t, false)
	for number := uint64(1); number <= 3; number++ {
		for offset := range int64(headerSize) {
			wantDamage(t, s.with(t, number, flipAt(offset)), Position{}, number, 0)
		}
		for _, size := range []int64{0, 100, blockSize, blockSize + sampleGroup, blockSize + sampleGroup + 100} {
			wantDamage(t, s.with(t, number, func(b []byte) []byte { return b[:size] }), Position{}, number, size)
		}
		wantDamage(t, s.with(t, number, func([]byte) []byte { return nil }), Position{}, number, 0)
		wantDamage(t, s.with(t, number, func([]byte) []byte { return s.files[segmentName(4)] }), Position{}, number, 0)
		blank := func(b []byte) []byte { return append(b[:blockSize], zeros[blockSize:len(b)]...) }
		wantDamage(t, s.with(t, number, blank), Position{}, number, blockSize)
	}
}

func TestWrongPositionStopsOpen(t *testing.T) {
	s := newSample(t, false)
	intact := s.with(t, 1, func(b []byte) []byte { return b })
	at := s.ends[0]
	wantDamage(t, intact, Position{at.Segment, at.Offset, at.Index, at.Chain + 1}, 1, at.Offset)
	wantDamage(t, intact, Position{at.Segment, 1 << 20, at.Index, at.Chain}, 1, sampleSegment)
	wantDamage(t, intact, Position{9, at.Offset, at.Index, at.Chain}, 9, 0)
	wantDamage(t, disktest.New(), at, 1, 0)
}

func TestDamageToWhatIsNotNeededIsHarmless(t *testing.T) {
	s := newSample(t, true)
	for _, fs := range []*disktest.FS{
		s.with(t, 1, flipAt(0)),
		s.with(t, 1, func([]byte) []byte { return nil }),
		s.with(t, 2, flipAt(blockSize)),
		s.with(t, 2, flipAt(markOffset+8)),
		s.with(t, 3, flipAt(blockSize+sampleGroup-1)),
		s.with(t, 3, func(b []byte) []byte { return append(b, "rubbish"...) }),
		s.with(t, 4, func([]byte) []byte { return nil }),
	} {
		sameRecords(t, open(t, fs, s.ends[3], sampleSegment).replayed, s.records[4:])
	}
}

func TestLaterVersionIsRefusedByName(t *testing.T) {
	fs := newSample(t, true).with(t, 2, func(b []byte) []byte {
		b[versionOffset] = 2
		seal(b[:headerSize-4])
		return b
	})
	_, err := tryOpen(t, fs, Position{}, sampleSegment)
	if _, damage := errors.AsType[*disk.DamageError](err); err == nil || damage || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("Open: %v", err)
	}
}

// FuzzRecovery overwrites and cuts one segment of a closed journal. Open must
// refuse it or replay everything.
func FuzzRecovery(f *testing.F) {
	s := newSample(f, true)
	f.Add(uint8(0), uint16(blockSize+40), []byte{255, 255, 255, 255, 255, 255, 255, 255}, uint16(0), true)
	f.Add(uint8(1), uint16(blockSize+groupHeaderSize), []byte{255, 255, 255, 255}, uint16(0), false)
	f.Add(uint8(2), uint16(blockSize+40), []byte{3, 0}, uint16(0), true)
	f.Add(uint8(3), uint16(blockSize), s.files[segmentName(3)][blockSize:][:200], uint16(1), false)
	f.Fuzz(func(t *testing.T, segment uint8, offset uint16, patch []byte, cut uint16, reseal bool) {
		fs := s.with(t, uint64(1+segment%4), func(b []byte) []byte {
			at := int(offset) % len(b)
			copy(b[at:], patch)
			if reseal && at >= blockSize { // reach the checks behind a group's checksum
				seal(b[at/blockSize*blockSize:][:groupHeaderSize-4])
			}
			return b[:len(b)-int(cut)%len(b)]
		})
		j, err := tryOpen(t, fs, Position{}, sampleSegment)
		if err == nil {
			sameRecords(t, j.replayed, s.records)
			j.commit(payload(99, 100))
			must(t, j.Close())
			sameRecords(t, open(t, fs, Position{}, sampleSegment).replayed, slices.Concat(s.records, j.applied))
		} else if _, damage := errors.AsType[*disk.DamageError](err); !damage {
			t.Fatal(err)
		}
	})
}
