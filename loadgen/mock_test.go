package loadgen

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/results"
)

// mock is a broker in memory whose faults the test chooses.
type mock struct {
	// tamper returns what a consumer gets in place of the nth message sent.
	tamper func(consumer int, n int64, body []byte) [][]byte
	// delay is how long the nth message takes to arrive.
	delay        func(n int64) time.Duration
	sendTime     time.Duration // for each call of Send
	hangAfter    int64         // Send blocks once it has taken this many
	failAfter    int64         // Send fails once it has taken this many
	noConfirms   bool
	unordered    bool
	refuse       func(n int64) bool // whether the nth message gets a failed confirm
	tellsBacklog bool
	waiting      [][]byte // another sender's messages, there from the start

	mu            sync.Mutex
	spec          driver.Spec
	inboxes       []chan parcel
	opened        int
	sent          int64
	due           []time.Duration // of every message sent
	closed        bool
	bodies        [][]byte
	keys, headers []string
	byDestination map[int]int
}

type parcel struct {
	body    []byte
	arrives time.Time
}

func (m *mock) target() Target {
	return Target{Name: "mock", open: func(_ context.Context, spec driver.Spec) (driver.Broker, error) {
		m.spec, m.byDestination = spec, map[int]int{}
		for range spec.Consumers {
			m.inboxes = append(m.inboxes, make(chan parcel, 1<<16))
		}
		for _, body := range m.waiting {
			m.inboxes[0] <- parcel{body: body}
		}
		return m, nil
	}}
}

func (m *mock) Info() driver.Info {
	return driver.Info{Confirms: !m.noConfirms, Unordered: m.unordered}
}
func (*mock) Spilled(context.Context) (int64, bool) { return 0, false }

func (m *mock) Close() error {
	m.closed = true
	return nil
}

func (m *mock) Producer(_ context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	return &mockProducer{mock: m, confirmed: confirmed}, nil
}

func (m *mock) Consumer(context.Context) (driver.Consumer, error) {
	m.opened++
	return &mockConsumer{inbox: m.inboxes[m.opened-1], delayed: m.delay != nil}, nil
}

type mockProducer struct {
	*mock
	confirmed     func(total, failed uint64)
	total, failed uint64
}

func (*mockProducer) Flush(context.Context) error { return nil }

func (p *mockProducer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	bodies := batch.Bodies
	time.Sleep(p.sendTime)
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, body := range bodies {
		if p.hangAfter > 0 && p.sent == p.hangAfter {
			<-ctx.Done()
			return i, ctx.Err()
		}
		if p.failAfter > 0 && p.sent == p.failAfter {
			return i, errors.New("disk full")
		}
		p.byDestination[batch.Destination]++
		if batch.Keys != nil {
			p.keys = append(p.keys, string(batch.Keys[i]))
		}
		if batch.Headers != nil {
			p.headers = append(p.headers, batch.Headers[i][0].Value)
		}
		if p.refuse != nil && p.refuse(p.sent) {
			p.sent++
			p.failed++
		} else {
			p.route(bytes.Clone(body))
		}
		if p.total++; !p.noConfirms {
			p.confirmed(p.total, p.failed)
		}
	}
	return len(bodies), nil
}

// route deals a queue's messages out seven at a time.
func (m *mock) route(body []byte) {
	n := m.sent
	m.sent++
	_, due := readHeader(body)
	m.due, m.bodies = append(m.due, due), append(m.bodies, body)
	arrives := time.Now()
	if m.delay != nil {
		arrives = arrives.Add(m.delay(n))
	}
	for i, inbox := range m.inboxes {
		if !m.spec.Topic && i != int(n/7)%len(m.inboxes) {
			continue
		}
		bodies := [][]byte{body}
		if m.tamper != nil {
			bodies = m.tamper(i, n, body)
		}
		for _, body := range bodies {
			inbox <- parcel{body, arrives}
		}
	}
}

type mockConsumer struct {
	inbox   chan parcel
	delayed bool
}

func (c *mockConsumer) Buffered() int {
	if c.delayed {
		return 0
	}
	return len(c.inbox)
}

func (c *mockConsumer) Listen(ctx context.Context, handle func([]byte)) error {
	timer, err := newTimer()
	if err != nil {
		return err
	}
	defer timer.close()
	for ctx.Err() == nil {
		select {
		case p := <-c.inbox:
			if wait := time.Until(p.arrives); wait > 0 {
				if err := timer.sleep(wait); err != nil {
					return err
				}
			}
			handle(p.body)
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func mustParse(t testing.TB, yaml string) Scenario {
	t.Helper()
	s, err := parseScenario([]byte(yaml), "")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func play(t testing.TB, target Target, yaml string) results.Run {
	t.Helper()
	run, err := Run(t.Context(), mustParse(t, yaml), target, nil)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// counts is a run's audit, with -1 for what was not measured.
type counts struct{ received, lost, duplicated, reordered, corrupt int64 }

func countsOf(run results.Run) counts {
	value := func(n *int64) int64 {
		if n == nil {
			return -1
		}
		return *n
	}
	return counts{run.Received, value(run.Lost), value(run.Duplicated), value(run.Reordered), run.Corrupt}
}

func (m *mock) Backlog(context.Context) (int64, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sent + 7, m.tellsBacklog
}
