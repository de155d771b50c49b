//go:build linux

package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
)

// A body is its number and then a stretch of noise that the number picks, so
// that a consumer can check every byte.
const numberSize = 8

var noise = func() []byte {
	b := make([]byte, MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func filler(number int, bodySize size) []byte { return noise[number%65521:][:bodySize-numberSize] }

// numbered rewrites m's body.
func numbered(m *client.Message, number int, bodySize size) *client.Message {
	m.Body = append(binary.LittleEndian.AppendUint64(m.Body[:0], uint64(number)), filler(number, bodySize)...)
	return m
}

func numberOf(m *client.Message, bodySize size) (int, error) {
	if size(len(m.Body)) == bodySize {
		if number := int(binary.LittleEndian.Uint64(m.Body)); number >= 0 && bytes.Equal(m.Body[numberSize:], filler(number, bodySize)) {
			return number, nil
		}
	}
	return 0, fmt.Errorf("message %v has a damaged body of %d bytes", m.ID, len(m.Body))
}

// traffic is the messages numbered from 0 to count, on one destination.
type traffic struct {
	dest          client.Destination
	count         int
	bodySize      size
	nonPersistent bool
	// With senders, that many producers take turns, and each awaits every
	// confirm, so a batch is one message. Without, one sends large batches.
	senders int
	// shape, if set, gives message n its headers.
	shape func(m *client.Message, n int)
}

// kibibytes is total bytes of 1 KiB messages for a queue.
func kibibytes(queue string, total size) traffic {
	return traffic{dest: client.Queue(queue), count: int(total / KiB), bodySize: KiB}
}

func (tr traffic) bytes() size { return size(tr.count) * tr.bodySize }

func (tr traffic) streams() int { return max(tr.senders, 1) }

func (tr traffic) rate(d time.Duration) string {
	return fmt.Sprintf("%d messages in %v: %.0f/s, %s", tr.count, d, float64(tr.count)/d.Seconds(), tr.bytes().per(d))
}

// send returns once every message is confirmed.
func (tr traffic) send(ctx context.Context, s *client.Session) error {
	group, ctx := errgroup.WithContext(ctx)
	for stream := range tr.streams() {
		group.Go(func() error {
			p, err := s.Producer(ctx, tr.dest)
			if err != nil {
				return err
			}
			send, m := p.SendAsync, &client.Message{NonPersistent: tr.nonPersistent}
			if tr.senders > 0 {
				send = p.Send
			}
			for n := stream; n < tr.count; n += tr.streams() {
				if tr.shape != nil {
					tr.shape(m, n)
				}
				if err := send(ctx, numbered(m, n, tr.bodySize)); err != nil {
					return fmt.Errorf("sending message %d of %d: %w", n, tr.count, err)
				}
			}
			return p.Close()
		})
	}
	return group.Wait()
}

// receive returns once the consumers have had every message once, whole and in
// each sender's order. It leaves them open.
func (tr traffic) receive(ctx context.Context, consumers ...*client.Consumer) error {
	if tr.count == 0 {
		return nil
	}
	seen := make([]atomic.Uint64, tr.count/64+1)
	var received atomic.Int64
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	var group errgroup.Group
	for _, c := range consumers {
		group.Go(func() error {
			next := make([]int, tr.streams())
			finish(listenUntil(ctx, c, func(m *client.Message) (bool, error) {
				n, err := numberOf(m, tr.bodySize)
				switch bit := uint64(1) << (n % 64); {
				case err != nil:
					return false, err
				case n >= tr.count:
					return false, fmt.Errorf("message %d was never accepted", n)
				case seen[n/64].Or(bit)&bit != 0:
					return false, fmt.Errorf("message %d came twice", n)
				case n < next[n%len(next)]:
					return false, fmt.Errorf("message %d came after %d", n, next[n%len(next)]-1)
				}
				next[n%len(next)] = n + 1
				return received.Add(1) == int64(tr.count), nil
			}))
			return nil
		})
	}
	_ = group.Wait()
	if n := received.Load(); n != int64(tr.count) {
		return fmt.Errorf("after %d of %d messages from %v: %w", n, tr.count, tr.dest, context.Cause(ctx))
	}
	return nil
}

// rejection is a handler's error that fails only its message.
type rejection struct{ error }

// listenUntil listens until handle is done, or returns an error other than a
// rejection. Listen itself would have the message sent again, and go on.
func listenUntil(ctx context.Context, c *client.Consumer, handle func(*client.Message) (done bool, err error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ended bool
	var fault error
	err := c.Listen(ctx, func(m *client.Message) error {
		done, err := handle(m)
		if err != nil && !errors.As(err, new(rejection)) {
			done, fault = true, err
		}
		if done {
			ended = true
			cancel()
		}
		return err
	})
	if ended {
		return fault
	}
	return err
}

func (b *broker) fill(tr traffic) time.Duration {
	b.Helper()
	conn, start := b.connect(), time.Now()
	must(b, tr.send(b.ctx, conn.Session()))
	must(b, conn.Close())
	return since(start)
}

// drain receives tr over that many connections, and returns once the
// acknowledgements are final.
func (b *broker) drain(tr traffic, connections int, options ...client.ConsumerOption) time.Duration {
	b.Helper()
	start := time.Now()
	consumers := make([]*client.Consumer, connections)
	for i := range consumers {
		conn := b.connect()
		defer conn.Close()
		consumers[i] = b.consumer(conn.Session(), tr.dest, options...)
	}
	must(b, tr.receive(b.ctx, consumers...))
	for _, c := range consumers {
		must(b, c.Close())
	}
	return since(start)
}

// firstDelivery starts the broker on a cold cache, and returns how long after
// its launch a consumer has a message. The message goes back to the queue.
func (b *broker) firstDelivery(tr traffic) time.Duration {
	b.Helper()
	b.evictCache()
	b.start()
	conn := b.connect()
	m, err := b.consumer(conn.Session(client.ClientAck()), tr.dest).Receive(b.ctx)
	took := since(b.launched)
	must(b, err)
	if n, err := numberOf(m, tr.bodySize); err != nil || n >= tr.streams() {
		b.Fatalf("the first delivery is message %d: %v", n, err)
	}
	must(b, conn.Close())
	return took
}

// inParallel calls f for each number below n, from that many goroutines.
func inParallel(n, workers int, f func(i int) error) error {
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() (err error) {
			for i := worker; i < n && err == nil; i += workers {
				err = f(i)
			}
			return err
		})
	}
	return group.Wait()
}
