package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// batchSize is the most that a batch of several messages holds: with the
// headers that the broker adds, it just fills a pooled buffer.
const batchSize = 255 << 10

// Producer sends to one destination. Its messages of one priority and
// delivery mode keep the order of the calls that sent them.
//
// A broker with no room holds a send back, and in the end refuses it with
// [ErrFull] or [ErrStorage]; the producer stays usable. Once the connection is
// lost, every call returns that error.
type Producer struct {
	endpoint
	stream    codec.StreamID
	onConfirm func(total uint64)
	confirmed atomic.Uint64 // written under mu

	mu            sync.Mutex
	err           error // why sends are refused
	ended         error // why no more confirms will come
	sent          uint64
	open          batch   // still taking messages, if it has a buffer
	sealed        []batch // waiting for the writer
	lastBatchSize int
	waits         []wait // by end
	window
}

type batch struct {
	codec.Envelope
	buf *codec.Buffer
}

// wait is shared by all the calls that wait for one batch.
type wait struct {
	batch uint64 // the sequence number of its first message
	end   uint64
	done  chan struct{}
}

// ProducerOption changes a new [Producer].
type ProducerOption func(*Producer)

// OnConfirm calls f with the number of messages that the broker has confirmed
// so far, which are always the earliest sent. f runs on the goroutine that
// reads the connection, so it must be quick and must not call the client.
func OnConfirm(f func(total uint64)) ProducerOption { return func(p *Producer) { p.onConfirm = f } }

// Producer opens a producer, and creates the destination if it is new.
func (s *Session) Producer(ctx context.Context, to Destination, options ...ProducerOption) (*Producer, error) {
	p := &Producer{endpoint: s.newEndpoint(), window: newWindow()}
	_, _ = rand.Read(p.stream[:]) // it never fails
	for _, option := range options {
		option(p)
	}
	reply, err := s.conn.attach(ctx, p, codec.OpProduce, to)
	if err != nil {
		return nil, err
	}
	p.confirm(0, reply.Credit)
	return p, nil
}

// Send returns nil once the broker has confirmed m: a persistent message is
// then on its disk. Concurrent calls share batches and syncs. If the error is
// [ErrUnconfirmed], m may still arrive; after any other, it was not sent.
func (p *Producer) Send(ctx context.Context, m *Message) error {
	w, err := p.enqueue(ctx, m, true)
	if err != nil {
		return err
	}
	return p.await(ctx, w)
}

// SendAsync queues a copy of m and does not wait for its confirm. It blocks
// while the window of unconfirmed messages, at most a few megabytes, is full.
// A later failure is returned by the next call on the producer, and by the
// Close of the producer, its session or its connection.
func (p *Producer) SendAsync(ctx context.Context, m *Message) error {
	_, err := p.enqueue(ctx, m, false)
	return err
}

// Flush returns nil once everything sent so far is confirmed.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	if p.ended != nil || p.sent == p.confirmed.Load() {
		defer p.mu.Unlock()
		return p.failure()
	}
	w := p.waitForAll()
	p.mu.Unlock()
	return p.await(ctx, w)
}

// Close refuses further sends, waits up to 30 seconds for what is unconfirmed,
// and returns an error unless everything that was sent is confirmed.
func (p *Producer) Close() error { return closeLink(p) }

func (p *Producer) close(ctx context.Context) error {
	_ = p.Flush(ctx)
	p.fail(cmp.Or(ctx.Err(), ErrClosed))
	_ = p.owner.conn.detach(ctx, &p.endpoint, 0) // a producer that is gone costs nothing
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sent == p.confirmed.Load() {
		return nil
	}
	return p.failure()
}

var headerScratch = sync.Pool{New: func() any { return new([1024]byte) }}

func (p *Producer) enqueue(ctx context.Context, m *Message, awaited bool) (wait, error) {
	if !codec.HasHeaders(m) {
		return p.append(ctx, m, codec.Headers{}, awaited)
	}
	scratch := headerScratch.Get().(*[1024]byte)
	defer headerScratch.Put(scratch)
	headers, err := codec.EncodeHeaders(scratch[:], m)
	if err != nil {
		return wait{}, err
	}
	return p.append(ctx, m, headers, awaited)
}

