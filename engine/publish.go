package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// publishOp appends a batch to a lane. It holds a reference to the batch, whose
// cost addUnspilled has counted.
type publishOp struct {
	lane    *lane
	batch   *batch
	stream  *stream          // whose mark it raises, if any
	user    string           // whose stream and dedup keys they are
	staging *staging         // of its transaction, if any
	sender  uint64           // for no-local subscriptions
	only    subscriptionName // of a dead letter that goes back
	// A batch with dedup keys has the time, and how long they are remembered.
	keyTime, keyWindow int64

	// These are not stored.
	producer *Producer // to confirm it to
	counted  bool      // in its queue's arriving
	sifted   sifted
}

func (o *publishOp) encode(w *opWriter) {
	if !o.lane.durable {
		return
	}
	var transaction uint64
	if o.staging != nil {
		transaction = o.staging.id
	}
	w.begin(opPublish).key(o.lane.key)
	w.b = codec.AppendEnvelope(w.b, &o.batch.Envelope)
	w.body(o.batch.data).flag(o.stream != nil).uints(transaction, o.sender, uint64(o.keyTime), uint64(o.keyWindow))
	w.text(o.batch.origin).text(o.only.stored()).lastText(o.user).end()
}

func readPublishOp(r *opReader) (op, error) {
	l, envelope, messages := r.lane(), r.envelope(), r.body()
	o := &publishOp{lane: l}
	var origin string
	if len(r.Rest()) > 0 {
		raisesMark := r.Bool()
		if id := r.Uint(); id != 0 {
			o.staging = r.staging(id)
		}
		o.sender, o.keyTime, o.keyWindow = r.Uint(), int64(r.Uint()), int64(r.Uint())
		origin, o.only = string(r.Bytes()), storedName(r.Bytes())
		if o.user = r.lastText(); raisesMark {
			o.stream = r.engine.streams.touch(streamKey{o.user, envelope.First.Stream})
		}
	}
	err := r.err()
	if err == nil {
		o.batch, err = r.batch(l, &envelope, messages)
	}
	if err != nil {
		return nil, err
	}
	o.batch.origin = origin
	l.dest.addUnspilled(o.batch.cost())
	return o, nil
}

func (o *publishOp) abandon() {
	o.lane.dest.addUnspilled(-o.batch.cost())
	o.batch.release(1)
}

func (o *publishOp) apply() {
	op := *o // the batch, and o within it, may be recycled as soon as it is in the lane
	o.sifted = sifted{}
	end, cost := op.batch.First.Seq+uint64(op.batch.Count), op.batch.cost()
	if op.stream != nil {
		(&streamOp{op.stream, end, true}).apply()
	}
	d := op.lane.dest.lockToChange(op.lane.durable)
	d.publish(&op)
	d.unlock()
	if op.sifted.memory > 0 {
		d.engine.budget.free(op.sifted.memory)
	}
	if op.producer != nil {
		op.producer.commit(end, cost)
	}
}

func (d *destination) publish(o *publishOp) {
	l, b := o.lane, o.batch
	if d.name.Kind.IsTopic() {
		d.dropSlowSubscribers(b.cost())
	}
	numbers, t := l.append(b)
	messages := &d.scratch
	messages.reset()
	messages.add(numbers)
	var keys []stagedKey
	var repeats seqSet
	if o.keyWindow > 0 {
		keys = l.keysOf(b, o.user, numbers.first, o.keyWindow)
	}
	if o.staging != nil {
		o.staging.hide(l, messages, keys)
	} else {
		repeats = l.repeated(keys, o.keyTime)
		d.counts.Published += int64(b.Count) - messages.removeAll(&repeats, numbers)
	}

	// A batch that is delayed as a whole is not looked at until its time.
	delayed := b.notBefore() != 0 && b.notBefore() > d.horizon(time.Now().UnixMicro())
	for _, c := range l.cursors {
		s := c.sub
		if !s.active || s.noLocal != 0 && s.noLocal == o.sender || o.only.durable && o.only != s.name {
			continue
		}
		wanted := messages
		if s.filter.Selector != nil {
			wanted = d.match(s.filter, o, numbers.first)
			wanted.removeAll(&repeats, numbers)
		}
		n := c.owed.addAll(wanted, numbers)
		t.owed += n
		s.backlog, s.bytes = s.backlog+n, s.bytes+b.cost()*n/int64(b.Count)
		if delayed {
			c.delayed.addAll(wanted, numbers)
		} else if o.staging == nil {
			c.offerNow(wanted)
		}
	}
	if o.counted {
		d.arriving -= int64(b.Count)
		d.unblock()
	}
	if t.owed == 0 {
		l.dropSettled(numbers)
		return
	}
	if delayed {
		d.delay(t, b.notBefore())
	}
	d.noteExpiry(t.expiry)
}

// dropSlowSubscribers ends the subscriptions, other than durable ones, that
// have fallen so far behind that publishers would soon have to wait for them.
func (d *destination) dropSlowSubscribers(arriving int64) {
	limit := d.engine.subscriberLimit()
	lag := func(s *subscription) int64 {
		if s.durable {
			return 0
		}
		return s.bytes
	}
	for d.held.Load()-arriving > limit && len(d.subs) > 0 {
		slowest := slices.MaxFunc(d.subs, func(a, b *subscription) int { return cmp.Compare(lag(a), lag(b)) })
		// What the topic holds may be for a durable subscription or a transaction.
		if lag(slowest) == 0 || lag(slowest) <= limit && (d.durableSubs.Load() > 0 || lag(slowest) < limit/2) {
			return
		}
		err := codec.Errorf(codec.CodeSlowConsumer, "a consumer of %v fell more than %s behind and was dropped, with %d messages unacknowledged",
			d.name, sizeText(limit), slowest.backlog)
		d.engine.log.Warn("dropped a slow subscriber", "destination", d.name.String(), "unacknowledged", slowest.backlog)
		slowest.failFeeds(slowest.feeds, err)
		d.unsubscribe(slowest)
	}
}
