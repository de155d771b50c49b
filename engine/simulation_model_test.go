package engine

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// order is messages that are first delivered as they were sent.
type order struct {
	sender, priority int
	persistent       bool
	reader           string
}

// fate is what the model knows of one message for one reader.
type fate struct {
	id uint64
	order
	unordered bool
	durable   bool
	hidden    *simCommit // until that is known to have happened

	confirmed bool
	delivered bool
	seen      bool // by an application, so a repeat must be marked
	held      bool
	mayBeDead bool
	dead      bool // it has come from the dead-letter queue
	mayBeGone bool // an ack is on its way, or was when a process died
	gone      bool
}

type model struct {
	fates  []map[string]*fate // by id and reader
	lastIn map[order]uint64
	doubts []*simCommit // asked for, and not answered
}

func (m *model) all() iter.Seq[*fate] {
	return func(yield func(*fate) bool) {
		for _, byReader := range m.fates {
			for _, f := range byReader {
				if !yield(f) {
					return
				}
			}
		}
	}
}

func finish(settled []*fate) {
	for _, f := range settled {
		f.gone = true
	}
}

func (s *simulation) owed() (owed []fate) {
	for f := range s.all() {
		if f.confirmed && !f.gone && !f.mayBeGone {
			owed = append(owed, *f)
		}
	}
	for _, r := range s.receivers {
		for id := range r.expected {
			owed = append(owed, fate{id: id})
		}
	}
	return owed
}

// simCommit is the work of one transaction.
type simCommit struct {
	mark        Mark
	asked       bool
	sends, acks []*fate
}

type simTransaction struct {
	*Transaction
	*simCommit
	acked map[*simReceiver][]received
}

func newSimTransaction(e *Engine, rng *rand.Rand) *simTransaction {
	first := &simCommit{mark: Mark{Seq: 1}}
	binary.BigEndian.PutUint64(first.mark.Stream[:], rng.Uint64())
	return &simTransaction{connect(e).NewTransaction(), first, map[*simReceiver][]received{}}
}

func (t *simTransaction) next() {
	t.simCommit = &simCommit{mark: Mark{t.mark.Stream, t.mark.Seq + 1}}
	clear(t.acked)
}

func (c *simCommit) happened() {
	for _, f := range c.sends {
		f.hidden, f.confirmed = nil, true
	}
	finish(c.acks)
}

func (s *simulation) commit() {
	c, news := s.tx.simCommit, s.news
	c.asked, s.doubts = true, append(s.doubts, c)
	s.tx.Commit(c.mark, func(err error) {
		if err == nil {
			news <- c.happened
		}
	})
	s.tx.next()
}

// resolveDoubts holds a new process to the marks that it has recovered.
func (m *model) resolveDoubts(e *Engine) {
	for _, c := range m.doubts {
		durable := slices.ContainsFunc(slices.Concat(c.sends, c.acks), func(f *fate) bool { return f.durable })
		if c.asked = durable && e.MarkOf(nil, c.mark.Stream) >= c.mark.Seq; c.asked {
			c.happened()
		}
	}
	m.doubts = nil
}

func (s *simulation) rollback() {
	s.tx.Rollback()
	for r, acked := range s.tx.acked {
		for _, m := range acked {
			f := r.byTag[m.tag]
			f.held, f.mayBeDead = !r.closed, f.mayBeDead || r.closed
		}
		r.unacked = append(r.unacked, acked...)
		slices.SortFunc(r.unacked, func(a, b received) int { return int(a.tag) - int(b.tag) })
	}
	s.tx.next()
	for r := range slices.Values(slices.Clone(s.receivers)) {
		s.deliver(r, r.Dispatch(r))
	}
}

type simBatch struct {
	shape
	data  []byte
	seq   uint64
	fates []*fate
}

type simSender struct {
	*sender
	to          codec.Destination
	number      int
	unconfirmed []simBatch
}

func (p *simSender) noteConfirms() {
	for ; len(p.unconfirmed) > 0 && p.unconfirmed[0].seq+uint64(p.unconfirmed[0].count) <= p.confirmed; p.unconfirmed = p.unconfirmed[1:] {
		for _, f := range p.unconfirmed[0].fates {
			f.confirmed = f.confirmed || p.tx == nil
		}
	}
}

func (s *simulation) openSender(to codec.Destination, transacted bool) *simSender {
	var tx *Transaction
	if transacted {
		tx = s.tx.Transaction
	}
	s.opened++
	p := &simSender{sender: newSenderIn(s.engine, to, tx), to: to, number: s.opened}
	s.senders = append(s.senders, p)
	return p
}

