package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Producer publishes one stream of batches to one destination.
type Producer struct {
	client *Client
	dest   *destination
	tx     *Transaction
	wake   func()
	stream *stream // from the first batch on
	lane   *lane   // the last one used
	routes routes

	// Sequence numbers, each that of the next message.
	received  uint64
	published uint64 // those in between are held
	journaled uint64 // published, as it stood after the last batch that needs a sync
	confirmed uint64
	window
	holding

	// The journal's goroutine writes these.
	committed   atomic.Uint64 // journaled, as of the last commit
	uncommitted atomic.Int64  // the cost of the batches in between
}

// Progress is a producer's news.
type Progress struct {
	// Confirmed is the sequence number below which every message is safe. It
	// has grown if Advanced is set.
	Confirmed uint64
	Advanced  bool
	// Credit is how many more bytes the producer may send.
	Credit int
	// Refusal, if set, answers the last call to Want.
	Refusal *codec.Error
	// Rejection, if set, refuses every message from Confirmed on, until [Producer.Resume].
	Rejection *codec.Error
}

// NewProducer opens a producer with no credit, in a transaction unless tx is
// nil. wake, which must not block, is called from any goroutine when
// [Producer.Poll] has news.
func (c *Client) NewProducer(to codec.Destination, tx *Transaction, wake func()) (*Producer, error) {
	e := c.engine
	if err := cmp.Or(to.Validate(), c.CheckSend(to)); err != nil {
		return nil, err
	}
	if err := e.budget.reserveFixed(producerMemory); err != nil {
		return nil, err
	}
	d, err := e.use(to)
	if err == nil {
		if err = c.checkReply(d); err != nil {
			d.release()
		}
	}
	if err != nil {
		e.budget.addFixed(-producerMemory)
		return nil, err
	}
	d.lock()
	defer d.unlock()
	d.producers++
	return &Producer{client: c, dest: d, tx: tx, wake: wake, window: window{size: firstWindow}}, nil
}

// Publish validates a batch and accepts it. It takes over buf, which holds
// messages. The caller then polls: a batch that needs no sync is confirmed at once.
func (p *Producer) Publish(e *codec.Envelope, messages []byte, buf *codec.Buffer) error {
	engine := p.dest.engine
	b, err := newBatch(&engine.budget, e, messages, buf, engine.maxBodySize)
	if err != nil {
		return err
	}
	if err = p.accept(b); err != nil || p.rejecting {
		b.release(1)
		return err
	}
	p.held = append(p.held, b)
	p.admit()
	return nil
}

func (p *Producer) accept(b *batch) error {
	if p.stream == nil {
		p.stream = p.dest.engine.streams.open(streamKey{p.client.access.User(), b.First.Stream})
		p.skipTo(b.First.Seq)
	}
	switch {
	case !p.stream.stamp(b):
		return codec.Errorf(codec.CodeProtocol, "a producer's batches must all have the same stream id")
	case b.First.Seq != p.received || b.First.Seq >= everything.end:
		return codec.Errorf(codec.CodeProtocol, "a batch starts at sequence number %d, but the next is %d", b.First.Seq, p.received)
	case b.cost() > p.credit:
		return codec.Errorf(codec.CodeProtocol, "a batch costs %d bytes of credit, but the producer has %d", b.cost(), p.credit)
	}
	p.received += uint64(b.Count)
	p.setCredit(p.credit - b.cost())
	return nil
}

func (p *Producer) skipTo(seq uint64) { p.received, p.published, p.confirmed = seq, seq, seq }

// Skip leaves a gap in the sequence numbers: the next batch starts at next.
func (p *Producer) Skip(next uint64) { p.received = max(p.received, next) }

// Join puts the batches that follow in a transaction, or with nil in none. It
// reports false, and is woken later, while earlier ones wait for room.
func (p *Producer) Join(tx *Transaction) bool {
	if len(p.held) == 0 {
		p.tx = tx
	}
	return p.tx == tx
}

// Resume ends a rejection that the sender has seen. next is the sequence number
// of its next batch.
func (p *Producer) Resume(next uint64) error {
	if !p.rejecting || p.rejection != nil || next < p.received {
		return codec.Errorf(codec.CodeProtocol, "a producer resumes at sequence number %d, with no refusal before that", next)
	}
	p.rejecting = false
	p.skipTo(next)
	return nil
}

