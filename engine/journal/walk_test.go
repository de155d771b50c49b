package journal

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

// walked is what Walk found.
type walked struct {
	intact, confirmed [][]byte // confirmed leaves out the torn
	faults, torn      []Entry
}

func (w *walked) add(e Entry) {
	e.Record = bytes.Clone(e.Record)
	switch {
	case e.Kind == Intact && !e.Torn:
		w.confirmed = append(w.confirmed, e.Record)
		fallthrough
	case e.Kind == Intact:
		w.intact = append(w.intact, e.Record)
	case e.Torn:
		w.torn = append(w.torn, e)
	default:
		w.faults = append(w.faults, e)
	}
}

func walk(t *testing.T, fs *disktest.FS, from Position) (w walked) {
	t.Helper()
	before := map[string][]byte{}
	for _, name := range list(t, fs) {
		before[name] = readFile(t, fs, name)
	}
	must(t, Walk(fs, from, w.add))
	for _, name := range list(t, fs) {
		if !bytes.Equal(before[name], readFile(t, fs, name)) {
			t.Fatalf("Walk changed %s", name)
		}
	}
	if n := fs.OpenFiles(); n != 0 {
		t.Fatalf("%d files are left open", n)
	}
	return w
}

func TestWalkNamesADamagedRecordAndGoesOn(t *testing.T) {
	for _, closed := range []bool{false, true} {
		s := newSample(t, closed)
		for i, end := range s.ends {
			start := end.Offset - sampleGroup + groupHeaderSize
			w := walk(t, s.with(t, end.Segment, flipAt(start+100)), Position{})
			sameRecords(t, w.intact, slices.Delete(slices.Clone(s.records), i, i+1))
			found, other := w.faults, w.torn
			if !closed && i == len(s.ends)-1 {
				found, other = other, found
			}
			if len(found) != 1 || len(other) != 0 || found[0].Kind != Damaged || found[0].Path != segmentName(end.Segment) ||
				found[0].Offset != start || len(found[0].Record) != sampleRecord {
				t.Fatalf("group %d: found %d and %d entries, not one damaged record at %d", i+1, len(found), len(other), start)
			}
		}
	}
}

func TestWalkLosesNothingToAWrongHeaderOrFrame(t *testing.T) {
	s := newSample(t, true)
	try := func(number uint64, offset int64) {
		w := walk(t, s.with(t, number, flipAt(offset)), Position{})
		sameRecords(t, w.confirmed, s.records)
		if len(w.faults) == 0 || slices.ContainsFunc(w.faults, func(e Entry) bool { return e.Path != segmentName(number) }) {
			t.Fatalf("segment %d, offset %d: %+v", number, offset, w.faults)
		}
		if w.faults[0].Kind != Flaw {
			t.Fatalf("segment %d, offset %d: %s, though no record is lost", number, offset, w.faults[0].Reason)
		}
	}
	for _, end := range s.ends {
		for offset := range int64(groupHeaderSize + frameSize) {
			try(end.Segment, end.Offset-sampleGroup+offset)
		}
	}
	for offset := range int64(headerSize) {
		try(1+uint64(offset%4), offset)
	}
}

func TestWalkCrossesAMissingSegment(t *testing.T) {
	s := newSample(t, true)
	remove := func([]byte) []byte { return nil }
	w := walk(t, s.with(t, 2, remove), s.ends[0])
	sameRecords(t, w.confirmed, slices.Concat(s.records[1:3], s.records[6:]))
	if !slices.ContainsFunc(w.faults, func(e Entry) bool { return e.Kind == Unreadable && e.Path == segmentName(2) }) {
		t.Errorf("found %+v", w.faults)
	}
	var all walked
	must(t, WalkAll(s.with(t, 1, remove), all.add))
	sameRecords(t, all.confirmed, s.records[3:])
	if len(all.faults) > 0 {
		t.Errorf("found %+v", all.faults)
	}
}

// Walk must find damage exactly when Open does, and every record whose bytes are left.
func TestWalkAgreesWithOpenAndFindsEveryIntactRecord(t *testing.T) {
	for seed := range uint64(120) {
		rng, fs := seeded(seed), disktest.New()
		f := open(t, fs, Position{}, 8*blockSize)
		var from Position
		var records [][]byte
		retired := 0
		for round := range 12 {
			f.awaitSpare()
			for range 1 + rng.IntN(6) {
				records = append(records, payload(len(records)+1000*round, 20+rng.IntN(3000)))
				f.add(records[len(records)-1])
			}
			f.awaitApplied(len(records) + retired)
			if round == 5 { // later segments then hold stale groups
				from, retired, records = f.position(), len(records), nil
				f.Retire(from)
			}
		}
		if seed%2 == 0 {
			must(t, f.Close())
		}
		fs = fs.Kill()
		_ = f.Close()

		var left []byte
		for _, name := range list(t, fs) {
			b := readFile(t, fs, name)
			if len(b) == 0 { // the kill came as a spare was created
				continue
			}
			switch at := rng.IntN(len(b)); rng.IntN(8) {
			case 0:
				b[at]++
			case 1:
				clear(b[at/512*512:][:512])
			case 2:
				clear(b[at/blockSize*blockSize:][:blockSize])
			case 3:
				b = b[:at+1]
			}
			writeFile(t, fs, name, b)
			left = append(left, b...)
		}
		w := walk(t, fs, from)
		for i, record := range records {
			whole := slices.Concat(le.AppendUint32(le.AppendUint32(nil, uint32(len(record))), checksum(record)), record)
			found := slices.ContainsFunc(w.intact, func(b []byte) bool { return bytes.Equal(b, record) })
			// A killed journal's last group leaves no trace once its header is gone.
			if !found && seed%2 == 0 && (bytes.Contains(left, whole) || len(w.faults) == 0) && !markLost(t, fs, f.position()) {
				t.Fatalf("seed %d: record %d is intact, or lost unnoticed; found %+v", seed, i, w.faults)
			}
		}
		again, err := tryOpen(t, fs, from, 8*blockSize)
		if (err != nil) != (len(w.faults) > 0) {
			t.Fatalf("seed %d: Open says %v, and Walk %+v", seed, err, w.faults)
		}
		if err == nil {
			sameRecords(t, w.confirmed, again.replayed)
			must(t, again.Close())
		}
	}
}

func markLost(t *testing.T, fs *disktest.FS, end Position) bool {
	b := readFile(t, fs, segmentName(end.Segment))
	return len(b) < blockSize || !sealed(b[markOffset:][:markSize]) || !sealed(b[:headerSize])
}

func TestSumsMatchTheLibrary(t *testing.T) {
	rng, b := seeded(1), payload(7, 70_000)
	sums := newRangeSums(b)
	for range 1000 {
		end, seed := rng.IntN(len(b)+1), rng.Uint32()
		start := rng.IntN(end + 1)
		if sums.update(seed, start, end) != crc32.Update(seed, castagnoli, b[start:end]) {
			t.Fatalf("wrong from %d to %d", start, end)
		}
	}
}
