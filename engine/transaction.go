package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Transaction makes the sends and acks of its producers and consumers take
// effect together. After a commit or a rollback the next one has begun.
//
// A send goes to its lane at once, where it is hidden until the commit. So it
// spills like any other, and a transaction may be of any size.
type Transaction struct {
	engine            *Engine
	access            *Access
	durable, volatile *staging
	settlements       []*settlement
	holding           []*Producer // whose batches wait for room in a queue
	doomed            *codec.Error
	commit            *pendingCommit
	syncing           atomic.Int32 // commits that wait for the journal
}

// Mark is a number that a commit stores under a stream's id. See [Engine.MarkOf].
type Mark struct {
	Stream codec.StreamID
	Seq    uint64
}

type pendingCommit struct {
	mark Mark
	done func(error)
}

// NewTransaction returns a transaction, which must end with a commit or a rollback.
func (c *Client) NewTransaction() *Transaction {
	return &Transaction{engine: c.engine, access: c.access}
}

// Idle reports that there is nothing to commit or roll back.
func (t *Transaction) Idle() bool {
	return !t.hasSent() && len(t.settlements)+len(t.holding) == 0 && t.doomed == nil && t.commit == nil
}

func (t *Transaction) hasSent() bool { return t.durable != nil || t.volatile != nil }

func (t *Transaction) stagingFor(l *lane) *staging {
	s := &t.volatile
	if l.durable {
		s = &t.durable
	}
	if *s == nil {
		*s = &staging{engine: t.engine, id: rand.Uint64() | 1, durable: l.durable}
	}
	return *s
}

func (t *Transaction) settlementOf(c *Consumer) *settlement {
	for _, s := range c.settling {
		if s.tx == t {
			return s
		}
	}
	s := &settlement{tx: t, consumer: c}
	c.settling, t.settlements = append(c.settling, s), append(t.settlements, s)
	return s
}

// leave takes s off its consumer's list.
func (s *settlement) leave() *Consumer {
	c := s.consumer
	c.settling = slices.DeleteFunc(c.settling, func(other *settlement) bool { return other == s })
	return c
}

// Fail makes the commit a rollback, for that reason.
func (t *Transaction) Fail(why error) { t.doomed = cmp.Or(t.doomed, codec.AsError(why)) }

// Commit calls done, which must not block, once the transaction is final. An
// error of [codec.CodeRolledBack] means that it was rolled back instead.
func (t *Transaction) Commit(mark Mark, done func(error)) {
	if t.commit != nil {
		done(codec.Errorf(codec.CodeProtocol, "the transaction is being committed already"))
		return
	}
	t.commit = &pendingCommit{mark, done}
	t.advance()
}

// advance commits, once no batch waits for room.
func (t *Transaction) advance() {
	switch {
	case t.commit == nil:
	case t.doomed != nil:
		t.Rollback()
	case len(t.holding) == 0:
		t.finish()
	}
}

func (t *Transaction) finish() {
	e, commit := t.engine, t.commit
	list, durable := t.endOps(true)
	acks := map[*cursor]*settleOp{}
	for _, s := range t.settlements {
		s.leave().take(&s.runs, everything, func(from *cursor, messages *seqSet) {
			if acks[from] == nil {
				acks[from] = &settleOp{cursor: from}
			}
			acks[from].messages.addAll(messages, everything)
		})
	}
	t.settlements, t.commit = nil, nil

	e.naming.RLock()
	defer e.naming.RUnlock()
	for from, o := range acks {
		// What has been deleted needs no ack, but the commit waits until that is final.
		durable = durable || from.durable
		if d := from.lane.dest; !from.sub.retired {
			list = append(list, o)
			d.lock()
			from.lane.countAcks(&o.messages)
			d.unlock()
		}
	}
	if commit.mark.Seq > 0 {
		list = append(list, &streamOp{e.streams.touch(streamKey{t.access.User(), commit.mark.Stream}.stamped()), commit.mark.Seq, durable})
	}
	// One that needs no sync must not overtake one that does.
	durable = t.syncing.Add(1) > 1 || durable
	e.submit(list, durable, func(err error) {
		t.syncing.Add(-1)
		commit.done(err)
	})
}

func (t *Transaction) endOps(commit bool) (list ops, durable bool) {
	for _, s := range [...]*staging{t.durable, t.volatile} {
		if s != nil {
			list = append(list, &endOp{s, commit, time.Now().UnixMicro()})
		}
	}
	durable, t.durable, t.volatile = t.durable != nil, nil, nil
	return list, durable
}

// Rollback drops the sends and undoes the acks. An open consumer then holds
// those messages again; a closed one's count as failed.
func (t *Transaction) Rollback() {
	for _, p := range slices.Clone(t.holding) {
		p.dropHeld()
	}
	list, durable := t.endOps(false)
	t.engine.submit(list, durable, nil)
	for _, s := range t.settlements {
		c := s.leave()
		for _, e := range s.runs {
			merge(&c.unacked, e)
		}
		if c.closed {
			c.giveAllBack(c.nextTag, setback{reason: "its transaction was rolled back"})
		}
	}
	if t.commit != nil {
		reason := "it was rolled back"
		if t.doomed != nil {
			reason = t.doomed.Reason
		}
		t.commit.done(codec.Errorf(codec.CodeRolledBack, "the transaction was not committed: %s", reason))
	}
	t.settlements, t.holding, t.doomed, t.commit = nil, nil, nil, nil
}

// submit applies operations: at once, or if any is durable, when the journal
// has them. done may be nil.
func (e *Engine) submit(o op, durable bool, done func(error)) {
	if durable {
		e.store.append(Record{op: o, done: done})
		return
	}
	if o.apply(); done != nil {
		done(nil)
	}
}
