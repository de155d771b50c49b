package engine

import (
	"errors"
	"flag"
	"fmt"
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

var simulatedDestinations = []codec.Destination{queue("a"), queue("b"), topic("t.x")}

// A reader is a queue or a durable subscription, by name.
var readers = map[string]ConsumerOptions{
	"a":    {From: queue("a")},
	"b":    {From: queue("b")},
	"all":  {From: topic("t.x"), Subscription: "all", Durable: true, Shared: true},
	"even": {From: topic("t.>"), Subscription: "even", Durable: true, Shared: true, Selector: "even"},
	"DLQ":  {From: queue("DLQ")},
}

var readerNames = []string{"a", "b", "all", "even", "DLQ"}

type simulation struct {
	t     *testing.T
	rng   *rand.Rand
	plain bool // whether messages and consumers keep to the ring
	fs    *disktest.FS
	cfg   Config
	model
	opened  int
	resends []*simSender // whose process ended before their confirms came

	// Of the running process.
	engine    *Engine
	faults    *faults
	senders   []*simSender
	receivers []*simReceiver
	tx        *simTransaction
	settling  []*fate
	news      chan func()
}

func simulate(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 1))
	s := &simulation{t: t, rng: rng, plain: rng.IntN(3) == 0, fs: disktest.New(), model: model{lastIn: map[order]uint64{}}}
	s.cfg = Config{
		MemoryLimit: 256 << 10 << rng.IntN(3), fileSize: 8 << 10 << rng.IntN(3), HoldTimeout: time.Second,
		Policies: []Policy{{Destination: queue(">"), MaxDeliveries: 3}, {Destination: topic(">"), MaxDeliveries: 3}},
	}
	s.openHealthy()
	for _, name := range readerNames {
		newReceiverWith(t, s.engine, readers[name]).Close(0)
	}
	stop(t, s.engine)
	for range 5 {
		s.process()
	}
	s.fs = s.fs.Crash(rng)
	s.fs.SetCapacity(disktest.Unlimited)
	s.openHealthy()
	s.drain()
	stop(t, s.engine)
}

