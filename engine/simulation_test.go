package engine

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many seeds the simulation runs")
	firstSeed = flag.Uint64("first-seed", 0, "the first of them")
)

// TestSimulation holds the engine to a model through a series of processes,
// each of which ends by Close, a kill or a power loss, on a failing disk.
func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { simulate(t, seed) }) }) {
			return
		}
	}
}

var simulatedDestinations = []codec.Destination{queue("a"), queue("b"), topic("t")}

// fate is what the model knows of one message.
type fate struct {
	to        codec.Destination
	lane      [3]int // messages of one lane are first delivered in order
	durable   bool
	confirmed bool
	delivered bool
	seen      bool // by an application, so a repeat must be marked
	held      bool
	mayBeGone bool // an ack is on its way, or was when a process died
	gone      bool
}

type simSender struct {
	*sender
	to          codec.Destination
	number      int
	unconfirmed []*fate
}

type simReceiver struct {
	*receiver
	from     codec.Destination
	unacked  []received
	expected map[uint64]bool // of a topic: what was published since it subscribed
	lastIn   map[[3]int]uint64
}

type simulation struct {
	t      *testing.T
	rng    *rand.Rand
	fs     *disktest.FS
	cfg    Config
	fates  []*fate // by id
	lastIn map[[3]int]uint64
	opened int

	// Of the running process.
	engine    *Engine
	faults    *faults
	senders   []*simSender
	receivers []*simReceiver
	settling  []*fate
	synced    chan []*fate
}

func simulate(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 1))
	s := &simulation{t: t, rng: rng, fs: disktest.New(), lastIn: map[[3]int]uint64{}}
	s.cfg = Config{MemoryLimit: 192 << 10 << rng.IntN(3), fileSize: 8 << 10 << rng.IntN(3), HoldTimeout: time.Second}
	for range 5 {
		s.process()
	}
	s.fs = s.fs.Crash(rng)
	s.fs.SetCapacity(disktest.Unlimited)
	s.faults = &faults{}
	if err := s.open(); err != nil {
		t.Fatal(err)
	}
	s.drain()
	stop(t, s.engine)
}

func (s *simulation) open() (err error) {
	s.cfg.FS, s.settling, s.synced = s.fs, nil, make(chan []*fate, 1000)
	s.engine, err = open(s.cfg)
	return err
}

func (s *simulation) process() {
	fs := s.fs
	s.faults = injectFaults(fs, s.rng)
	if err := s.open(); err == nil {
		s.work()
	} else if _, damaged := errors.AsType[*disk.DamageError](err); damaged || !s.faults.explain(err) {
		s.t.Fatal(err)
	}
	s.fs = s.faults.die()
	if n := fs.OpenFiles(); n != 0 {
		s.t.Fatalf("%d files are left open", n)
	}
	for _, f := range s.fates {
		f.held, f.gone = false, f.gone || !f.durable
	}
}

func (s *simulation) work() {
	for range s.rng.IntN(120) {
		s.act()
		if s.rng.IntN(3) == 0 {
			time.Sleep(time.Duration(s.rng.Int64N(int64(simulatedOp << s.rng.IntN(8)))))
		}
		s.catchUp()
	}
	switch s.rng.IntN(5) {
	case 0, 1:
		s.faults.die()
	case 2:
		if s.faults.heal() {
			s.drain()
		}
	}
	s.catchUp()
	s.closeLinks()
	if err := s.engine.Close(); err == nil {
		s.finish(s.settling)
	} else if !s.faults.explain(err) {
		s.t.Fatal(err)
	}
}

