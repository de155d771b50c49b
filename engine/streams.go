package engine

import (
	"container/list"
	"crypto/rand"
	"crypto/sha256"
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
)

// streamKey gives each user streams of their own. Any consumer learns a stream's
// id, and by raising its mark could have another user's messages taken for repeats.
type streamKey struct {
	user string
	id   codec.StreamID
}

// stamped turns the id that a client gave into the one that is stored and that
// consumers see, which no other user can give a message.
func (k streamKey) stamped() streamKey {
	switch {
	case k.user == "":
	case k.id == codec.StreamID{}:
		rand.Read(k.id[:])
	default:
		sum := sha256.Sum256(append(k.id[:], k.user...))
		copy(k.id[:], sum[:])
	}
	return k
}

// stream is the high-water mark of one producer, or of one session's commits.
// It tells a resend from a new message.
type stream struct {
	streamKey
	given     codec.StreamID // by its client, once that has opened it
	mu        sync.Mutex     // held while a batch is tested against accepted and handed on
	accepted  atomic.Uint64  // it and stored are the next number
	stored    atomic.Uint64
	users     int // the table's lock guards the rest
	idleSince time.Time
	idle      *list.Element
}

// stamp gives b the stream's id, or reports that it is not of this stream.
func (s *stream) stamp(b *batch) bool {
	own := b.First.Stream == s.given
	b.First.Stream = s.id
	return own
}

// streams keeps the marks that are not in use for as long as age and memory allow.
type streams struct {
	budget   *budget
	hasUsers func() bool
	mu       sync.Mutex
	byKey    map[streamKey]*stream
	owners   map[string]bool // the users who have had one
	idle     list.List       // of *stream, oldest first
}

// open is for the id that a client gave.
func (t *streams) open(given streamKey) *stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.hold(given.stamped())
	if s.given != given.id { // other producers may be reading it
		s.given = given.id
	}
	raise(&s.accepted, t.markOf(given))
	return s
}

// hold shares no mark under an id of zeros, which cannot be anyone's own. The
// caller holds the table's lock.
func (t *streams) hold(key streamKey) *stream {
	if key.id == (codec.StreamID{}) {
		return &stream{streamKey: key}
	}
	s := t.byKey[key]
	if s == nil {
		s = &stream{streamKey: key}
		t.byKey[key], t.owners[key.user] = s, true
		t.budget.addFixed(streamMemory)
	} else if s.idle != nil {
		t.idle.Remove(s.idle)
		s.idle = nil
	}
	s.users++
	return s
}

// markOf lets a stream go on from where it was before the broker gained or lost
// its users. The caller holds the table's lock.
func (t *streams) markOf(given streamKey) (mark uint64) {
	under := func(user string) {
		if s := t.byKey[streamKey{user, given.id}.stamped()]; s != nil {
			mark = max(mark, s.accepted.Load())
		}
	}
	if t.hasUsers() {
		under(given.user)
		under("")
		return mark
	}
	for user := range t.owners {
		under(user)
	}
	return mark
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

// touch returns a stream that no producer holds, by its stamped key.
func (t *streams) touch(key streamKey) *stream {
	t.mu.Lock()
	s := t.hold(key)
	t.mu.Unlock()
	t.close(s, false)
	return s
}

func (t *streams) forget(s *stream) {
	if s.idle != nil {
		t.idle.Remove(s.idle)
	}
	delete(t.byKey, s.streamKey)
	t.budget.addFixed(-streamMemory)
}

func (t *streams) forgetOld() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.idle.Len() > 0 && time.Since(t.idle.Front().Value.(*stream).idleSince) > streamMaxAge {
		t.forget(t.idle.Front().Value.(*stream))
	}
}

// MarkOf returns the last [Mark] that a user's commit has stored under a stream's
// id, or 0. Ask once [Engine.Sync] has answered.
func (e *Engine) MarkOf(by *Access, id codec.StreamID) uint64 {
	e.streams.mu.Lock()
	defer e.streams.mu.Unlock()
	return e.streams.markOf(streamKey{by.User(), id})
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
	for _, s := range t.byKey {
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
	w.uints(o.mark).lastText(o.stream.user).end()
}

func readStreamOp(r *opReader) (op, error) {
	var id codec.StreamID
	copy(id[:], r.Bytes())
	mark := r.Uint()
	return &streamOp{r.engine.streams.touch(streamKey{r.lastText(), id}), mark, true}, nil
}

func (o *streamOp) apply() {
	raise(&o.stream.accepted, o.mark)
	if o.durable {
		raise(&o.stream.stored, o.mark)
	}
}