func (s *simulation) openHealthy() {
	s.faults = &faults{}
	if err := s.open(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *simulation) open() (err error) {
	s.cfg.FS, s.settling, s.news = s.fs, nil, make(chan func(), 1000)
	if s.engine, err = open(s.cfg); err != nil {
		return err
	}
	s.resolveDoubts(s.engine)
	s.tx = newSimTransaction(s.engine, s.rng)
	return nil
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
	for f := range s.all() {
		f.held, f.gone = false, f.gone || !f.durable
	}
}

func (s *simulation) work() {
	s.resend()
	for range s.rng.IntN(150) {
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
		finish(s.settling)
	} else if !s.faults.explain(err) {
		s.t.Fatal(err)
	}
}

func (s *simulation) act() {
	switch n := s.rng.IntN(120); {
	case n < 4 && len(s.senders) < 4 || len(s.senders) == 0:
		s.openSender(pick(s.rng, simulatedDestinations), s.rng.IntN(3) == 0)
	case n < 50:
		s.send(pick(s.rng, s.senders))
	case n < 51:
		i := s.rng.IntN(len(s.senders))
		s.senders[i].Close()
		s.senders = slices.Delete(s.senders, i, i+1)
	case n < 53:
		s.fs.SetCapacity(s.fs.Used() + s.rng.Int64N(20*s.cfg.fileSize))
	case n < 55:
		s.purge(pick(s.rng, readerNames[:2]))
	case n < 56:
		s.delete(pick(s.rng, readerNames[:2]))
	case n < 60:
		s.fs.SetCapacity(disktest.Unlimited)
	case n < 64:
		s.sync()
	case n < 70:
		s.commit()
	case n < 72:
		s.rollback()
	case n < 74:
		s.churn()
	case n < 81 && len(s.receivers) < 5 || len(s.receivers) == 0:
		s.openAnyReceiver()
	default:
		s.actOn(pick(s.rng, s.receivers))
	}
}

func (s *simulation) actOn(r *simReceiver) {
	i := s.rng.IntN(len(r.unacked)+1) * s.rng.IntN(2)
	j := i + s.rng.IntN(len(r.unacked)-i+1)
	switch n := s.rng.IntN(40); {
	case n < 3:
		s.leave(r, s.rng.Uint64N(r.nextTag+2))
	case n < 18:
		s.deliver(r, r.grant(1<<s.rng.IntN(7)))
	case n < 24 && !s.plain && r.reader != "" && r.reader != "DLQ":
		s.reject(r, i, j)
	default:
		s.ack(r, i, j)
	}
}

func pick[T any](rng *rand.Rand, list []T) T { return list[rng.IntN(len(list))] }

// catchUp does what an adapter would for each wake.
func (s *simulation) catchUp() {
	for _, p := range s.senders {
		if p.bell.rung() {
			p.poll()
		}
		p.noteConfirms()
	}
	for _, r := range slices.Clone(s.receivers) {
		if r.bell.rung() {
			s.deliver(r, r.Dispatch(r))
		}
	}
	for len(s.news) > 0 {
		(<-s.news)()
	}
}

func (s *simulation) sync() {
	settling, news := slices.Clone(s.settling), s.news
	s.engine.Sync(func(err error) {
		if err == nil {
			news <- func() { finish(settling) }
		}
	})
}

// churn makes, replaces and removes a subscription that the model leaves alone.
// It must disturb nothing else.
func (s *simulation) churn() {
	if s.rng.IntN(3) == 0 {
		_ = connect(s.engine).Unsubscribe("churn")
		return
	}
	o := ConsumerOptions{From: topic(pick(s.rng, []string{"t.x", "t.*", "t.>"})), Subscription: "churn", Durable: true}
	newReceiverWith(s.t, s.engine, o).Close(0)
}

func (s *simulation) purge(name string) {
	if _, err := connect(s.engine).Purge(queue(name)); err != nil {
		return
	}
	for f := range s.all() {
		if f.reader == name && !f.held && !f.gone {
			// It drops what is committed, which is at least what is confirmed.
			if f.confirmed && !f.mayBeGone && !f.mayBeDead {
				s.settling = append(s.settling, f)
			}
			f.mayBeGone = true
		}
	}
}

func (s *simulation) delete(name string) {
	if s.rng.IntN(2) == 0 {
		s.closeLinks()
	}
	if connect(s.engine).Delete(queue(name)) != nil {
		return
	}
	s.resends = nil
	for f := range s.all() {
		if f.reader == name && !f.gone {
			if f.mayBeGone = true; !f.mayBeDead {
				s.settling = append(s.settling, f)
			}
		}
	}
}

func (s *simulation) closeLinks() {
	s.rollback()
	for _, p := range s.senders {
		p.Abandon()
		if p.tx == nil && len(p.unconfirmed) > 0 {
			s.resends = append(s.resends, p)
		}
	}
	s.senders = nil
	for len(s.receivers) > 0 {
		s.leave(s.receivers[0], everything.end)
	}
}

// drain checks that, on a healthy disk, everything that is owed arrives, that
// nothing is left behind, and that new messages are taken.
func (s *simulation) drain() {
	time.Sleep(5 * time.Second)
	s.catchUp()
	s.rollback()
	_ = connect(s.engine).Unsubscribe("churn")
	for _, r := range slices.Clone(s.receivers) {
		if r.reader != "" && r.transacted {
			s.leave(r, everything.end)
		}
	}
	for _, name := range readerNames {
		s.openReceiver(name, readers[name])
	}
	for _, r := range slices.Clone(s.receivers) {
		s.deliver(r, r.grant(1<<30))
	}
	left := func() (backlog int64) {
		for d := range s.engine.destinations() {
			backlog += d.info().Backlog
		}
		return backlog
	}
	for round := 0; len(s.owed()) > 0 || left() > 0; round++ {
		if round == 2000 {
			all, _ := s.engine.Destinations(nil, 0, 100)
			s.t.Fatalf("%+v never came; the broker has %+v", s.owed(), all)
		}
		time.Sleep(50 * time.Millisecond)
		s.catchUp()
		for _, r := range slices.Clone(s.receivers) {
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
