package engine

import (
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// Producer publishes one stream of batches to one destination.
type Producer struct {
	dest *destination
	wake func()
	lane *lane // the last one used

	published uint64 // messages, which is also the next sequence number
	journaled uint64 // published, as it stood after the last durable batch
	confirmed uint64
	window

	// The journal's goroutine writes these.
	committed   atomic.Uint64 // journaled, as of the last commit
	uncommitted atomic.Int64  // the cost of the batches in between
}

// Progress is a producer's news.
type Progress struct {
	// Confirmed counts the messages, from the first on, that are safe. It has
	// grown if Advanced is set.
	Confirmed uint64
	Advanced  bool
	// Credit is how many more bytes the producer may send.
	Credit int
	// Refusal, if set, answers the last call to Want.
	Refusal *codec.Error
}

// NewProducer opens a producer with no credit. wake, which must not block, is
// called from any goroutine when [Producer.Poll] has news.
func (e *Engine) NewProducer(to codec.Destination, wake func()) (*Producer, error) {
	d, err := e.use(to, producerMemory)
	if err != nil {
		return nil, err
	}
	d.lock()
	defer d.unlock()
	d.producers++
	return &Producer{dest: d, wake: wake, window: window{size: firstWindow}}, nil
}

// Publish validates a batch and accepts it. It takes over buf, which holds
// messages. The caller then polls: a batch that needs no sync is confirmed at once.
func (p *Producer) Publish(e *codec.Envelope, messages []byte, buf *codec.Buffer) error {
	d, engine := p.dest, p.dest.engine
	b, err := newBatch(&engine.budget, e, messages, buf, engine.maxBodySize)
	if err != nil {
		return err
	}
	if err := p.accept(b); err != nil {
		b.release(1)
		return err
	}
	// A topic has no subscriber that outlives a restart, so nothing to journal.
	durable := e.Persistent && engine.store != nil && d.name.Kind == codec.Queue
	if l := p.lane; l == nil || l.priority != e.Priority.Level() || l.durable != durable {
		p.lane = d.lane(e.Priority.Level(), durable)
	}
	d.addUnspilled(b.cost())
	if !durable {
		d.publish(p.lane, b)
		return nil
	}
	b.publish = publishOp{lane: p.lane, batch: b, producer: p}
	p.journaled = p.published
	p.uncommitted.Add(b.cost())
	engine.store.append(record{op: &b.publish})
	return nil
}

func (p *Producer) accept(b *batch) error {
	if b.First.Seq != p.published {
		return codec.Errorf(codec.CodeProtocol, "a batch starts at sequence number %d, but the next is %d", b.First.Seq, p.published)
	}
	if b.cost() > p.credit {
		return codec.Errorf(codec.CodeProtocol, "a batch costs %d bytes of credit, but the producer has %d", b.cost(), p.credit)
	}
	p.published += uint64(b.Count)
	p.setCredit(p.credit - b.cost())
	return nil
}

// commit records that the batch that ends at sequence number end is on disk.
func (p *Producer) commit(end uint64, cost int64) {
	p.uncommitted.Add(-cost)
	p.committed.Store(end)
	p.wake()
}

// Poll returns what has changed since the last call.
func (p *Producer) Poll() Progress {
	// Confirms are cumulative, so a batch that needs no sync waits for any
	// earlier one that does.
	confirmed := p.committed.Load()
	if confirmed == p.journaled {
		confirmed = p.published
	}
	progress := Progress{Confirmed: max(confirmed, p.confirmed), Advanced: confirmed > p.confirmed}
	p.confirmed = progress.Confirmed
	progress.Credit, progress.Refusal = p.topUp()
	return progress
}

// Close ends the producer. What it has published is still stored.
func (p *Producer) Close() {
	d := p.dest
	p.stopWaiting()
	p.setCredit(0)
	d.engine.budget.addFixed(-producerMemory)
	d.lock()
	defer d.unlock()
	d.producers--
	d.release()
}
