package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/spillway-mq/spillway/codec"
)

// Producer sends to one destination. Its messages of one priority and
// delivery mode keep the order of the calls that sent them. After a reconnect
// it resends what was not confirmed, and the broker stores that once.
//
// A broker with no room holds a send back, and in the end refuses it with
// [ErrFull] or [ErrStorage]; the producer stays usable.
type Producer struct {
	endpoint
	stream    codec.StreamID
	onConfirm func(total uint64)
	failFast  bool

	mu    sync.Mutex
	err   error // why sends are refused
	ended error // why no more confirms will come
	down  bool  // between the loss of a wire and its opening on the next
	batches
	confirms
	window
}

// ProducerOption changes a new [Producer].
type ProducerOption func(*Producer)

// OnConfirm calls f with the number of messages that the broker has confirmed
// so far, which are the earliest sent, apart from any that it has refused. f
// runs on the goroutine that reads the connection, so it must be quick and must
// not call the client.
func OnConfirm(f func(total uint64)) ProducerOption { return func(p *Producer) { p.onConfirm = f } }

// FailFast makes a send return [ErrUnreachable], with its message not sent,
// where it would wait for a reconnect to queue it. What was queued before the
// loss is still resent, and waited for.
func FailFast() ProducerOption { return func(p *Producer) { p.failFast = true } }

// Producer opens a producer, and creates the destination if it is new.
func (s *Session) Producer(ctx context.Context, to Destination, options ...ProducerOption) (*Producer, error) {
	if err := to.Validate(); err != nil {
		return nil, err
	}
	p := &Producer{endpoint: s.newEndpoint(codec.OpProduce, to), window: newWindow()}
	_, _ = rand.Read(p.stream[:]) // it never fails
	for _, option := range options {
		option(p)
	}
	if err := s.conn.attach(ctx, p); err != nil {
		return nil, err
	}
	return p, nil
}

// Send returns nil once the broker has confirmed m: a persistent message is
// then on its disk. Concurrent calls share batches and syncs. If the error is
// [ErrUnconfirmed], m may still arrive; after any other, it was not stored.
//
// In a transaction Send does not wait, since [Session.Commit] confirms it.
func (p *Producer) Send(ctx context.Context, m *Message) error {
	t, err := p.enqueue(ctx, m, p.owner.tx == nil)
	if t.wait == nil {
		return err
	}
	return t.await(ctx)
}

// SendAsync queues a copy of m and does not wait for its confirm. It blocks
// while the window of unconfirmed messages, at most a few megabytes, is full.
// A later failure is returned by a later SendAsync, and by Flush or else by the
// Close of the producer, its session or its connection.
func (p *Producer) SendAsync(ctx context.Context, m *Message) error {
	_, err := p.enqueue(ctx, m, false)
	return err
}

// Flush returns nil once everything sent so far is confirmed. If the broker has
// refused some message of SendAsync since the last Flush, it returns the reason.
func (p *Producer) Flush(ctx context.Context) error {
	err := p.drain(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended != nil {
		return p.failure()
	}
	if err == nil {
		err = cmp.Or(p.refusedAsync(), p.err)
		p.refused = refused{}
	}
	return err
}

// drain waits until all sent so far is confirmed or refused.
func (p *Producer) drain(ctx context.Context) error {
	p.mu.Lock()
	if p.seal(); len(p.sealed) == 0 {
		p.mu.Unlock()
		return nil
	}
	last := p.ticket(&p.sealed[len(p.sealed)-1])
	p.mu.Unlock()
	select {
	case <-last.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrUnconfirmed, ctx.Err())
	}
}

// Close refuses further sends, waits up to 30 seconds for what is unconfirmed,
// and returns an error unless everything that was sent is confirmed.
func (p *Producer) Close() error { return closeLink(p) }

