package engine

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway/codec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func queue(name string) codec.Destination { return codec.Destination{Kind: codec.Queue, Name: name} }
func topic(name string) codec.Destination { return codec.Destination{Kind: codec.Topic, Name: name} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// start opens an engine without Validate, so that limits can be tiny.
func start(t testing.TB, cfg Config) *Engine {
	t.Helper()
	e, err := open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func stop(t testing.TB, e *Engine) {
	t.Helper()
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
}

// patience is long, since it passes only when a test is failing or in a bubble.
const patience = time.Minute

// bell is a wake function that a test can wait on. Helpers act only when it
// has rung, as an adapter does, so a lost wake-up fails the test.
type bell chan struct{}

func newBell() bell  { return make(bell, 1) }
func (b bell) ring() { signal(b) }

func (b bell) rung() bool {
	select {
	case <-b:
		return true
	default:
		return false
	}
}

func (b bell) wait(t testing.TB, what string) {
	t.Helper()
	select {
	case <-b:
	case <-time.After(patience):
		t.Fatalf("never woken while waiting for %s", what)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func syncEngine(t testing.TB, e *Engine) {
	t.Helper()
	done := newBell()
	e.Sync(func(error) { done.ring() })
	done.wait(t, "a sync")
}

// body is size bytes, at least 8, that follow from id.
func body(id uint64, size int) []byte {
	b := make([]byte, max(size, 8))
	for i := range b {
		b[i] = byte(id) + byte(i)
	}
	binary.BigEndian.PutUint64(b, id)
	return b
}

// shape describes a batch. The zero value is one small persistent message.
type shape struct {
	count, size   int
	priority      codec.Priority
	nonPersistent bool
	headers       func(id uint64) codec.Message
}

type sender struct {
	*Producer
	bell      bell
	stream    codec.StreamID
	nextID    uint64
	sent      uint64
	confirmed uint64
	refusal   *codec.Error
}

func newSender(e *Engine, to codec.Destination) *sender { return newSenderIn(e, to, nil) }

func newSenderIn(e *Engine, to codec.Destination, tx *Transaction) *sender {
	s := &sender{bell: newBell()}
	binary.BigEndian.PutUint64(s.stream[:], rand.Uint64())
	s.Producer = must(connect(e).NewProducer(to, tx, s.bell.ring))
	s.poll()
	return s
}

func (s *sender) poll() {
	progress := s.Poll()
	s.confirmed = progress.Confirmed
	if progress.Refusal != nil {
		s.refusal = progress.Refusal
	}
}

func (s *sender) encode(sh shape) []byte {
	var data []byte
	for i := range uint64(max(sh.count, 1)) {
		var headers codec.Headers
		if sh.headers != nil {
			headers = must(codec.EncodeHeaders(nil, new(sh.headers(s.nextID+i))))
		}
		data = codec.AppendMessage(data, body(s.nextID+i, sh.size), headers)
	}
	return data
}

// ask reports whether there is credit for data, and asks for it if not.
func (s *sender) ask(data []byte) bool {
	cost := len(data) + codec.BatchOverhead
	if s.Credit() < cost {
		s.refusal = nil
		must(0, s.Want(int64(cost), 0))
		s.poll()
	}
	return s.Credit() >= cost
}

func (s *sender) publish(sh shape, data []byte) {
	count := max(sh.count, 1)
	buf := codec.GetBuffer(len(data))
	buf.B = append(buf.B, data...)
	envelope := codec.Envelope{
		First: codec.ID{Stream: s.stream, Seq: s.sent}, Count: count,
		Timestamp: time.Now().UnixMicro(), Priority: sh.priority, Persistent: !sh.nonPersistent,
	}
	must(0, s.Publish(&envelope, buf.B, buf))
	s.sent += uint64(count)
	s.nextID += uint64(count)
	s.poll()
}

// trySend waits for credit, and returns any refusal.
func (s *sender) trySend(t testing.TB, sh shape) *codec.Error {
	t.Helper()
	data := s.encode(sh)
	for s.ask(data); s.Credit() < len(data)+codec.BatchOverhead; s.poll() {
		if s.refusal != nil {
			return s.refusal
		}
		s.bell.wait(t, "credit")
	}
	s.publish(sh, data)
	return nil
}

// send publishes n batches and waits for their confirms.
func (s *sender) send(t testing.TB, n int, sh shape) {
	t.Helper()
	for range n {
		if err := s.trySend(t, sh); err != nil {
			t.Fatal(err)
		}
	}
	s.flush(t)
}

func (s *sender) flush(t testing.TB) {
	t.Helper()
	for ; s.confirmed < s.sent; s.poll() {
		s.bell.wait(t, "a confirm")
	}
}

// fillUp sends until it is refused.
func (s *sender) fillUp(t testing.TB, sh shape) *codec.Error {
	t.Helper()
	for range 1 << 20 {
		if err := s.trySend(t, sh); err != nil {
			s.flush(t)
			return err
		}
	}
	t.Fatal("never refused")
	return nil
}

type received struct {
	id, tag      uint64
	redeliveries int
}

type receiver struct {
	*Consumer
	t       testing.TB
	bell    bell
	inbox   []received
	inspect func(id uint64, m *codec.Message) // may be nil
}

func newReceiver(t testing.TB, e *Engine, from codec.Destination) *receiver {
	return newReceiverWith(t, e, ConsumerOptions{From: from})
}

func newReceiverWith(t testing.TB, e *Engine, o ConsumerOptions) *receiver {
	r := &receiver{t: t, bell: newBell()}
	r.Consumer = must(connect(e).NewConsumer(o, r.bell.ring))
	return r
}

func (r *receiver) Full() bool { return false }

func (r *receiver) Deliver(d Delivery) {
	defer d.Hold.Release()
	var decoder codec.Decoder
	decoder.Reset(&d.Delivery, codec.Destination{})
	for i := range uint64(d.Count) {
		var m codec.Message
		must(0, decoder.Next(&m))
		id := binary.BigEndian.Uint64(m.Body)
		if string(m.Body) != string(body(id, len(m.Body))) {
			r.t.Errorf("message %d has the wrong body", id)
		}
		if r.inspect != nil {
			r.inspect(id, &m)
		}
		r.inbox = append(r.inbox, received{id, d.Tag + i, d.Redeliveries})
	}
	if decoder.Remaining() != 0 {
		r.t.Errorf("%d bytes follow a delivery's messages", decoder.Remaining())
	}
}

// grant gives credit and takes what is there now.
func (r *receiver) grant(n int) error {
	r.Grant(int64(n), math.MaxInt32)
	return r.Dispatch(r)
}

func (r *receiver) tryTake(n int) ([]received, error) {
	r.t.Helper()
	err := r.grant(n)
	for ; err == nil && len(r.inbox) < n; err = r.Dispatch(r) {
		r.bell.wait(r.t, "a delivery")
	}
	taken := r.inbox
	r.inbox = nil
	return taken, err
}

// take waits for n messages.
func (r *receiver) take(n int) []received {
	r.t.Helper()
	taken, err := r.tryTake(n)
	if err != nil {
		r.t.Fatal(err)
	}
	return taken
}

func (r *receiver) ack(messages ...received) {
	for i := 0; i < len(messages); {
		n := 1
		for i+n < len(messages) && messages[i+n].tag == messages[i].tag+uint64(n) {
			n++
		}
		must(0, r.Ack(messages[i].tag, uint64(n)))
		i += n
	}
}

// expect takes and acknowledges the messages from id first up to end, in order.
func (r *receiver) expect(first, end uint64) {
	r.t.Helper()
	for first < end {
		taken := r.take(int(min(end-first, 500)))
		for _, m := range taken {
			if m.id != first {
				r.t.Fatalf("got message %d, want %d", m.id, first)
			}
			first++
		}
		r.ack(taken...)
	}
}

func ids(messages []received) []uint64 {
	var list []uint64
	for _, m := range messages {
		list = append(list, m.id)
	}
	return list
}

func backlog(e *Engine, name codec.Destination) int64 { return e.destination(name).info().Backlog }

// checkEmpty checks that an engine with nothing unsettled and no open
// producer holds nothing.
func checkEmpty(t testing.TB, e *Engine) {
	t.Helper()
	eventually(t, "no batch or spill file is left", func() bool {
		return e.budget.used.Load() == 0 && (e.store == nil || e.store.spill.Size() == 0)
	})
	if promised, unspilled := e.budget.promised.Load(), e.budget.unspilled.Load(); promised != 0 || unspilled != 0 {
		t.Fatalf("%d bytes are still promised and %d unspilled", promised, unspilled)
	}
	for d := range e.destinations() {
		d.lock()
		resident := d.resident
		d.unlock()
		if info := d.info(); info.Backlog != 0 || d.held.Load() != 0 || resident != 0 {
			t.Fatalf("%v has a backlog of %d, holds %d bytes and has %d in memory", d.name, info.Backlog, d.held.Load(), resident)
		}
	}
}

func connect(e *Engine) *Client { return must(e.Connect(ClientOptions{Wake: func() {}})) }
