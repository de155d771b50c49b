//go:build linux

package bench

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/client"
)

// expectWaiting requires that a call does not succeed soon. It may fail otherwise.
func (c *cluster) expectWaiting(what string, call func(context.Context) error) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, 300*time.Millisecond)
	defer cancel()
	if call(ctx) == nil {
		c.Fatalf("%s did not wait for a majority", what)
	}
}

func (c *cluster) expectNoDelivery(to *client.Consumer) {
	c.Helper()
	c.expectWaiting("a delivery", func(ctx context.Context) error {
		_, err := to.Receive(ctx)
		return err
	})
}

func (c *cluster) expectText(from *client.Consumer, want string) {
	c.Helper()
	m, err := from.Receive(c.ctx)
	if must(c, err); string(m.Body) != want {
		c.Fatalf("got %.40q, want %q", m.Body, want)
	}
}

func TestAnAsynchronousLeaderConfirmsOnlyPlainSendsAlone(t *testing.T) {
	shareMachine(t)
	c := startCluster(t, 3, "--replication", "async")
	leader, orders, earlier := c.nodes[c.whole().Leader], client.Queue("orders"), client.Queue("earlier")
	p, consumer := leader.producer(orders), leader.consumer(leader.connect().Session(), orders)
	acking, committing := leader.connect().Session(client.ClientAck()), leader.connect().Session(client.Transacted())
	must(t, leader.producer(earlier).Send(c.ctx, client.Text("earlier")))
	c.expectText(leader.consumer(acking, earlier), "earlier")
	inTransaction, err := committing.Producer(c.ctx, earlier)
	must(t, err)
	must(t, p.Send(c.ctx, client.Text("first"))) // so the next delivery needs no record of its own
	c.expectText(consumer, "first")

	c.holdEntriesWith("only the leader has this")
	must(t, p.Send(c.ctx, client.Text("only the leader has this")))
	c.await("the send is shown to be at risk", func(s client.ClusterStatus) bool { return s.AtRisk > 0 })
	c.expectNoDelivery(consumer)
	c.expectWaiting("an acknowledgement", acking.Acknowledge)
	must(t, inTransaction.SendAsync(c.ctx, client.Text("committed")))
	c.expectWaiting("a commit", committing.Commit)
	time.Sleep(200 * time.Millisecond) // with those three waits, the lag is over its bound of a second
	c.expectWaiting("a send beyond the lag", func(ctx context.Context) error { return p.Send(ctx, client.Text("late")) })

	c.heal()
	c.expectText(consumer, "only the leader has this")
	c.expectText(consumer, "late")
	must(t, committing.Commit(c.ctx))
	c.await("nothing is at risk", func(s client.ClusterStatus) bool { return s.AtRisk == 0 })
}

func TestALeaderThatIsCutOffStopsConfirmingAndDelivering(t *testing.T) {
	shareMachine(t)
	c := startCluster(t, 3)
	before, orders := c.whole(), client.Queue("orders")
	leader := c.nodes[before.Leader]
	p, consumer := leader.producer(orders), leader.consumer(leader.connect().Session(client.ClientAck()), orders, client.Prefetch(0))
	must(t, p.Send(c.ctx, client.Text("0")))
	must(t, p.Send(c.ctx, client.Text("1")))
	c.expectText(consumer, "0")

	c.isolate(before.Leader)
	c.expectWaiting("a send", func(ctx context.Context) error { return p.Send(ctx, client.Text("unconfirmed")) })
	time.Sleep(150 * time.Millisecond) // its lease has ended, but it has yet to step down
	c.expectNoDelivery(consumer)
	c.awaitSuccessor(before)
	if err := p.Flush(c.ctx); !errors.Is(err, client.ErrUnconfirmed) {
		t.Errorf("the send gave %v", err)
	}

	c.heal()
	c.transfer(before.Leader)
	leader.expectBacklog(2)
}

// sendSteadily awaits each confirm, until stop, which returns how many there were.
func (c *cluster) sendSteadily(to client.Destination) (confirmed *atomic.Int64, stop func() int) {
	p, err := c.connect().Session().Producer(c.ctx, to)
	must(c, err)
	var sender errgroup.Group
	var stopped atomic.Bool
	confirmed = new(atomic.Int64)
	sender.Go(func() error {
		for m := new(client.Message); !stopped.Load(); confirmed.Add(1) {
			if err := p.Send(c.ctx, numbered(m, int(confirmed.Load()), KiB)); err != nil {
				return err
			}
		}
		return nil
	})
	return confirmed, func() int {
		stopped.Store(true)
		must(c, sender.Wait())
		return int(confirmed.Load())
	}
}

