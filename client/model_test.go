package client_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

var (
	modelSeed  = flag.Uint64("model.seed", 1, "the first seed of the model test")
	modelSeeds = flag.Uint64("model.seeds", 4, "how many seeds the model test runs")
)

// source is a place where messages wait: what the broker must have there, and
// what the program must be given.
type source struct {
	from     client.Destination
	options  []client.ConsumerOption
	selects  func(n int) bool
	session  *client.Session
	consumer *client.Consumer
	mode     string

	waiting map[int]bool // to whether it has failed before
	held    map[int]*client.Message
}

// model drives one reconnecting connection, and predicts every answer.
type model struct {
	*rig
	random  *rand.Rand
	line    *line
	sources []*source
	dead    []int
	sent    int
	keys    map[string]bool

	direct, transactional map[client.Destination]*client.Producer
	tx                    *client.Session
	uncommitted           []func()
	doomed                bool
}

func TestRandomMixOfFeaturesCutsAndRestarts(t *testing.T) {
	t.Parallel()
	for seed := *modelSeed; seed < *modelSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			over(t, []string{"tcp", "unix"}[seed%2:][:1], func(r *rig) {
				m := newModel(r, seed)
				for range 500 {
					m.step()
				}
				m.drain()
			}, []setting{noBackOff})
		})
	}
}

func newModel(r *rig, seed uint64) *model {
	m := &model{
		rig: r, random: rand.New(rand.NewPCG(seed, 0)), line: r.line(client.ClientID("model")), keys: map[string]bool{},
		direct: map[client.Destination]*client.Producer{}, transactional: map[client.Destination]*client.Producer{},
	}
	m.tx = m.line.Session(client.Transacted())
	for _, to := range []client.Destination{orders, invoices, prices} {
		m.direct[to], m.transactional[to] = r.producer(m.line.Session(), to), r.producer(m.tx, to)
	}
	all, even, odd := func(int) bool { return true }, func(n int) bool { return n%2 == 0 }, func(n int) bool { return n%2 == 1 }
	m.sources = []*source{
		{from: orders, selects: even, options: []client.ConsumerOption{client.Selector("even")}, mode: "client"},
		{from: orders, selects: odd, options: []client.ConsumerOption{client.Selector("NOT even")}, mode: "individual"},
		{from: invoices, selects: all, mode: "transacted"},
		{from: prices, selects: all, options: []client.ConsumerOption{client.SharedDurable("all")}, mode: "individual"},
		{from: prices, selects: even, options: []client.ConsumerOption{client.Durable("even"), client.Selector("even")}, mode: "client"},
	}
	for _, s := range m.sources {
		s.waiting, s.held = map[int]bool{}, map[int]*client.Message{}
		s.session = map[string]*client.Session{
			"client": m.line.Session(client.ClientAck()), "individual": m.line.Session(client.IndividualAck()), "transacted": m.tx,
		}[s.mode]
		m.open(s)
	}
	return m
}

func (m *model) open(s *source) {
	prefetch := client.Prefetch([]int{0, 1, 5, 1000}[m.random.IntN(4)])
	s.consumer = m.consumer(s.session, s.from, append(slices.Clip(s.options), prefetch)...)
}

func (m *model) step() {
	s := m.sources[m.random.IntN(len(m.sources))]
	switch roll := m.random.IntN(100); {
	case roll < 20:
		m.publish(s.from, roll < 7)
	case roll < 60:
		for range 1 + m.random.IntN(6) {
			m.take(s)
		}
	case roll < 80:
		m.settle(s)
	case roll < 86:
		m.reject(s, roll < 82)
	case roll < 92:
		m.giveBack(s)
	case roll < 96 && s.mode != "transacted":
		m.ok(s.consumer.Close())
		s.fail()
		m.open(s)
	case roll < 99:
		m.disturb(m.line.cut)
	default:
		m.disturb(m.restart)
	}
}

