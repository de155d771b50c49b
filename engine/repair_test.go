package engine

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

var repairSeeds = flag.Uint64("repair-seeds", 300, "how many damaged directories to repair")

// specimen is a data directory, and what it should hold.
type specimen struct {
	files   map[string][]byte
	batches map[uint64][]byte // each message's batch, as it was sent
	owed    map[codec.Destination][]uint64
	seen    map[uint64]bool // what a consumer has had
}

// newSpecimen sends, acknowledges, spills and checkpoints at random. Each sender
// numbers its messages from a multiple of 2^32.
func newSpecimen(t *testing.T, rng *rand.Rand) *specimen {
	fs := disktest.New()
	e := start(t, Config{FS: fs, fileSize: 1 << 20}) // too large for a checkpoint that the test does not ask for
	e.store.keeping.Lock()
	e.store.spill.FileSize = 16 << 10
	e.store.keeping.Unlock()
	s := &specimen{batches: map[uint64][]byte{}, owed: map[codec.Destination][]uint64{}, seen: map[uint64]bool{}}
	names := []codec.Destination{queue("a"), queue("b"), queue("c")}
	var senders []*sender
	for i := range 2 * len(names) {
		senders = append(senders, newSender(e, names[i/2]))
		senders[i].nextID = uint64(i+1) << 32
	}
	for step := range 50 {
		i := rng.IntN(len(senders))
		p, name := senders[i], names[i/2]
		switch action := rng.IntN(10); {
		case step == 15 || step == 30:
			e.store.keeping.Lock()
			must(0, e.store.checkpoint())
			e.store.keeping.Unlock()
		case action == 0:
			for _, l := range e.destination(name).copyLanes() {
				must(e.store.spillChunk(l, everything.end))
			}
		case action < 3 && len(s.owed[name]) > 0:
			r := newReceiver(t, e, name)
			for _, m := range r.take(1 + rng.IntN(len(s.owed[name]))) {
				if s.seen[m.id] = true; rng.IntN(3) > 0 {
					r.ack(m)
					s.owed[name] = slices.DeleteFunc(s.owed[name], func(id uint64) bool { return id == m.id })
				}
			}
			r.Close(everything.end)
			syncEngine(t, e)
		default:
			sh := shape{count: 1 + rng.IntN(8), size: 8 + rng.IntN(900), priority: codec.PriorityOf(4 + i%2*rng.IntN(2)*(i/4))}
			for range 1 + rng.IntN(3) {
				for id, data := p.nextID, p.encode(sh); id < p.nextID+uint64(sh.count); id++ {
					s.batches[id], s.owed[name] = data, append(s.owed[name], id)
				}
				if err := p.trySend(t, sh); err != nil {
					t.Fatal(err)
				}
			}
			p.flush(t)
		}
	}
	// Closing the journal marks its end, without which damage there passes for a torn write.
	must(0, e.store.journal.Close())
	s.files = filesOf(fs.Kill())
	_ = e.Close()
	delete(s.files, reserveName)
	return s
}

func filesOf(fs disk.FS) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range must(fs.List()) {
		files[name] = must(readFile(fs, name))
	}
	return files
}

func diskOf(files map[string][]byte) *disktest.FS {
	fs := disktest.New()
	for name, b := range files {
		must(0, overwriteFile(fs, name, b))
	}
	return fs
}

// damaged returns a copy of the files with a few faults, and describes those.
func (s *specimen) damaged(rng *rand.Rand) (files map[string][]byte, faults []string) {
	files = maps.Clone(s.files)
	for range 1 + rng.IntN(3) {
		names := slices.Sorted(maps.Keys(files))
		name := names[rng.IntN(len(names))]
		b := slices.Clone(files[name])
		used := len(bytes.TrimRight(b, "\x00"))
		if used == 0 {
			continue
		}
		at, kind := rng.IntN(used), rng.IntN(12)
		if kind == 0 && strings.HasPrefix(name, "journal-") { // where headers and operations are
			at = min(at/4096*4096+rng.IntN(140), used-1)
		}
		switch files[name] = b; kind {
		case 0, 1, 2, 3, 4:
			b[at] ^= 1 << rng.IntN(8)
		case 5, 6:
			clear(b[at/4096*4096 : min(at/4096*4096+4096, len(b))])
		case 7, 8:
			for i := at; i < min(at+512, len(b)); i++ {
				b[i] = byte(rng.Uint32())
			}
		case 9:
			files[name] = b[:at]
		case 10:
			delete(files, name)
		default:
			name = "both manifests"
			delete(files, manifestNames[0])
			files[manifestNames[1]] = []byte("rubbish")
		}
		faults = append(faults, fmt.Sprintf("%s: kind %d at %d", name, kind, at))
	}
	return files, faults
}