func TestANewNodeCatchesUpOnABacklogWithinItsMemory(t *testing.T) {
	shareMachine(t)
	limit := 16 * MiB
	c := startCluster(t, 3, "--memory-limit", limit.String(), "--disk-limit", sized(512*MiB, 4*GiB).String())
	backlog, live := kibibytes("backlog", sized(128*MiB, GiB)), kibibytes("live", 0)
	c.whole()
	must(t, backlog.send(c.ctx, c.connect().Session()))
	node := c.follower(c.whole().Leader, 1)
	c.wipe(node)

	_, stop := c.sendSteadily(live.dest)
	start := time.Now()
	c.nodes[node].start()
	c.transfer(node)
	took := since(start)
	live.count = stop()
	t.Logf("with a backlog of %v it led after %v; %d sends were confirmed meanwhile", backlog.bytes(), took, live.count)
	c.expectMemoryWithin(limit)
	c.nodes[node].drain(backlog, 1)
	c.nodes[node].drain(live, 1)
}

func (c *cluster) expectMemoryWithin(limit size) {
	c.Helper()
	for _, b := range c.nodes {
		atMost(c, "a node's peak RSS", b.peakRSS(), limit+b.overhead())
	}
}

func TestAStalledFollowerCostsItsLeaderNoMemory(t *testing.T) {
	shareMachine(t)
	limit := 16 * MiB
	c := startCluster(t, 3, "--memory-limit", limit.String(), "--disk-limit", "512MiB")
	leader := c.whole().Leader
	node := c.follower(leader, 1)
	c.nodes[node].kill()
	must(t, c.nodes[leader].producer(client.Queue("first")).Send(c.ctx, client.Text(strings.Repeat("the stream stalls here", 100_000))))
	c.nodes[leader].fill(kibibytes("orders", 16*MiB))

	c.holdEntriesWith("the stream stalls here")
	c.nodes[node].start()
	time.Sleep(2 * time.Second) // Raft offers the same entries again with each heartbeat
	c.heal()
	c.whole()
	c.expectMemoryWithin(limit)
}

func TestALeaderWhoseDiskFailsHandsOver(t *testing.T) {
	shareMachine(t)
	c, sent := startCluster(t, 3), kibibytes("orders", 0)
	before := c.whole()
	leader := c.nodes[before.Leader]
	limitFiles := func(to uint64) {
		must(t, unix.Prlimit(leader.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: to, Max: unix.RLIM_INFINITY}, nil))
	}
	confirmed, stop := c.sendSteadily(sent.dest)
	c.eventually("sends are confirmed", func() bool { return confirmed.Load() > 0 })
	limitFiles(0)
	c.awaitSuccessor(before)
	sent.count = stop()

	limitFiles(unix.RLIM_INFINITY)
	c.transfer(before.Leader)
	must(t, os.Truncate(leader.logPath, 0)) // it had reason to log errors
	leader.expectBacklog(sent.count)
	leader.drain(sent, 1)
}

func TestSendsResumeAfterTheLeadersDeath(t *testing.T) {
	shareMachine(t)
	c, sent := startCluster(t, 3), kibibytes("orders", 0)
	c.whole()
	confirmed, stop := c.sendSteadily(sent.dest)
	var gaps []time.Duration
	for range sized(1, 20) {
		leader, start := c.nodes[c.whole().Leader], time.Now()
		leader.kill()
		goal := confirmed.Load() + 2 // one confirm may have been on its way
		c.eventually("sends are confirmed", func() bool { return confirmed.Load() >= goal })
		gaps = append(gaps, time.Since(start).Round(time.Millisecond))
		leader.start()
	}
	slices.Sort(gaps)
	t.Logf("from kill -9 to a confirm: median %v, worst %v, of %d", gaps[len(gaps)/2], gaps[len(gaps)-1], len(gaps))
	sent.count = stop()
	leader := c.nodes[c.whole().Leader]
	leader.expectBacklog(sent.count)
	leader.drain(sent, 1)
}

func TestFullLoadCausesNoElection(t *testing.T) {
	if !*full {
		t.Skip("it needs the machine to itself, and -full")
	}
	c := startCluster(t, 3)
	before, start := c.whole(), time.Now()
	var load errgroup.Group
	var total atomic.Int64
	for _, tr := range []traffic{kibibytes("a", 64*MiB), kibibytes("b", 64*MiB), {dest: client.Queue("c"), count: 5000, bodySize: KiB, senders: 50}} {
		leader := c.nodes[before.Leader]
		sending, consumer := leader.connect().Session(), leader.consumer(leader.connect().Session(), tr.dest)
		load.Go(func() (err error) {
			for ; err == nil && time.Since(start) < 20*time.Second; total.Add(int64(tr.count)) {
				var both errgroup.Group
				both.Go(func() error { return tr.send(c.ctx, sending) })
				both.Go(func() error { return tr.receive(c.ctx, consumer) })
				err = both.Wait()
			}
			return err
		})
	}
	err := load.Wait()
	t.Logf("%d messages of 1 KiB in %v", total.Load(), since(start))
	atMost(t, "elections", int(c.whole().Term-before.Term), 0)
	must(t, err)
}