func (p *Producer) close(ctx context.Context) error {
	_ = p.drain(ctx)
	p.fail(cmp.Or(ctx.Err(), ErrClosed))
	if closing := p.owner.conn.detach(&p.endpoint, 0); closing != nil {
		_, _ = closing.wait(ctx) // a producer that is gone costs nothing
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inDoubt == 0 {
		return p.refusedAsync()
	}
	return p.failure()
}

var headerScratch = sync.Pool{New: func() any { return new([1024]byte) }}

func (p *Producer) enqueue(ctx context.Context, m *Message, awaited bool) (ticket, error) {
	if !codec.HasHeaders(m) {
		return p.append(ctx, m, codec.Headers{}, awaited)
	}
	scratch := headerScratch.Get().(*[1024]byte)
	defer headerScratch.Put(scratch)
	headers, err := codec.EncodeHeaders(scratch[:], m)
	if err != nil {
		return ticket{}, err
	}
	return p.append(ctx, m, headers, awaited)
}

func (p *Producer) append(ctx context.Context, m *Message, headers codec.Headers, awaited bool) (t ticket, err error) {
	if err := ctx.Err(); err != nil {
		return t, err
	}
	if err := codec.CheckBodySize(len(m.Body), p.owner.conn.MaxBodySize()); err != nil {
		return t, err
	}
	size := codec.MessageSize(m.Body, headers)

	p.mu.Lock()
	b := p.openFor(m)
	if b == nil || !b.takes(size) || !p.covers(size) {
		if b, err = p.makeRoom(ctx, m, size, awaited); err != nil {
			p.mu.Unlock()
			return t, err
		}
	}
	b.buf.B = codec.AppendMessage(b.buf.B, m.Body, headers)
	b.Count++
	p.credit -= size
	if awaited {
		t = p.ticket(b)
	} else {
		b.asyncEnd = b.Count
	}
	p.mu.Unlock()
	return t, nil
}

// makeRoom returns with credit for m and an open batch that takes it. It may
// release mu meanwhile.
func (p *Producer) makeRoom(ctx context.Context, m *Message, size int, awaited bool) (*batch, error) {
	if p.refused.untold && !awaited && p.err == nil {
		p.refused.untold = false
		return nil, p.refusedAsync()
	}
	if err := p.awaitCredit(ctx, size+codec.BatchOverhead); err != nil {
		return nil, err
	}
	if b := p.openFor(m); b != nil {
		if b.takes(size) {
			return b, nil
		}
		p.seal()
	}
	if p.owner.tx != nil {
		p.owner.tx.touched.Store(true)
	}
	p.credit -= codec.BatchOverhead
	p.owner.conn.markDirty(p)
	return p.begin(p.stream, m, size), nil
}

func (p *Producer) gather(w *writeBatch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumes {
		w.small = codec.AppendCounts(w.small, codec.FrameResume, codec.Counts{Link: p.id, A: p.confirmedSeq})
		p.resumes = false
	}
	p.seal()
	// Credit is below zero while a new wire's does not yet cover what must be resent.
	credit := p.credit + p.unwrittenCost()
	for ; p.written < len(p.sealed); p.written++ {
		b := &p.sealed[p.written]
		if credit -= b.cost(); credit < 0 {
			w.small = p.appendResendWant(w.small, p.id, b.cost())
			return
		}
		p.askedToResend = false
		w.small = codec.AppendPublishHeader(w.small, &codec.Publish{Link: p.id, Envelope: b.Envelope, Messages: b.buf.B})
		if w.add(b.buf.B) && !p.lent {
			p.lent, w.lenders = true, append(w.lenders, p)
		}
	}
	w.small = p.appendWant(w.small, p.id)
}

func (p *Producer) resume(reply *codec.Reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = false
	p.grant(reply.Credit)
	p.owner.conn.markDirty(p)
}

func (p *Producer) suspend(loss error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owner.tx != nil {
		p.dropAll(fmt.Errorf("%w: %w", ErrRolledBack, loss))
	}
	p.seal()
	p.written, p.resumes, p.down = 0, false, true
	p.restart(p.unwrittenCost())
	signal(p.granted)
}

func (p *Producer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuseSends(ErrClosed)
}

func (p *Producer) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuseSends(err)
	if p.ended != nil {
		return
	}
	p.ended = err
	if len(p.sealed) > 0 && p.owner.tx != nil {
		p.owner.tx.doom(err)
	} else if len(p.sealed) > 0 {
		p.inDoubt = p.nextSeq - p.boundarySeq
	}
	p.dropAll(fmt.Errorf("%w: %w", ErrUnconfirmed, err))
}

func (p *Producer) refuseSends(err error) {
	p.err = cmp.Or(p.err, err)
	p.seal() // with no open batch, every send meets the error in makeRoom
	signal(p.granted)
}

// failure returns an ended producer's error, with what it leaves in doubt.
func (p *Producer) failure() error {
	if p.inDoubt > 0 {
		return fmt.Errorf("the last %d of %d messages are %w: %w", p.inDoubt, p.nextSeq, ErrUnconfirmed, p.ended)
	}
	return cmp.Or(p.refusedAsync(), p.err)
}