// publish takes over b, and hands it to the destination and its routes.
func (p *Producer) publish(b *batch) {
	e := p.dest.engine
	p.published += uint64(b.Count)
	var routes []*destination
	if p.dest.name.Kind == codec.Topic && e.anyRouters.Load() {
		e.naming.RLock() // so that none is deleted before its record
		defer e.naming.RUnlock()
		if routes = p.routes.of(p.dest); len(routes) > 0 {
			b.origin = p.dest.name.Name
		}
	}
	b.retain(1 + len(routes))
	defer b.release(1)

	// Once one batch is journalled, the next must not overtake it. Dedup keys
	// must meet in one table, whoever subscribes, and outlive a restart.
	persistent := b.Persistent && e.store != nil
	anyway := p.uncommitted.Load() > 0 || b.DedupKeys
	if durable := persistent && p.dest.journals(anyway); p.lane == nil || p.lane.priority != b.Priority.Level() || p.lane.durable != durable {
		p.lane = p.dest.lane(b.Priority.Level(), durable)
	}
	var last *publishOp
	var all ops
	if b.publish = p.opFor(p.lane, b); p.lane.durable {
		last = &b.publish
	}
	if last == nil {
		b.publish.apply()
	}
	for _, d := range routes {
		o := p.opFor(d.lane(b.Priority.Level(), persistent && d.journals(anyway)), b)
		if !o.lane.durable {
			o.apply()
			continue
		}
		if last != nil {
			all = append(all, last)
		}
		last = new(o)
	}
	if last != nil {
		p.journal(all, last)
	}
}

// journals reports whether a persistent message has a reader that outlives a restart.
func (d *destination) journals(anyway bool) bool {
	return d.name.Kind == codec.Queue || d.name.Kind == codec.Topic && (anyway || d.durableSubs.Load() > 0)
}

func (p *Producer) opFor(l *lane, b *batch) publishOp {
	o := publishOp{lane: l, batch: b, user: p.stream.user, counted: slices.Contains(p.counted, l.dest)}
	if l.dest.name.Kind.IsTopic() {
		o.sender, o.sifted = p.client.sender, l.dest.sift(b)
	}
	if p.tx != nil {
		o.staging = p.tx.stagingFor(l)
	}
	if b.DedupKeys {
		o.keyTime, o.keyWindow = time.Now().UnixMicro(), max(p.dest.policy().DedupWindow.Microseconds(), 1)
	}
	l.dest.addUnspilled(b.cost())
	return o
}

// journal appends one record, whose last operation confirms it.
func (p *Producer) journal(others ops, last *publishOp) {
	last.producer = p
	if p.tx == nil { // a transaction's commit has its own mark and sync
		last.stream, p.journaled = p.stream, p.published
	}
	p.uncommitted.Add(last.batch.cost())
	var all op = last
	if len(others) > 0 {
		others = append(others, last)
		all = others
	}
	p.dest.engine.store.append(Record{op: all})
}

// commit records that the batch that ends at sequence number end is on disk.
func (p *Producer) commit(end uint64, cost int64) {
	p.uncommitted.Add(-cost)
	raise(&p.committed, end)
	p.wake()
}

// Poll returns what has changed since the last call.
func (p *Producer) Poll() Progress {
	p.admit()
	// Confirms are cumulative, so a batch that needs no sync waits for any
	// earlier one that does.
	confirmed := p.committed.Load()
	if confirmed >= p.journaled {
		confirmed = p.published
	}
	progress := Progress{Confirmed: max(confirmed, p.confirmed), Advanced: confirmed > p.confirmed}
	p.confirmed = progress.Confirmed
	if p.confirmed == p.published {
		progress.Rejection, p.rejection = p.rejection, nil
	}
	if len(p.held) == 0 || p.heldCost < p.ownWindow {
		progress.Credit, progress.Refusal = p.topUp()
	}
	return progress
}

// Close ends a producer that will resend nothing. What it has published is
// still stored, but not what waits for room in a queue.
func (p *Producer) Close() { p.close(true) }

// Abandon is Close for a producer whose connection is lost.
func (p *Producer) Abandon() { p.close(false) }

func (p *Producer) close(forGood bool) {
	d := p.dest
	if len(p.held) > 0 {
		p.reject(codec.Errorf(codec.CodeFull, "a producer closed while %v was at its maximum length", d.name))
	}
	p.stopWaiting()
	p.setCredit(0)
	if p.stream != nil {
		d.engine.streams.close(p.stream, forGood)
	}
	d.engine.budget.addFixed(-producerMemory)
	d.lock()
	defer d.unlock()
	d.producers--
	d.release()
}