func (m *model) publish(to client.Destination, transacted bool) {
	for range 1 + m.random.IntN(8) {
		n, message := m.sent, numbered(m.sent)
		m.sent++
		message.Priority = client.PriorityOf(3 + m.random.IntN(3))
		message.Properties.Set("even", n%2 == 0)
		arrive := func() {
			for _, s := range m.sources {
				if s.from == to && s.selects(n) {
					s.waiting[n] = false
				}
			}
		}
		switch m.random.IntN(10) {
		case 0:
			message.DeliveryTime, arrive = time.Now().Add(time.Hour), func() {}
		case 1:
			message.Group = fmt.Sprint(n % 3)
		case 2:
			if !transacted {
				// Which of two is the later is defined only within a priority.
				message.DedupKey, message.Priority = fmt.Sprint(to, m.random.IntN(5)), client.Priority{}
			}
		}
		if transacted {
			m.ok(m.transactional[to].Send(m.ctx, message))
			m.uncommitted = append(m.uncommitted, arrive)
			continue
		}
		if m.ok(m.direct[to].SendAsync(m.ctx, message)); message.DedupKey == "" || !m.keys[message.DedupKey] {
			arrive()
		}
		m.keys[message.DedupKey] = true
	}
	if m.random.IntN(15) == 0 {
		m.disturb(m.line.cut) // with sends in flight
	}
	m.ok(m.direct[to].Flush(m.ctx))
}

// take reports whether there was a message.
func (m *model) take(s *source) bool {
	message, err := s.consumer.ReceiveNoWait(m.ctx)
	if m.ok(err); message == nil && len(s.waiting) > 0 && len(s.held) == 0 {
		// While it holds one, the broker may feed it a suspect message alone.
		m.Fatalf("%v with %s acks has nothing, but %v are due", s.from, s.mode, slices.Sorted(maps.Keys(s.waiting)))
	} else if message == nil {
		return false
	}
	n := number(message)
	if failed, due := s.waiting[n]; !due || failed && message.Redeliveries == 0 {
		m.Fatalf("%v with %s acks gave %d with %d redeliveries; due: %t, failed before: %t", s.from, s.mode, n, message.Redeliveries, due, failed)
	}
	delete(s.waiting, n)
	s.held[n] = message
	return true
}

// pick removes one of the messages that s holds.
func (m *model) pick(s *source) *client.Message {
	if len(s.held) == 0 {
		return nil
	}
	n := slices.Sorted(maps.Keys(s.held))[m.random.IntN(len(s.held))]
	defer delete(s.held, n)
	return s.held[n]
}

func (m *model) settle(s *source) {
	switch s.mode {
	case "individual":
		if message := m.pick(s); message != nil {
			m.ok(s.consumer.Ack(m.ctx, message))
		}
	case "client":
		m.ok(s.session.Acknowledge(m.ctx))
		clear(s.held)
	default:
		err := m.tx.Commit(m.ctx)
		if m.doomed {
			m.is(err, client.ErrRolledBack)
		}
		if errors.Is(err, client.ErrRolledBack) && m.doomed {
			s.fail()
		} else {
			m.ok(err)
			for _, arrive := range m.uncommitted {
				arrive()
			}
			clear(s.held)
		}
		m.uncommitted, m.doomed = nil, false
	}
}

func (m *model) reject(s *source, forGood bool) {
	if s.mode != "individual" {
		return
	}
	switch message := m.pick(s); {
	case message == nil:
	case forGood:
		m.ok(s.consumer.DeadLetter(m.ctx, message, "unfit"))
		m.dead = append(m.dead, number(message))
	default:
		m.ok(s.consumer.Reject(m.ctx, message, "later"))
		s.waiting[number(message)] = true
	}
}

func (m *model) giveBack(s *source) {
	if s.fail(); s.mode != "transacted" {
		m.ok(s.session.Recover(m.ctx))
		return
	}
	m.ok(m.tx.Rollback(m.ctx))
	m.uncommitted, m.doomed = nil, false
}

func (s *source) fail() {
	for n := range s.held {
		s.waiting[n] = true
	}
	clear(s.held)
}

func (m *model) disturb(how func()) {
	m.line.survive(how)
	for _, s := range m.sources {
		if s.mode == "transacted" {
			m.doomed = m.doomed || len(s.held) > 0 || len(m.uncommitted) > 0
		} else if s.mode == "client" && len(s.held) > 0 {
			m.is(s.session.Acknowledge(m.ctx), client.ErrUnconfirmed)
		}
		s.fail()
	}
}

func (m *model) drain() {
	for range 2 { // a commit may add to any source
		for _, s := range m.sources {
			for m.settle(s); m.take(s) || len(s.held) > 0; {
				m.settle(s)
			}
		}
	}
	m.disturb(m.restart)
	for _, s := range m.sources {
		m.expectOnly(s.consumer)
	}
	if got, want := slices.Sorted(slices.Values(m.browse(deadLetters))), slices.Sorted(slices.Values(m.dead)); !slices.Equal(got, want) {
		m.Errorf("the dead letters are %v, want %v", got, want)
	}
	m.ok(m.line.Close())
}