func (s *simulation) act() {
	anyDestination := pick(s.rng, simulatedDestinations)
	switch n := s.rng.IntN(100); {
	case n < 4 && len(s.senders) < 4 || len(s.senders) == 0:
		s.opened++
		s.senders = append(s.senders, &simSender{sender: newSender(s.engine, anyDestination), to: anyDestination, number: s.opened})
	case n < 50:
		s.send(pick(s.rng, s.senders))
	case n < 51:
		i := s.rng.IntN(len(s.senders))
		s.senders[i].Close()
		s.senders = slices.Delete(s.senders, i, i+1)
	case n < 53:
		s.fs.SetCapacity(s.fs.Used() + s.rng.Int64N(20*s.cfg.fileSize))
	case n < 55:
		s.purge(pick(s.rng, simulatedDestinations[:2]))
	case n < 56:
		s.delete(pick(s.rng, simulatedDestinations[:2]))
	case n < 60:
		s.fs.SetCapacity(disktest.Unlimited)
	case n < 64:
		s.sync()
	case n < 69 && len(s.receivers) < 4 || len(s.receivers) == 0:
		s.subscribe(anyDestination)
	case n < 72:
		r := pick(s.rng, s.receivers)
		s.leave(r, s.rng.Uint64N(r.nextTag+2))
	case n < 84:
		r := pick(s.rng, s.receivers)
		s.deliver(r, r.grant(1<<s.rng.IntN(7)))
	default:
		r := pick(s.rng, s.receivers)
		i := s.rng.IntN(len(r.unacked)+1) * s.rng.IntN(2)
		s.ack(r, i, i+s.rng.IntN(len(r.unacked)-i+1))
	}
}

func pick[T any](rng *rand.Rand, list []T) T { return list[rng.IntN(len(list))] }

func (s *simulation) send(p *simSender) {
	sh := shape{
		count: 1 + s.rng.IntN(1<<s.rng.IntN(4)), size: s.rng.IntN(8 << s.rng.IntN(11)),
		priority: codec.PriorityOf(4 + s.rng.IntN(7)/6), nonPersistent: s.rng.IntN(5) == 0,
	}
	p.nextID = uint64(len(s.fates))
	data := p.encode(sh)
	if !p.ask(data) {
		return
	}
	for range sh.count {
		f := &fate{to: p.to, lane: [3]int{p.number, sh.priority.Level()}, durable: !sh.nonPersistent && p.to.Kind == codec.Queue}
		if f.durable {
			f.lane[2] = 1
		}
		for _, r := range s.receivers {
			if r.from == p.to && r.expected != nil {
				r.expected[uint64(len(s.fates))] = true
			}
		}
		s.fates, p.unconfirmed = append(s.fates, f), append(p.unconfirmed, f)
	}
	p.publish(sh, data)
}

func (s *simulation) subscribe(from codec.Destination) {
	r := &simReceiver{receiver: newReceiver(s.t, s.engine, from), from: from, lastIn: s.lastIn}
	if from.Kind == codec.Topic {
		r.expected, r.lastIn = map[uint64]bool{}, map[[3]int]uint64{}
	}
	s.receivers = append(s.receivers, r)
}

// catchUp does what an adapter would for each wake.
func (s *simulation) catchUp() {
	for _, p := range s.senders {
		if p.bell.rung() {
			p.poll()
		}
		for ; uint64(len(p.unconfirmed)) > p.sent-p.confirmed; p.unconfirmed = p.unconfirmed[1:] {
			p.unconfirmed[0].confirmed = true
		}
	}
	for _, r := range slices.Clone(s.receivers) {
		if r.bell.rung() {
			s.deliver(r, r.Dispatch(r))
		}
	}
	for len(s.synced) > 0 {
		s.finish(<-s.synced)
	}
}

func (s *simulation) deliver(r *simReceiver, err error) {
	for _, m := range r.inbox {
		f := s.fates[m.id]
		first := r.expected != nil || !f.delivered && !f.mayBeGone // a crash may have undone its purge
		switch {
		case f.to != r.from, r.expected != nil && !r.expected[m.id]:
			s.t.Fatalf("message %d for %v was not for this consumer of %v", m.id, f.to, r.from)
		case first && m.id < r.lastIn[f.lane]:
			s.t.Fatalf("message %d came after %d", m.id, r.lastIn[f.lane])
		case r.expected != nil:
			delete(r.expected, m.id)
		case f.gone, f.held:
			s.t.Fatalf("message %d came again: %+v", m.id, *f)
		case f.seen && m.redeliveries == 0:
			s.t.Fatalf("message %d came again unmarked", m.id)
		default:
			f.delivered, f.held, f.mayBeGone = true, true, false
			f.confirmed = true // what a consumer has been shown is as safe as what was confirmed
		}
		if first {
			r.lastIn[f.lane] = m.id
		}
	}
	r.unacked, r.inbox = append(r.unacked, r.inbox...), nil
	if err != nil {
		if !s.faults.any() && codec.AsError(err).Code != codec.CodeSlowConsumer {
			s.t.Fatal(err)
		}
		s.leave(r, math.MaxUint64)
	}
}

