package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/engine/journal"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// model is a storage, and the list of entries that it should stand for.
type model struct {
	*testing.T
	random  *rand.Rand
	fs      *disktest.FS
	storage *storage
	passed  chan struct{}

	entries []*pb.Entry // entries[i] has index i
	term    uint64
	applied uint64
	saved   state
	from    journal.Position
}

func (m *model) open() {
	s := newStorage(new(m.saved), m.from, int64(m.random.IntN(3))*100<<10)
	var err error
	m.storage, m.passed, m.applied = s, nil, m.saved.Applied
	stored := 0
	s.journal, err = journal.Open(m.fs, m.from, journal.Options[written]{
		SegmentSize: 512 << 10,
		Replay:      func(record []byte) error { s.replay(record); return nil },
		Apply:       func(records []written, _ error) { s.store(records); stored += len(records) },
		Passed: func(end journal.Position) {
			for s.passed(end); stored > 0; stored-- {
				m.passed <- struct{}{}
			}
		},
	})
	if check(m.T, err); s.adrift {
		m.Fatalf("the journal lacks entry %d", s.last+1)
	}
	m.passed = make(chan struct{}, 100)
}

// write appends runs of entries, which may share a group.
func (m *model) write() {
	count := 0
	for range 1 + m.random.IntN(3) {
		count += m.appendRun()
	}
	for range count {
		<-m.passed
	}
}

// appendRun sometimes writes over entries that have not been applied.
func (m *model) appendRun() (count int) {
	if open := len(m.entries) - 1 - int(m.applied); open > 0 && m.random.IntN(4) == 0 {
		m.entries = m.entries[:len(m.entries)-1-m.random.IntN(open)]
		m.term++
	}
	count = 1 + m.random.IntN(8)
	for range count {
		index := uint64(len(m.entries))
		e := &pb.Entry{Term: new(m.term), Index: new(index), Data: bytes.Repeat([]byte{byte(index + m.term)}, 1<<m.random.IntN(18))}
		m.entries = append(m.entries, e)
		check(m.T, m.storage.journal.Append(appendEntryHeader(nil, e, m.applied), e.GetData(), written{entry: e}))
	}
	return count
}

func (m *model) verify() {
	first, _ := m.storage.FirstIndex()
	last, _ := m.storage.LastIndex()
	if first > m.applied+1 || last != uint64(len(m.entries)-1) {
		m.Fatalf("it has %d to %d; %d are applied of %d", first, last, m.applied, len(m.entries)-1)
	}
	if term, err := m.storage.Term(first - 1); err != nil || term != m.entries[first-1].GetTerm() {
		m.Fatalf("the term before the log is %d (%v)", term, err)
	}
	for next := first + m.random.Uint64N(last+2-first); next <= last; {
		got, err := m.storage.Entries(next, last+1, 1<<m.random.IntN(21))
		check(m.T, err)
		for _, e := range got {
			if want := m.entries[next]; e.GetIndex() != next || e.GetTerm() != want.GetTerm() || !bytes.Equal(e.GetData(), want.GetData()) {
				m.Fatalf("entry %d came as %d of term %d, want term %d", next, e.GetIndex(), e.GetTerm(), want.GetTerm())
			}
			next++
		}
	}
	if _, err := m.storage.Entries(first-1, first, 1); first > 1 && !errors.Is(err, raft.ErrCompacted) {
		m.Fatalf("the entry before the log gave %v", err)
	}
}

func TestTheJournalStandsForTheLog(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), fs: disktest.New(), entries: []*pb.Entry{{}}, term: 1}
			for m.open(); len(m.entries) < 200; m.verify() {
				switch m.random.IntN(10) {
				case 0:
					crashed := m.fs.Crash(m.random)
					_ = m.storage.journal.Close()
					m.fs = crashed
					m.open()
				case 1, 2:
					at, _ := m.storage.checkpoint(m.applied)
					m.saved.Applied, m.saved.AppliedTerm, m.from = m.applied, m.entries[m.applied].GetTerm(), at.position
					m.storage.noteSaved(at)
				case 3:
					wanted, _ := m.storage.FirstIndex()
					wanted += m.random.Uint64N(20)
					_, had := m.storage.bytesFrom(wanted)
					m.storage.retire(wanted)
					if first, _ := m.storage.FirstIndex(); had && first > wanted {
						t.Fatalf("entry %d was wanted, and the log starts at %d", wanted, first)
					}
				case 4, 5:
					m.applied += m.random.Uint64N(uint64(len(m.entries)) - m.applied)
				default:
					m.write()
				}
			}
			check(t, m.storage.journal.Close())
		})
	}
}

func TestACrashDuringAnInstallLeavesTheOldFilesOrTheNew(t *testing.T) {
	old, next := []string{"journal-0000000000000001", "manifest-a", "spill-0000000000000001"}, []string{"manifest-a", "spill-0000000000000002"}
	fill := func(dir disk.FS, names []string, content string) {
		for _, name := range names {
			f, err := dir.Create(name)
			check(t, err)
			check(t, errors.Join(f.WriteAt([][]byte{[]byte(content)}, 0), f.Sync(), f.Close(), dir.Sync()))
		}
	}
	for seed, finished := 0, false; !finished; seed++ {
		fs, left := disktest.New(), seed/10
		fill(fs, old, "o")
		fill(incoming{fs}, next, "n")
		fs.SetHook(func(disktest.Op) error {
			if left--; left < 0 {
				return syscall.EIO
			}
			return nil
		})
		begun := beginInstall(fs) == nil
		finished = begun && finishInstall(fs) == nil
		fs = fs.Crash(rand.New(rand.NewPCG(uint64(seed), 0)))
		check(t, finishInstall(fs))

		names, err := fs.List()
		check(t, err)
		slices.Sort(names)
		content := make([]byte, 1)
		manifest, err := fs.Open("manifest-a")
		check(t, err)
		_, _ = manifest.ReadAt(content, 0)
		if isNew := slices.Equal(names, next) && content[0] == 'n'; !isNew && (begun || !slices.Equal(names, old) || content[0] != 'o') {
			t.Fatalf("seed %d left %v, with manifest %q", seed, names, content)
		}
	}
}
