package driver

import (
	"context"
	"sync"
)

// Message is one message of a [Batch].
type Message struct {
	Destination int
	Body, Key   []byte
	Headers     []Header
}

// Message returns the batch's message i, which shares its memory.
func (b *Batch) Message(i int) Message {
	m := Message{Destination: b.Destination, Body: b.Bodies[i]}
	if b.Keys != nil {
		m.Key = b.Keys[i]
	}
	if b.Headers != nil {
		m.Headers = b.Headers[i]
	}
	return m
}

// batcherBytes ends a Batcher's batch of large messages.
const batcherBytes = 1 << 20

// Batcher is a Producer for a broker that answers for a batch at a time. It uses
// no timer: a message goes out at once, and those sent meanwhile share the next batch.
type Batcher struct {
	// Write sends messages, waits for the broker's answers, and returns how many
	// it refused. It keeps none of their memory, and ends when the Broker closes.
	Write     func([]Message) (failed int, err error)
	Confirmed func(total, failed uint64)
	Limit     int  // the most messages in a batch
	Await     bool // see [Spec.AwaitConfirm]

	// These are the writer's.
	total, failed uint64
	written       copies

	mu      sync.Mutex
	waiting copies
	writing bool
	err     error
	changed chan struct{} // while Send or Flush waits
}

// copies is messages and the memory that they refer to.
type copies struct {
	messages []Message
	bytes    []byte
	headers  []Header
}

func (c *copies) add(m Message) {
	m.Body = keep(&c.bytes, m.Body)
	m.Key = keep(&c.bytes, m.Key)
	m.Headers = keep(&c.headers, m.Headers)
	c.messages = append(c.messages, m)
}

func keep[T any](store *[]T, values []T) []T {
	if values == nil {
		return nil
	}
	*store = append(*store, values...)
	return (*store)[len(*store)-len(values):]
}

// Send implements [Producer].
func (b *Batcher) Send(ctx context.Context, batch *Batch) (int, error) {
	if b.Await {
		for i := range batch.Bodies {
			if err := b.write([]Message{batch.Message(i)}); err != nil {
				return i + 1, err
			}
		}
		return len(batch.Bodies), nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	hasRoom := func() bool { return len(b.waiting.messages) < b.Limit && len(b.waiting.bytes) < batcherBytes }
	for i := range batch.Bodies {
		if err := b.wait(ctx, hasRoom); err != nil {
			return i, err
		}
		b.waiting.add(batch.Message(i))
		if !b.writing {
			b.writing = true
			go b.drain()
		}
	}
	return len(batch.Bodies), nil
}

// Flush implements [Producer].
func (b *Batcher) Flush(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.wait(ctx, func() bool { return !b.writing })
}

// wait releases mu until ready.
func (b *Batcher) wait(ctx context.Context, ready func() bool) error {
	for b.err == nil && !ready() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		changed := make(chan struct{})
		b.changed = changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	return b.err
}

func (b *Batcher) signal() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

func (b *Batcher) drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil && len(b.waiting.messages) > 0 {
		b.waiting, b.written = copies{b.written.messages[:0], b.written.bytes[:0], b.written.headers[:0]}, b.waiting
		b.signal()
		b.mu.Unlock()
		err := b.write(b.written.messages)
		b.mu.Lock()
		b.err = err
	}
	b.writing = false
	b.signal()
}

func (b *Batcher) write(messages []Message) error {
	failed, err := b.Write(messages)
	if err == nil {
		b.total, b.failed = b.total+uint64(len(messages)), b.failed+uint64(failed)
		b.Confirmed(b.total, b.failed)
	}
	return err
}