func (p *Producer) append(ctx context.Context, m *Message, headers codec.Headers, awaited bool) (w wait, err error) {
	if err := ctx.Err(); err != nil {
		return w, err
	}
	if err := codec.CheckBodySize(len(m.Body), p.owner.conn.welcome.MaxBodySize); err != nil {
		return w, err
	}
	size := codec.MessageSize(m.Body, headers)

	p.mu.Lock()
	if !p.open.takes(m, size) || !p.covers(size) {
		if err := p.makeRoom(ctx, m, size); err != nil {
			p.mu.Unlock()
			return w, err
		}
	}
	p.open.buf.B = codec.AppendMessage(p.open.buf.B, m.Body, headers)
	p.open.Count++
	p.credit -= size
	p.sent++
	if awaited {
		w = p.waitForAll()
	}
	p.mu.Unlock()
	return w, nil
}

func (b *batch) takes(m *Message, size int) bool {
	return b.buf != nil && len(b.buf.B)+size <= min(cap(b.buf.B), batchSize) && b.Count < codec.MaxBatchCount &&
		b.Persistent != m.NonPersistent && b.Priority == m.Priority
}

// makeRoom returns with credit for m and an open batch that takes it. It may
// release mu meanwhile.
func (p *Producer) makeRoom(ctx context.Context, m *Message, size int) error {
	if err := p.awaitCredit(ctx, size+codec.BatchOverhead); err != nil {
		return err
	}
	if p.open.takes(m, size) {
		return nil
	}
	p.seal()
	p.credit -= codec.BatchOverhead
	// A batch that follows a full one is likely to fill too; one that follows
	// a small one should not pin a large buffer.
	p.open = batch{
		Envelope: codec.Envelope{
			First:      codec.ID{Stream: p.stream, Seq: p.sent},
			Timestamp:  time.Now().UnixMicro(),
			Priority:   m.Priority,
			Persistent: !m.NonPersistent,
		},
		buf: codec.GetBuffer(max(size, min(4*(p.lastBatchSize+size), batchSize))),
	}
	p.owner.conn.markDirty(p)
	return nil
}

func (p *Producer) seal() {
	if p.open.buf != nil {
		p.lastBatchSize = len(p.open.buf.B)
		p.sealed = append(p.sealed, p.open)
		p.open.buf = nil
	}
}

func (p *Producer) gather(w *writeBatch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seal()
	for _, b := range p.sealed {
		w.small = codec.AppendPublishHeader(w.small, &codec.Publish{Link: p.id, Envelope: b.Envelope, Messages: b.buf.B})
		w.add(b.buf)
	}
	clear(p.sealed)
	p.sealed = p.sealed[:0]
	w.small = p.appendWant(w.small, p.id)
}

// waitForAll returns a wait that ends when all sent so far is confirmed.
func (p *Producer) waitForAll() wait {
	if n := len(p.waits); n == 0 || p.waits[n-1].batch != p.open.First.Seq {
		p.waits = append(p.waits, wait{batch: p.open.First.Seq, done: make(chan struct{})})
	}
	last := &p.waits[len(p.waits)-1]
	last.end = p.sent
	return *last
}

func (p *Producer) await(ctx context.Context, w wait) error {
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	if p.confirmed.Load() >= w.end {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Errorf("%w: %w", ErrUnconfirmed, cmp.Or(p.ended, ctx.Err()))
}

// failure returns the producer's error, with what it leaves in doubt.
func (p *Producer) failure() error {
	if unconfirmed := p.sent - p.confirmed.Load(); unconfirmed > 0 {
		return fmt.Errorf("the last %d of %d messages are %w: %w", unconfirmed, p.sent, ErrUnconfirmed, p.ended)
	}
	return p.err
}

func (p *Producer) confirm(total uint64, credit int) {
	p.mu.Lock()
	total = min(total, p.sent)
	advanced := total > p.confirmed.Load()
	p.mu.Unlock()
	// The callback runs first, so that it has seen whatever Flush reports.
	if advanced && p.onConfirm != nil {
		p.onConfirm(total)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if advanced {
		p.confirmed.Store(total)
	}
	finished := 0
	for ; finished < len(p.waits) && p.waits[finished].end <= total; finished++ {
		close(p.waits[finished].done)
	}
	p.waits = append(p.waits[:0], p.waits[finished:]...)
	p.grant(credit)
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
	p.ended = cmp.Or(p.ended, err)
	for _, w := range p.waits {
		close(w.done)
	}
	p.waits = nil
}

func (p *Producer) refuseSends(err error) {
	p.err = cmp.Or(p.err, err)
	p.seal() // with no open batch, every send meets the error in makeRoom
	signal(p.granted)
}
