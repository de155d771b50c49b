//go:build linux

package bench

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

var (
	faultNodes       = flag.Int("nodes", 3, "the size of the cluster in the fault test")
	faultSeed        = flag.Uint64("seed", 1, "picks the cluster's faults and their moments")
	faultRounds      = flag.Int("rounds", 0, "how many faults, in place of the usual number")
	faultReplication = flag.String("replication", "sync", "with async, the fault test should find a loss")
)

// fault is done to a cluster that is whole, and undone before it returns.
type fault struct {
	name    string
	inflict func(c *cluster, before client.ClusterStatus, follower uint64, linger func())
}

var faults = []fault{
	{"kill the leader", func(c *cluster, before client.ClusterStatus, _ uint64, linger func()) {
		c.nodes[before.Leader].kill()
		c.awaitSuccessor(before)
		linger()
		c.nodes[before.Leader].start()
	}},
	{"pause the leader", func(c *cluster, before client.ClusterStatus, _ uint64, linger func()) {
		process := c.nodes[before.Leader].cmd.Process
		must(c, process.Signal(syscall.SIGSTOP))
		c.awaitSuccessor(before)
		linger()
		must(c, process.Signal(syscall.SIGCONT))
	}},
	{"cut the leader off", partition(true, true)},
	{"hold what the leader says", partition(true, false)},
	{"hold what the leader is told", partition(false, true)},
	{"kill a follower", func(c *cluster, _ client.ClusterStatus, follower uint64, linger func()) {
		c.nodes[follower].kill()
		linger()
		c.nodes[follower].launch() // and again, as it recovers or catches up
		linger()
		c.nodes[follower].crashAndRestart()
	}},
	{"wipe a follower", func(c *cluster, _ client.ClusterStatus, follower uint64, linger func()) {
		c.wipe(follower)
		c.nodes[follower].start()
		linger() // perhaps into its snapshot
		c.nodes[follower].crashAndRestart()
	}},
	{"transfer", func(c *cluster, _ client.ClusterStatus, follower uint64, _ func()) { c.transfer(follower) }},
	{"kill all", func(c *cluster, _ client.ClusterStatus, _ uint64, _ func()) {
		for _, b := range c.nodes {
			must(c, b.cmd.Process.Kill())
		}
		for _, b := range c.nodes {
			b.crashAndRestart()
		}
	}},
}

func partition(outward, inward bool) func(*cluster, client.ClusterStatus, uint64, func()) {
	return func(c *cluster, before client.ClusterStatus, _ uint64, linger func()) {
		c.hold(func(from, to uint64, _ []byte) bool {
			return outward && from == before.Leader || inward && to == before.Leader
		})
		c.awaitSuccessor(before)
		linger()
		c.heal()
	}
}

func TestFaultsOfAClusterLoseNothing(t *testing.T) {
	shareMachine(t)
	// Small limits make for checkpoints, spills, and followers that are served from the disk.
	c := startCluster(t, *faultNodes, "--memory-limit", "16MiB", "--disk-limit", "128MiB", "--replication", *faultReplication)
	c.whole()
	w := &workload{
		cluster: c, prompt: &flow{dest: client.Queue("prompt")}, deep: &flow{dest: client.Queue("deep"), depth: 20_000},
		in: &flow{dest: client.Queue("in")}, out: &flow{dest: client.Queue("out")},
		events: &flow{dest: client.Topic("events"), options: []client.ConsumerOption{client.SharedDurable("audit")}},
	}
	stopSending, stopReceiving := w.start()

	random, rounds := rand.New(rand.NewPCG(*faultSeed, 1)), cmp.Or(*faultRounds, sized(len(faults), 200))
	linger := func() { time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond)))) }
	var order []int
	for round := range rounds {
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		w.awaitProgress()
		linger()
		f, before := faults[order[0]], c.whole()
		t.Logf("round %d: %s; node %d leads in term %d", round, f.name, before.Leader, before.Term)
		f.inflict(c, before, c.follower(before.Leader, 1+random.IntN(*faultNodes-1)), linger)
		order = order[1:]
	}

	w.awaitProgress()
	stopSending()
	conn := c.connect()
	isEmpty := func() bool {
		all, err := conn.Destinations(c.ctx)
		return err == nil && !slices.ContainsFunc(all, func(d client.DestinationInfo) bool { return d.Backlog > 0 })
	}
	c.eventually("all is consumed", isEmpty)
	stopReceiving()
	confirmed, deliveries, repeats := w.audit()
	for node := range c.nodes {
		if c.transfer(node); !isEmpty() {
			t.Errorf("node %d has messages that were acknowledged", node)
		}
	}
	t.Logf("%d faults on %d nodes: %d sends confirmed, %d commits, %d deliveries, %d repeats, %d snapshots",
		rounds, *faultNodes, confirmed, w.commits.Load(), deliveries, repeats, len(c.logged("from a snapshot")))
}

// start has the first error of a client end the test.
func (w *workload) start() (stopSending, stopReceiving func()) {
	subscriber, err := w.connect().Session().Consumer(w.ctx, w.events.dest, w.events.options...)
	must(w, err)
	must(w, subscriber.Close())
	w.out.newStream()
	w.events.newStream()

	ctx := w.ctx
	receiving, stop := context.WithCancel(ctx)
	all := func(clients ...func() error) (wait func()) {
		done := make(chan struct{}, len(clients))
		for _, run := range clients {
			go func() {
				if err := run(); err != nil {
					w.abort(err)
				}
				done <- struct{}{}
			}()
		}
		return func() {
			w.eventually("the clients have ended", func() bool { return len(done) == len(clients) })
			must(w, context.Cause(ctx))
		}
	}
	producer := func(f *flow, burst int) func() error {
		conn := w.connect()
		return func() error { return w.produce(ctx, conn, f, burst) }
	}
	consumer := func(f *flow, group int) func() error { return func() error { return w.consume(receiving, f, group) } }
	mover := w.connect()
	senders := all(producer(w.prompt, 1), producer(w.prompt, 10), producer(w.deep, 30), producer(w.in, 5), producer(w.events, 3))
	receivers := all(consumer(w.prompt, 7), consumer(w.deep, 300), consumer(w.out, 100), consumer(w.events, 100),
		func() error { return w.move(ctx, receiving, mover) })
	return func() { w.ending.Store(true); senders() }, func() { stop(); receivers() }
}

// awaitProgress waits until every flow has had an acknowledgement confirmed.
func (w *workload) awaitProgress() {
	w.Helper()
	for _, f := range w.flows() {
		before := f.progress()
		w.eventually(f.dest.String()+" moves", func() bool { return f.progress() > before })
	}
}