// drainAll returns what a broker on fs delivers.
func drainAll(t *testing.T, fs disk.FS) (map[codec.Destination][]received, error) {
	e, err := open(Config{FS: fs, fileSize: 256 << 10})
	if err != nil {
		return nil, err
	}
	defer stop(t, e)
	all := map[codec.Destination][]received{}
	for d := range e.destinations() {
		r := newReceiver(t, e, d.name)
		all[d.name], err = r.tryTake(int(backlog(e, d.name)))
		if r.Close(0); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func TestWhatARepairKeepsAndReportsGoneIsWhatWasThere(t *testing.T) {
	var s *specimen
	outcomes := map[string]int{}
	for seed := range *repairSeeds {
		rng := rand.New(rand.NewPCG(seed, 0))
		if seed%10 == 0 {
			s = newSpecimen(t, rng)
		}
		files, faults := s.damaged(rng)
		report, err := s.repair(t, files)
		if err != nil {
			for _, f := range report.Findings {
				t.Log(f, f.Gone)
			}
			t.Fatalf("seed %d, after %q: %v", seed, faults, err)
		}
		outcomes[fmt.Sprint(report.Worst(), report.Uncertain)]++
	}
	if outcomes[fmt.Sprint(Serious, false)] == 0 || outcomes[fmt.Sprint(Serious, true)] == 0 || outcomes[fmt.Sprint(Mendable, false)] == 0 {
		t.Errorf("the seeds miss an outcome: %v", outcomes)
	}
}

// repair checks and repairs the files, and holds the results to the specimen.
func (s *specimen) repair(t *testing.T, files map[string][]byte) (*Report, error) {
	fs, into := diskOf(files), disktest.New()
	checked, report := must(Check(t.Context(), fs)), must(Repair(t.Context(), fs, into))
	if !maps.EqualFunc(filesOf(fs), files, bytes.Equal) || fs.OpenFiles()+into.OpenFiles() > 0 {
		return report, errors.New("the directory has changed, or files are left open")
	}
	if again := must(Check(t.Context(), into)); len(again.Findings) > 0 {
		return again, errors.New("the copy is damaged")
	}
	if _, err := drainAll(t, fs); err != nil && checked.Worst() < Serious {
		return checked, fmt.Errorf("a broker fails where the check did not: %w", err)
	}
	got, err := drainAll(t, into)
	if err != nil {
		return report, err
	}
	tallies := map[codec.Destination]Tally{}
	for _, tally := range report.Destinations {
		tallies[tally.Destination] = tally
	}
	for name, owed := range s.owed {
		tally, kept, last := tallies[name], map[uint64]bool{}, map[uint64]uint64{}
		for _, m := range got[name] {
			sender := m.id >> 32
			switch {
			case kept[m.id] || s.batches[m.id] == nil:
				return report, fmt.Errorf("message %x comes twice, or was never sent", m.id)
			case !report.Uncertain && !slices.Contains(owed, m.id):
				return report, fmt.Errorf("acknowledged message %x is back", m.id)
			case s.seen[m.id] && m.redeliveries == 0:
				return report, fmt.Errorf("message %x is an unmarked repeat", m.id)
			case m.id < last[sender] && sender < 6: // the last sender mixes priorities
				return report, fmt.Errorf("message %x is out of order", m.id)
			}
			kept[m.id], last[sender] = true, m.id
		}
		if int(tally.Kept) != len(kept) || !report.Uncertain && int(tally.Kept+tally.Gone) != len(owed) {
			return report, fmt.Errorf("the report has %+v; there were %d, and %d are left", tally, len(owed), len(kept))
		}
		for _, id := range owed {
			if !kept[id] && s.untouched(id, files) {
				return report, fmt.Errorf("message %x is intact, and was dropped", id)
			}
		}
	}
	return report, nil
}

// untouched reports whether the record or chunk that a broker would read a
// message from is as it was.
func (s *specimen) untouched(id uint64, files map[string][]byte) bool {
	same := func(name string, start, end int) bool {
		return end <= len(files[name]) && bytes.Equal(files[name][start:end], s.files[name][start:end])
	}
	found := false
	for name, b := range s.files {
		at := bytes.Index(b, s.batches[id])
		if at < 0 || !strings.HasPrefix(name, "spill-") {
			continue
		}
		for start := 12; start <= at; {
			end := start + 8 + int(b[start+1])<<16 + int(b[start+2])<<8 + int(b[start+3])
			if found = true; at < end && !same(name, start, end) {
				return false
			}
			start = end
		}
	}
	for name, b := range s.files {
		const head = 80 // covers a record's frame and operations
		if at := bytes.Index(b, s.batches[id]); !found && at >= 0 {
			return same(name, at-head, at+len(s.batches[id]))
		}
	}
	return found
}

func TestOneBadManifestIsNamedAndMendedByAStart(t *testing.T) {
	s := newSpecimen(t, rand.New(rand.NewPCG(1, 0)))
	for _, name := range manifestNames {
		files := maps.Clone(s.files)
		files[name] = files[name][:len(files[name])/2]
		fs := diskOf(files)
		if f := must(Check(t.Context(), fs)).Findings; len(f) != 1 || f[0].Path != name || f[0].Severity != Mendable {
			t.Fatalf("found %+v", f)
		}
		for name, got := range must(drainAll(t, fs)) {
			if len(got) != len(s.owed[name]) {
				t.Errorf("%v has %d messages, not %d", name, len(got), len(s.owed[name]))
			}
		}
		if f := must(Check(t.Context(), fs)).Findings; len(f) != 0 {
			t.Fatalf("after a start, found %+v", f[0])
		}
	}
}

// twoBatches is a killed broker that has confirmed two batches of ten, and an
// ack of the first messages, each in a group of its own.
func twoBatches(t *testing.T, spilled bool, acked int) (files map[string][]byte, segment []byte) {
	fs := disktest.New()
	e := start(t, small(fs))
	p := newSender(e, queue("q"))
	p.send(t, 1, shape{count: 10, size: 100})
	p.send(t, 1, shape{count: 10, size: 100})
	if spilled {
		must(e.store.spillChunk(e.destination(queue("q")).copyLanes()[0], everything.end))
	}
	r := newReceiver(t, e, queue("q"))
	r.ack(r.take(acked)...)
	syncEngine(t, e)
	files = filesOf(fs.Kill())
	_ = e.Close()
	return files, files["journal-0000000000000001"]
}

func TestRepairOfAFirstRecord(t *testing.T) {
	const record = 4096 + 68
	const operations, messages = record + 20, record + 500
	for _, c := range []struct {
		name        string
		at          int
		spilled     bool
		acked       int
		first, gone int
	}{
		{"its messages are counted, less those acknowledged", messages, false, 2, 10, 8},
		{"its messages are taken from a chunk", messages, true, 2, 2, 0},
		{"acks do not hit the messages that take its numbers", operations, false, 10, 10, 0},
		{"acknowledged messages repeat sooner than others go", operations, true, 2, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			files, segment := twoBatches(t, c.spilled, c.acked)
			segment[c.at]++
			into := disktest.New()
			report := must(Repair(t.Context(), diskOf(files), into))
			want := Tally{queue("q"), int64(20 - c.first), int64(c.gone)}
			if len(report.Findings) != 1 || report.Findings[0].Offset != record || report.Uncertain != (c.at == operations) || report.Destinations[0] != want {
				t.Fatalf("got %+v, want %+v", report, want)
			}
			e := start(t, small(into))
			defer stop(t, e)
			p := newSender(e, queue("q"))
			p.nextID = 20
			p.send(t, 1, shape{})
			newReceiver(t, e, queue("q")).expect(uint64(c.first), 21)
		})
	}
}

func TestATornWriteIsNoDamage(t *testing.T) {
	files, segment := twoBatches(t, false, 2)
	segment[len(bytes.TrimRight(segment, "\x00"))-1]++
	if report := must(Check(t.Context(), diskOf(files))); len(report.Findings) != 1 || report.Worst() != Unfinished {
		t.Fatalf("got %+v", report)
	}
}

func TestCheckGoesOnPastABadSectorAndStopsWhenCancelled(t *testing.T) {
	files, _ := twoBatches(t, false, 2)
	fs := diskOf(files)
	fs.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpRead && op.Name == "journal-0000000000000001" && op.Offset < 8192 && op.Offset+int64(op.Length) > 4096 {
			return syscall.EIO
		}
		return nil
	})
	report := must(Check(t.Context(), fs))
	if f := report.Findings[0]; f.Offset != 4096 || !strings.Contains(f.Reason, "cannot read") || report.Destinations[0].Kept != 10 {
		t.Errorf("got %+v and %+v", f, report.Destinations)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Check(ctx, fs); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
