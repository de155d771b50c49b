package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/journal"
	"github.com/spillway-mq/spillway/engine/spill"
)

// Check verifies the manifests, the journal and every chunk that holds an
// unacknowledged message, and says what [Repair] would keep. It changes nothing.
func Check(ctx context.Context, dir disk.FS) (*Report, error) { return inspect(ctx, dir, nil) }

// IsDataFile reports whether a file of this name belongs to a data directory.
func IsDataFile(name string) bool {
	return slices.Contains(manifestNames[:], name) || holdsMessages(name)
}

// inspection recovers a directory into an engine that never runs, with the
// operations' own apply, and then reads back all that this engine is owed.
type inspection struct {
	engine   *Engine
	dir      disk.FS
	copy     *salvaged // nil for a check
	report   Report
	findings map[disk.DamageError]*Finding

	noManifest bool
	trusted    map[*lane]uint64    // see fence
	damage     *Finding            // of the record that is being read, if it is damaged
	standIns   map[*batch]*Finding // batches that only hold the place of damaged ones
	headers    map[uint64]bool     // spill files whose headers have been verified
	found      map[string][]foundChunk
}

func inspect(ctx context.Context, dir disk.FS, into *salvaged) (*Report, error) {
	in := &inspection{
		copy:     into,
		findings: map[disk.DamageError]*Finding{},
		trusted:  map[*lane]uint64{},
		standIns: map[*batch]*Finding{},
		headers:  map[uint64]bool{},
	}
	in.dir = view{dir, ctx, func(damage *disk.DamageError) { in.note(damage, Serious) }}
	m, err := in.loadManifest()
	if err != nil {
		return nil, err
	}
	if err := in.replayJournal(m); err != nil {
		return nil, err
	}
	if err := in.readBack(); err != nil {
		return nil, err
	}
	in.report.sort()
	return &in.report, nil
}

func (in *inspection) resetEngine() (err error) {
	in.engine = newEngine(Config{MemoryLimit: 1 << 59, SubscriberLimit: 1 << 56})
	in.engine.store = &store{engine: in.engine, fs: in.dir}
	in.engine.store.spill, err = spill.Open(in.dir, func() {})
	return err
}

// loadManifest applies the copy that a start would. It returns nil if there is none.
func (in *inspection) loadManifest() (newest *manifest, err error) {
	var faults []*Finding
	var path string
	for _, name := range manifestNames {
		data, err := readFile(in.dir, name)
		missing := errors.Is(err, fs.ErrNotExist)
		if err != nil && !missing {
			return nil, err
		}
		m, err := decodeManifest(data)
		if missing {
			err = errors.New("the file is missing")
		}
		switch {
		case errors.Is(err, errNewerFormat):
			return nil, fmt.Errorf("cannot read %s: %w", in.dir.Path(name), err)
		case err != nil:
			faults = append(faults, in.note(&disk.DamageError{Path: in.dir.Path(name), Reason: err.Error()}, Mendable))
		case newest == nil || m.generation > newest.generation:
			newest, path = m, in.dir.Path(name)
		}
	}
	if err := in.resetEngine(); err != nil {
		return nil, err
	}
	if newest != nil {
		err := in.engine.applyStored(newest.ops, nil)
		if err == nil && in.engine.clusterState != nil {
			return nil, ErrClustered
		}
		if err == nil || errors.Is(err, errNewerFormat) {
			return newest, err
		}
		faults = append(faults, in.note(&disk.DamageError{Path: path, Reason: err.Error()}, Serious))
	}
	for _, f := range faults {
		f.Severity = Serious
		in.doubt(f)
	}
	in.noManifest = true
	return nil, in.resetEngine()
}

// doubt records that operations may be missing at this point.
func (in *inspection) doubt(f *Finding) { f.Uncertain, in.report.Uncertain = true, true }

// fenceWidth is more than the messages that a journal can hold.
const fenceWidth = 1 << 40

// fence keeps operations away from the messages whose numbers are in doubt. A
// lost publish shifts the numbers of all that follow it in its lane, so that an
// ack would hit the wrong ones. These get numbers that no operation names.
func (in *inspection) fence(l *lane) {
	if _, done := in.trusted[l]; in.report.Uncertain && !done {
		in.trusted[l] = l.end
		l.end += fenceWidth
	}
}

func (in *inspection) replayJournal(m *manifest) error {
	var failure error
	visit := func(e journal.Entry) {
		// A start drops a torn group, but a repair takes what it can.
		if e.Torn && in.copy == nil {
			if e.Kind != journal.Intact {
				in.noteEntry(e, e.Reason)
			}
		} else if failure == nil {
			failure = in.replay(e)
		}
	}
	var err error
	if m == nil {
		err = journal.WalkAll(in.dir, visit)
	} else {
		err = journal.Walk(in.dir, m.position, visit)
	}
	return cmp.Or(err, failure)
}

func (in *inspection) noteEntry(e journal.Entry, reason string) *Finding {
	severity := Serious
	if e.Torn {
		severity = Unfinished
	}
	return in.note(&disk.DamageError{Path: e.Path, Offset: e.Offset, Reason: reason}, severity)
}

func (in *inspection) replay(e journal.Entry) error {
	if in.damage = nil; e.Kind != journal.Intact {
		in.damage = in.noteEntry(e, e.Reason)
	}
	if e.Kind == journal.Flaw {
		return nil
	}
	// Of a record that may be stale, or whose numbers mean nothing, only the messages count.
	messagesOnly := e.Stray || in.noManifest
	unreadable := func(err error) {
		if in.damage != nil {
			in.doubt(in.damage)
		} else if !in.report.Uncertain { // otherwise it names something that is lost
			in.doubt(in.noteEntry(e, "a record cannot be read: "+err.Error()))
		}
	}
	encoded, bodies, err := splitRecord(e.Record)
	if err != nil {
		unreadable(err)
		return nil
	}
	r := &opReader{engine: in.engine, bodies: bodies, check: in}
	for o, err := range r.all(encoded) {
		switch {
		case errors.Is(err, errNewerFormat) && !e.Stray:
			return fmt.Errorf("cannot read %s at offset %d: %w", e.Path, e.Offset, err)
		case err != nil:
			unreadable(err)
		case !messagesOnly || len(r.bodies) < len(bodies) || !e.Stray && changesSubscriptions(o):
			o.apply()
		}
		bodies = r.bodies
	}
	if len(bodies) > 0 {
		unreadable(errors.New("bytes follow its messages"))
	}
	return nil
}

// changesSubscriptions picks the operations without which nobody is owed a topic's messages.
func changesSubscriptions(o op) bool {
	switch o.(type) {
	case *subscribeOp, *unsubscribeOp:
		return true
	}
	return false
}

// batch returns a stand-in for the messages of a damaged record, so that the
// numbering holds, and the acks that follow show how many of them are missed.
func (in *inspection) batch(l *lane, envelope *codec.Envelope, messages []byte) (*batch, error) {
	if in.damage == nil {
		return copyBatch(&in.engine.budget, envelope, messages)
	}
	empty := codec.AppendMessage(nil, nil, codec.Headers{})
	b, err := copyBatch(&in.engine.budget, envelope, bytes.Repeat(empty, envelope.Count))
	if err == nil {
		b.retain(1) // or its address could become another batch's
		in.standIns[b] = in.damage
		in.damage.Gone[l.dest.name] += 0
	}
	return b, err
}
