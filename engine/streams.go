package engine

import (
	"cmp"
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
)

const (
	// streamMaxAge is how long a client has to come back and resend.
	streamMaxAge = 24 * time.Hour
	streamMemory = 256
	// embeddingProgram owns a stream as a user does. No user has this name.
	embeddingProgram = "\x00"
)

// stream is the high-water mark of one producer, or of one session's commits.
// It tells a resend from a new message.
type stream struct {
	id        codec.StreamID
	mu        sync.Mutex    // held while a batch is tested against accepted and handed on
	accepted  atomic.Uint64 // it and stored are the next number
	stored    atomic.Uint64
	users     int    // the table's lock guards the rest
	owner     string // the user who first used it in this run
	idleSince time.Time
	idle      *list.Element
}

// streams keeps the marks that are not in use for as long as age and memory allow.
type streams struct {
	budget *budget
	mu     sync.Mutex
	byID   map[codec.StreamID]*stream
	idle   list.List // of *stream, oldest first
}

// open shares no mark under an id of zeros, which cannot be anyone's own.
func (t *streams) open(id codec.StreamID) *stream {
	if id == (codec.StreamID{}) {
		return new(stream)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id]
	if s == nil {
		s = &stream{id: id}
		t.byID[id] = s
		t.budget.addFixed(streamMemory)
	} else if s.idle != nil {
		t.idle.Remove(s.idle)
		s.idle = nil
	}
	s.users++
	return s
}

// claim is open for a user. Any consumer learns a stream's id, and by raising its
// mark could have another user's messages taken for repeats.
func (t *streams) claim(id codec.StreamID, by *Access) (*stream, error) {
	s, user := t.open(id), by.User()
	t.mu.Lock()
	if s.owner = cmp.Or(s.owner, user); by == nil {
		s.owner = embeddingProgram
	}
	foreign := user != "" && s.owner != user
	t.mu.Unlock()
	if foreign {
		t.close(s, false)
		return nil, codec.Errorf(codec.CodeDenied, "that stream id belongs to another user")
	}
	return s, nil
}

// close forgets s at once if its client has said that it will not resend.
func (t *streams) close(s *stream, forGood bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch s.users--; {
	case s.users != 0:
	case forGood:
		t.forget(s)
	default:
		s.idleSince, s.idle = time.Now(), t.idle.PushBack(s)
		for int64(t.idle.Len())*streamMemory > max(t.budget.eighth/2, 64*streamMemory) {
			t.forget(t.idle.Front().Value.(*stream))
		}
	}
}

// touch returns a stream that no producer holds.
func (t *streams) touch(id codec.StreamID) *stream {
	s := t.open(id)
	t.close(s, false)
	return s
}

func (t *streams) forget(s *stream) {
	if s.idle != nil {
		t.idle.Remove(s.idle)
	}
	delete(t.byID, s.id)
	t.budget.addFixed(-streamMemory)
}

func (t *streams) forgetOld() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.idle.Len() > 0 && time.Since(t.idle.Front().Value.(*stream).idleSince) > streamMaxAge {
		t.forget(t.idle.Front().Value.(*stream))
	}
}

// MarkOf returns the last [Mark] that a commit has stored under a stream's id,
// or 0. Ask once [Engine.Sync] has answered.
func (e *Engine) MarkOf(id codec.StreamID) uint64 {
	e.streams.mu.Lock()
	defer e.streams.mu.Unlock()
	if s := e.streams.byID[id]; s != nil {
		return s.accepted.Load()
	}
	return 0
}

// encode writes the idle ones first, oldest first, so that they keep their order.
func (t *streams) encode(w *opWriter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	write := func(s *stream) {
		if stored := s.stored.Load(); stored > 0 {
			(&streamOp{s, stored, true}).encode(w)
		}
	}
	for e := t.idle.Front(); e != nil; e = e.Next() {
		write(e.Value.(*stream))
	}
	for _, s := range t.byID {
		if s.idle == nil {
			write(s)
		}
	}
}

func raise(mark *atomic.Uint64, to uint64) {
	for old := mark.Load(); old < to && !mark.CompareAndSwap(old, to); old = mark.Load() {
		continue
	}
}

// streamOp raises a stream's mark.
type streamOp struct {
	stream  *stream
	mark    uint64
	durable bool
}

func (o *streamOp) encode(w *opWriter) {
	w.begin(opStream)
	w.b = msgp.AppendBytes(w.b, o.stream.id[:])
	w.uints(o.mark).end()
}

func readStreamOp(r *opReader) (op, error) {
	var id codec.StreamID
	copy(id[:], r.Bytes())
	return &streamOp{r.engine.streams.touch(id), r.Uint(), true}, nil
}

func (o *streamOp) apply() {
	raise(&o.stream.accepted, o.mark)
	if o.durable {
		raise(&o.stream.stored, o.mark)
	}
}