func (s *simulation) ack(r *simReceiver, i, j int) {
	for _, m := range r.unacked[i:j] {
		if f := s.fates[m.id]; r.expected == nil {
			f.seen, f.mayBeGone = true, true
			s.settling = append(s.settling, f)
		}
	}
	r.ack(r.unacked[i:j]...)
	r.unacked = slices.Delete(r.unacked, i, j)
}

// purge drops what the engine has committed, which is at least what it has confirmed.
func (s *simulation) purge(name codec.Destination) {
	if _, err := connect(s.engine).Purge(name); err != nil {
		return
	}
	for _, f := range s.fates {
		if f.to == name && !f.held && !f.gone {
			if f.confirmed && !f.mayBeGone {
				s.settling = append(s.settling, f)
			}
			f.mayBeGone = true
		}
	}
}

func (s *simulation) delete(name codec.Destination) {
	if s.rng.IntN(2) == 0 {
		s.closeLinks()
	}
	if connect(s.engine).Delete(name) != nil {
		return
	}
	for _, f := range s.fates {
		if f.to == name && !f.gone {
			f.mayBeGone = true
			s.settling = append(s.settling, f)
		}
	}
}

func (s *simulation) sync() {
	settling, synced := slices.Clone(s.settling), s.synced
	s.engine.Sync(func(err error) {
		if err == nil {
			synced <- settling
		}
	})
}

func (s *simulation) finish(settled []*fate) {
	for _, f := range settled {
		f.gone = true
	}
}

func (s *simulation) leave(r *simReceiver, seen uint64) {
	for _, m := range r.unacked {
		f := s.fates[m.id]
		f.held, f.seen = false, f.seen || m.tag < seen
	}
	r.Close(seen)
	s.receivers = slices.DeleteFunc(s.receivers, func(other *simReceiver) bool { return other == r })
}

func (s *simulation) closeLinks() {
	for _, p := range s.senders {
		p.Close()
	}
	s.senders = nil
	for len(s.receivers) > 0 {
		s.leave(s.receivers[0], math.MaxUint64)
	}
}

// drain checks that, on a healthy disk, everything that is owed arrives, that
// nothing is left behind, and that new messages are taken.
func (s *simulation) drain() {
	time.Sleep(5 * time.Second)
	s.catchUp()
	s.subscribe(queue("a"))
	s.subscribe(queue("b"))
	for _, r := range slices.Clone(s.receivers) {
		s.deliver(r, r.grant(1<<30))
	}
	owed := func() (ids []int) {
		for id, f := range s.fates {
			if f.to.Kind == codec.Queue && f.confirmed && !f.gone && !f.mayBeGone {
				ids = append(ids, id)
			}
		}
		for _, r := range s.receivers {
			for id := range r.expected {
				ids = append(ids, int(id))
			}
		}
		return ids
	}
	for round := 0; len(owed()) > 0 || backlog(s.engine, queue("a"))+backlog(s.engine, queue("b")) > 0; round++ {
		if round == 2000 {
			s.t.Fatalf("messages %v never came; the backlogs are %d and %d", owed(), backlog(s.engine, queue("a")), backlog(s.engine, queue("b")))
		}
		time.Sleep(50 * time.Millisecond)
		s.catchUp()
		for _, r := range s.receivers {
			s.ack(r, 0, len(r.unacked))
		}
	}
	s.closeLinks()
	time.Sleep(3 * time.Second)
	checkEmpty(s.t, s.engine)
	p := newSender(s.engine, topic("afterwards"))
	p.send(s.t, 1, shape{size: 20 << 10})
	p.Close()
}