// resend does what a client does after a reconnect.
func (s *simulation) resend() {
	for _, old := range s.resends {
		p := s.openSender(old.to, false)
		p.stream, p.sent = old.stream, old.unconfirmed[0].seq
		for _, b := range old.unconfirmed {
			if b.nonPersistent || !p.ask(b.data) {
				break
			}
			p.unconfirmed = append(p.unconfirmed, b)
			p.publish(b.shape, b.data)
		}
		p.Close()
		p.noteConfirms()
		s.senders = s.senders[:len(s.senders)-1]
	}
	s.resends = nil
}

func (s *simulation) anyHeaders(id uint64) (m codec.Message) {
	m.Properties.Set("even", id%2 == 0)
	soon := time.Now().Add(time.Duration(s.rng.Int64N(int64(3 * time.Second))))
	switch n := s.rng.IntN(12); {
	case s.plain:
	case n == 0:
		m.DeliveryTime = soon
	case n == 1:
		m.Expiry = soon
	case n < 4:
		m.Group = pick(s.rng, []string{"x", "y", "z"})
	}
	return m
}

func (s *simulation) send(p *simSender) {
	headers := map[uint64]codec.Message{}
	b := simBatch{seq: p.sent, shape: shape{
		count: 1 + s.rng.IntN(1<<s.rng.IntN(4)), size: s.rng.IntN(8 << s.rng.IntN(11)),
		priority: codec.PriorityOf(4 + s.rng.IntN(7)/6), nonPersistent: s.rng.IntN(5) == 0,
		headers: func(id uint64) codec.Message { headers[id] = s.anyHeaders(id); return headers[id] },
	}}
	p.nextID = uint64(len(s.fates))
	if b.data = p.encode(b.shape); !p.ask(b.data) {
		return
	}
	for range b.count {
		id, byReader := uint64(len(s.fates)), map[string]*fate{}
		m := headers[id]
		for name, o := range readers {
			if !o.From.Matches(p.to) || name == "even" && id%2 != 0 {
				continue
			}
			f := &fate{
				id: id, order: order{p.number, b.priority.Level(), !b.nonPersistent, name}, durable: !b.nonPersistent,
				unordered: m.Group != "" || !m.DeliveryTime.IsZero(), mayBeDead: !m.Expiry.IsZero(), mayBeGone: !m.Expiry.IsZero() && b.nonPersistent,
			}
			if p.tx != nil {
				f.hidden, s.tx.sends = s.tx.simCommit, append(s.tx.sends, f)
			}
			byReader[name], b.fates = f, append(b.fates, f)
		}
		for _, r := range s.receivers {
			if r.reader == "" && p.to.Kind == codec.Topic && p.tx == nil && m.Expiry.IsZero() {
				r.expected[id] = true
			}
		}
		s.fates = append(s.fates, byReader)
	}
	p.unconfirmed = append(p.unconfirmed, b)
	p.publish(b.shape, b.data)
}

type simReceiver struct {
	*receiver
	reader     string // empty for a plain subscriber
	transacted bool
	unacked    []received
	origins    []string // of the inbox: each message's reader
	byTag      map[uint64]*fate
	expected   map[uint64]bool // of a plain subscriber
	lastIn     map[order]uint64
}

func (s *simulation) openAnyReceiver() {
	name := pick(s.rng, append([]string{""}, readerNames...))
	o := readers[name]
	if name == "" {
		o.From = topic("t.x")
	} else if s.rng.IntN(3) == 0 {
		o.Transaction = s.tx.Transaction
	}
	if o.From.Kind == codec.Queue && !s.plain && s.rng.IntN(3) == 0 {
		o.Selector = pick(s.rng, []string{"even", "NOT even"})
	}
	s.openReceiver(name, o)
}

