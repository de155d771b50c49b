package engine

import (
	"errors"
	"strings"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
)

const (
	propertyOriginalClientID = "originalClientID"
	propertyOriginalUser     = "originalSubscriptionUser"
	maxReasonSize            = 1 << 10
	movesPerTurn             = 64
	maxUnsyncedMoves         = 2 << 20
)

// move is messages on their way to the dead-letter queue, or back from one.
// Each part of it is one record, which publishes them there and settles them here.
type move struct {
	cursor   *cursor
	messages seqSet
	reason   string
	expired  bool
	requeue  *requeue
	waiting  []func(error) // until it is final
}

// requeue is one call to [Client.Requeue]. The reaper owns it.
type requeue struct {
	access *Access
	filter filter
	moves  int // that have yet to end
	count  int64
	err    error
	done   func(int64, error)
}

// condemn dead-letters messages that are not pending.
func (c *cursor) condemn(messages *seqSet, reason string) {
	d := c.lane.dest
	d.counts.DeadLettered += messages.count(everything)
	if !d.keepsDead() {
		c.ack(messages)
	} else {
		d.addMove(move{cursor: c, reason: strings.ToValidUTF8(reason[:min(len(reason), maxReasonSize)], "?")}, messages)
	}
}

// expire ends messages that are not pending. Those that would not have
// outlived the broker or their consumer anyway are dropped.
func (c *cursor) expire(messages *seqSet) {
	d := c.lane.dest
	if messages.empty() {
		return
	}
	d.counts.Expired += messages.count(everything)
	if d.policy().DiscardExpired || !c.sub.durable || d.engine.store != nil && !c.durable {
		c.ack(messages)
	} else {
		d.addMove(move{cursor: c, reason: "it expired", expired: true}, messages)
	}
}

func (d *destination) addMove(m move, messages *seqSet) {
	n := len(d.moves)
	if n == 0 || d.moves[n-1].cursor != m.cursor || d.moves[n-1].reason != m.reason || d.moves[n-1].requeue != m.requeue {
		d.moves, n = append(d.moves, &m), n+1
	}
	d.moves[n-1].messages.addAll(messages, everything)
	d.engine.reaper.add(d)
}

// afterMoves reports whether d has moves, and if so calls done once they are final.
func (d *destination) afterMoves(done func(error)) bool {
	d.lock()
	defer d.unlock()
	n := len(d.moves)
	if n > 0 {
		d.moves[n-1].waiting = append(d.moves[n-1].waiting, done)
	}
	return n > 0
}

// Requeue sends the dead letters that wait in a queue, and that match a
// selector, back to where they came from. One whose subscription or temporary
// destination is gone stays, and so does one from where the client may neither
// send nor manage, or that [Access.mayRequeue] keeps from it. done, which must
// not block, gets their number once that is final.
func (client *Client) Requeue(from codec.Destination, selector string, done func(int64, error)) error {
	by, err := compileFilter(selector, false)
	if err != nil {
		return err
	}
	if from.Kind != codec.Queue {
		return codec.Errorf(codec.CodeDestination, "%v is not a queue, so it holds no dead letters", from)
	}
	d, err := client.findToManage(from)
	if err != nil {
		return err
	}
	defer d.release()
	d.lock()
	defer d.unlock()
	job, all := &requeue{access: client.access, filter: by, done: done}, setOf(everything)
	d.subs[0].rewind()
	for _, c := range d.subs[0].cursors {
		if waiting := c.takeWaiting(&all); !waiting.empty() {
			job.moves++
			d.addMove(move{cursor: c, requeue: job}, &waiting)
		}
	}
	if job.moves == 0 {
		done(0, nil)
	}
	return nil
}

// moveSome works on d's moves, and returns false if they have to wait.
func (r *reaper) moveSome(d *destination) bool {
	for range movesPerTurn {
		d.lock()
		var m *move
		var seq uint64
		if len(d.moves) > 0 {
			m, seq = d.moves[0], d.moves[0].messages.first()
		}
		d.unlock()
		if m == nil || r.stopping() {
			return true
		}
		if !r.engine.hasRoomToMove() || !r.movePart(m, seq) {
			return false
		}
	}
	return true
}

// hasRoomToMove allows a little more than a send may take, since a move gives
// its space back.
func (e *Engine) hasRoomToMove() bool {
	if e.store == nil {
		return e.budget.room() > -e.budget.eighth
	}
	room, why := e.store.room()
	return why == diskFull && room > -e.store.fileSize && e.budget.room() > -e.budget.eighth
}

// movePart moves what m has of the batch or chunk that holds seq.
func (r *reaper) movePart(m *move, seq uint64) bool {
	c, d := m.cursor, m.cursor.lane.dest
	batches, end, err := c.lane.fetch(seq)
	defer releaseAll(batches)
	if _, damaged := errors.AsType[*disk.DamageError](err); err != nil && !damaged {
		return false
	}
	d.lock()
	var part seqSet
	part.addAll(&m.messages, span{seq, end})
	m.messages.remove(span{seq, end})
	part = c.owed.intersect(&part)
	d.unlock()

	w := &mover{engine: r.engine, move: m}
	for _, b := range batches {
		for i, v := range b.value.views() {
			if seq := b.first + uint64(i); part.has(seq) {
				w.take(b.value.batch, i, v, seq)
			}
		}
		w.flush()
	}
	w.submit()
	if err != nil { // they stay, for a repair
		r.engine.log.Error("cannot read messages to move them", "destination", d.name.String(), "error", err)
	} else if part.removeAll(&w.moved, everything); !part.empty() {
		d.lock()
		part = c.owed.intersect(&part)
		c.offerNow(&part)
		d.unlock()
	}
	if job := m.requeue; job != nil {
		job.count, job.err = job.count+w.moved.count(everything), errors.Join(job.err, err)
	}
	r.finishIfDone(m)
	r.keepUpWithJournal(w.bytes)
	return true
}

func (r *reaper) finishIfDone(m *move) {
	d := m.cursor.lane.dest
	d.lock()
	done := m.messages.empty()
	if done {
		d.moves[0] = nil
		d.moves = d.moves[1:]
	}
	d.unlock()
	if !done {
		return
	}
	for _, waiter := range m.waiting {
		r.engine.Sync(waiter)
	}
	if job := m.requeue; job != nil {
		if job.moves--; job.moves == 0 {
			r.engine.Sync(func(err error) { job.done(job.count, errors.Join(job.err, err)) })
		}
	}
}

func (r *reaper) keepUpWithJournal(bytes int64) {
	if r.unsynced += bytes; r.unsynced < maxUnsyncedMoves {
		return
	}
	r.unsynced = 0
	synced := make(chan struct{})
	r.engine.Sync(func(error) { close(synced) })
	select {
	case <-synced:
	case <-r.stop:
	}
}