func (s *simulation) openReceiver(name string, o ConsumerOptions) {
	r := &simReceiver{
		receiver: newReceiverWith(s.t, s.engine, o), reader: name, transacted: o.Transaction != nil,
		byTag: map[uint64]*fate{}, expected: map[uint64]bool{}, lastIn: s.lastIn,
	}
	if o.From.Kind == codec.Queue && o.Selector != "" {
		r.lastIn = map[order]uint64{}
	}
	r.inspect = func(id uint64, m *codec.Message) {
		if o.Selector != "" && (o.Selector == "even") != (id%2 == 0) || m.DeliveryTime.After(time.Now()) || !m.Expiry.IsZero() && m.Expiry.Before(time.Now().Add(-time.Microsecond)) {
			s.t.Fatalf("message %d is not for %q now: %+v", id, o.Selector, m)
		}
		origin := name
		if name == "DLQ" {
			if origin, _ = m.Properties.Text(codec.PropertyOriginalSubscription); origin == "" {
				origin, _ = m.Properties.Text(codec.PropertyOriginalDestination)
			}
		}
		r.origins = append(r.origins, strings.TrimPrefix(origin, "queue://"))
	}
	s.receivers = append(s.receivers, r)
}

func (s *simulation) deliver(r *simReceiver, err error) {
	for i, m := range r.inbox {
		switch origin := r.origins[i]; {
		case r.reader == "":
			delete(r.expected, m.id)
			r.byTag[m.tag] = new(fate)
		case origin == "churn":
			r.byTag[m.tag] = new(fate)
		default:
			r.byTag[m.tag] = s.check(r, m, s.fates[m.id][origin])
		}
	}
	r.unacked, r.inbox, r.origins = append(r.unacked, r.inbox...), nil, nil
	if err != nil {
		if !s.faults.any() && codec.AsError(err).Code != codec.CodeSlowConsumer {
			s.t.Fatal(err)
		}
		s.leave(r, everything.end)
	}
}

func (s *simulation) check(r *simReceiver, m received, f *fate) *fate {
	if f == nil {
		s.t.Fatalf("message %d was not for %s", m.id, r.reader)
	}
	dead := r.reader == "DLQ"
	first := !f.delivered && !f.mayBeGone && !f.unordered && !dead // a crash may have undone a purge
	switch {
	case f.hidden != nil && !f.hidden.asked:
		s.t.Fatalf("message %d came without its commit: %+v", m.id, *f)
	case f.gone, f.held, f.dead && !dead, dead && !f.mayBeDead:
		s.t.Fatalf("message %d came again, to %s: %+v", m.id, r.reader, *f)
	case first && m.id < r.lastIn[f.order]:
		s.t.Fatalf("message %d came after %d: %+v", m.id, r.lastIn[f.order], *f)
	case f.seen && f.dead == dead && m.redeliveries == 0:
		s.t.Fatalf("message %d came again unmarked: %+v", m.id, *f)
	case first:
		r.lastIn[f.order] = m.id
	}
	// What a consumer has been shown is as safe as what was confirmed.
	f.seen = f.seen && f.dead == dead
	f.delivered, f.held, f.dead, f.confirmed = true, true, dead, true
	f.mayBeGone = f.mayBeGone && f.mayBeDead && !dead
	return f
}

func (s *simulation) ack(r *simReceiver, i, j int) {
	for _, m := range r.unacked[i:j] {
		f := r.byTag[m.tag]
		if f.seen = true; r.transacted {
			s.tx.acks, s.tx.acked[r] = append(s.tx.acks, f), append(s.tx.acked[r], m)
		} else {
			f.mayBeGone, s.settling = true, append(s.settling, f)
		}
	}
	r.ack(r.unacked[i:j]...)
	r.unacked = slices.Delete(r.unacked, i, j)
	s.deliver(r, r.Dispatch(r))
}

func (s *simulation) reject(r *simReceiver, i, j int) {
	if s.rng.IntN(4) == 0 {
		i, j = 0, len(r.unacked)
		r.Recover(r.nextTag)
	}
	for _, m := range r.unacked[i:j] {
		f := r.byTag[m.tag]
		f.held, f.seen, f.mayBeDead = false, true, true
		must(0, r.Reject(m.tag, 1, pick(s.rng, []codec.Outcome{codec.OutcomeRetry, codec.OutcomeDead}), "", nil))
	}
	r.unacked = slices.Delete(r.unacked, i, j)
	s.deliver(r, r.Dispatch(r))
}

func (s *simulation) leave(r *simReceiver, seen uint64) {
	for _, m := range r.unacked {
		f := r.byTag[m.tag]
		f.held, f.seen, f.mayBeDead = false, f.seen || m.tag < seen, f.mayBeDead || m.tag < max(seen, r.seenBelow)
	}
	if r.unacked = nil; seen == everything.end {
		r.Abandon()
	} else {
		r.Close(seen)
	}
	s.receivers = slices.DeleteFunc(s.receivers, func(other *simReceiver) bool { return other == r })
}
