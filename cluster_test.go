package spillway_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/internal/freeport"
)

// nodes is a cluster in this process. bench/ has the faults that need processes.
type nodes struct {
	*testing.T
	dir     string
	peers   map[uint64]string
	clients map[uint64]string
	running map[uint64]*spillway.Broker
	adjust  func(*spillway.Config)
}

func newNodes(t *testing.T, count uint64) *nodes {
	t.Parallel()
	c := &nodes{T: t, dir: t.TempDir(), peers: map[uint64]string{}, clients: map[uint64]string{}, running: map[uint64]*spillway.Broker{}}
	for n := range count {
		c.peers[1+n], c.clients[1+n] = must(freeport.Address()), must(freeport.Address())
	}
	t.Cleanup(func() {
		for n := range c.running {
			c.stop(n)
		}
	})
	return c
}

func (c *nodes) path(n uint64) string { return filepath.Join(c.dir, fmt.Sprint(n)) }

func (c *nodes) start(numbers ...uint64) *nodes {
	for _, n := range numbers {
		cfg := spillway.Config{
			DataDir: c.path(n), DiskLimit: 64 << 20, MemoryLimit: 8 << 20, Listen: []string{c.clients[n]},
			Cluster: spillway.Cluster{Node: n, Peers: c.peers, Secret: "a secret of some length"},
			Logger:  slog.New(slog.NewTextHandler(c.Output(), nil)).With("at", n),
		}
		if c.adjust != nil {
			c.adjust(&cfg)
		}
		c.running[n] = must(spillway.Start(cfg))
	}
	return c
}

func (c *nodes) stop(numbers ...uint64) {
	for _, n := range numbers {
		ok(c.T, c.running[n].Close())
		delete(c.running, n)
	}
}

func (c *nodes) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *nodes) dial(options ...client.ConnectionOption) (conn *client.Connection) {
	c.Helper()
	var addresses []string
	for _, address := range c.clients {
		addresses = append(addresses, address)
	}
	c.eventually("there is a leader", func() bool {
		conn, _ = client.Dial(bounded(c.T), "spillway://"+strings.Join(addresses, ","), options...)
		return conn != nil
	})
	c.Cleanup(func() { _ = conn.Close() })
	return conn
}

// settled returns the leader, once so many nodes have a vote and all of the log.
func (c *nodes) settled(conn *client.Connection, voters int) (leader uint64) {
	c.Helper()
	c.eventually(fmt.Sprint(voters, " nodes are up to date"), func() bool {
		status, _ := conn.Cluster(bounded(c.T))
		leader = status.Leader
		return len(status.Members) == voters && !slices.ContainsFunc(status.Members, func(m codec.ClusterMember) bool {
			return m.Role == codec.RoleLearner || !m.Connected || m.Lag > 0
		})
	})
	return leader
}

func (c *nodes) leadWith(conn *client.Connection, node uint64) {
	c.Helper()
	c.eventually(fmt.Sprint("node ", node, " leads"), func() bool {
		status, _ := conn.Cluster(bounded(c.T))
		if status.Leader != node {
			_ = conn.TransferLeadership(bounded(c.T), node) // it may have yet to catch up
		}
		return status.Leader == node
	})
}

func (c *nodes) send(conn *client.Connection, to client.Destination, first, end int) {
	p := must(conn.Session().Producer(bounded(c.T), to))
	for n := first; n < end; n++ {
		ok(c.T, p.SendAsync(bounded(c.T), client.Text(fmt.Sprintf("%-1000d", n))))
	}
	ok(c.T, p.Close())
}

func (c *nodes) expect(conn *client.Connection, from client.Destination, first, end int, options ...client.ConsumerOption) {
	c.Helper()
	consumer := must(conn.Session().Consumer(bounded(c.T), from, options...))
	for n := first; n < end; n++ {
		if got := strings.TrimSpace(string(must(consumer.Receive(bounded(c.T))).Body)); got != fmt.Sprint(n) {
			c.Fatalf("got %s from %v, want %d", got, from, n)
		}
	}
	ok(c.T, consumer.Close())
}

func TestEveryKindOfStateFailsOver(t *testing.T) {
	c := newNodes(t, 3).start(1, 2, 3)
	ctx, conn, prices, later := bounded(t), c.dial(client.ClientID("app")), client.Topic("prices"), client.Queue("later")
	ok(t, must(conn.Session().Consumer(ctx, prices, client.Durable("audit"))).Close())
	c.send(conn, prices, 0, 10)
	c.send(conn, orders, 0, 20_000) // more than the memory holds
	c.expect(conn, orders, 0, 5000)
	keyed := &client.Message{Body: []byte("0"), DedupKey: "k", DeliveryTime: time.Now().Add(time.Hour)}
	ok(t, must(conn.Session().Producer(ctx, later)).Send(ctx, keyed))
	open := conn.Session(client.Transacted())
	ok(t, must(open.Producer(ctx, orders)).Send(ctx, client.Text("uncommitted")))

	c.stop(c.settled(conn, 3))
	if err := open.Commit(ctx); !errors.Is(err, client.ErrRolledBack) {
		t.Errorf("a transaction that was open gave %v", err)
	}
	ok(t, must(conn.Session().Producer(ctx, later)).Send(ctx, keyed))
	c.expect(conn, prices, 0, 10, client.Durable("audit"))
	c.expect(conn, orders, 5000, 20_000)
	for _, d := range must(conn.Destinations(ctx)) {
		if want := map[client.Destination]int64{later: 1}[d.Destination]; d.Backlog != want || d.Delayed != want {
			t.Errorf("%+v is left", d)
		}
	}
}

func TestASingleNodeGrowsAndItsMembersAreReplaced(t *testing.T) {
	c := newNodes(t, 3)
	single := start(t, spillway.Config{DataDir: c.path(2)})
	c.send(must(single.Connect(bounded(t))), orders, 0, 1000)
	ok(t, single.Close())

	conn := c.start(1, 2, 3).dial()
	c.settled(conn, 3)
	c.leadWith(conn, 1)
	c.stop(3)
	ok(t, os.RemoveAll(c.path(3)))
	c.send(conn, orders, 1000, 15_000)
	c.start(3).leadWith(conn, 3)
	c.expect(conn, orders, 0, 500)

	c.peers[4], c.clients[4] = must(freeport.Address()), must(freeport.Address())
	ok(t, c.start(4).dial().AddNode(bounded(t), 4, c.peers[4]))
	c.settled(conn, 4)
	if err := conn.RemoveNode(bounded(t), 3); !errors.Is(err, client.ErrInUse) {
		t.Errorf("removing the leader gave %v", err)
	}
	ok(t, conn.RemoveNode(bounded(t), 2))
	c.stop(2)
	conn = c.dial()
	c.leadWith(conn, 4)
	c.expect(conn, orders, 500, 1000)
	c.settled(conn, 3)
	ok(t, conn.Close())

	c.stop(1, 3, 4)
	if err := refused(t, spillway.Config{DataDir: c.path(1)}); !errors.Is(err, spillway.ErrClustered) {
		t.Errorf("a node's directory, on its own, gave %v", err)
	}
	ok(t, spillway.Detach(c.path(1)))
	c.expect(must(start(t, spillway.Config{DataDir: c.path(1)}).Connect(bounded(t))), orders, 1000, 15_000)
}

func TestALeaderWithoutAMajorityConfirmsNothing(t *testing.T) {
	c := newNodes(t, 3).start(1, 2, 3)
	conn := c.dial(client.ReconnectFor(0))
	leader, p := c.settled(conn, 3), must(conn.Session().Producer(bounded(t), orders))
	followers := slices.DeleteFunc([]uint64{1, 2, 3}, func(n uint64) bool { return n == leader })
	c.stop(followers...)
	if err := p.Send(bounded(t), client.Text("0")); !errors.Is(err, client.ErrUnconfirmed) {
		t.Errorf("a send gave %v", err)
	}
	c.eventually("it tells new clients that there is no leader", func() bool {
		_, err := client.Dial(bounded(t), c.running[leader].URLs()[0])
		return errors.Is(err, client.ErrNotLeader)
	})

	// The others go on without it, and it must forget what only it had.
	c.stop(leader)
	conn = c.start(followers...).dial()
	c.send(conn, orders, 1, 3)
	c.start(leader).leadWith(conn, leader)
	c.expect(conn, orders, 1, 3)
}

func TestALeaderThatCannotSpillHandsOverToANodeThatCan(t *testing.T) {
	c := newNodes(t, 3)
	c.adjust = func(cfg *spillway.Config) { cfg.HoldTimeout = 200 * time.Millisecond }
	conn := c.start(1, 2, 3).dial()
	c.settled(conn, 3)
	c.leadWith(conn, 2)
	var obstacles []string // a directory is in the way of each file that nodes 2 and 3 will try
	for file := range 1000 {
		obstacles = append(obstacles, filepath.Join(c.path(uint64(2+file%2)), fmt.Sprintf("spill-%016x", file/2)))
		ok(t, os.Mkdir(obstacles[file], 0o700))
	}
	p, sent := must(conn.Session().Producer(bounded(t), orders)), 0
	c.eventually("the cluster holds 32 MB", func() bool {
		if err := p.Send(bounded(t), client.Text(fmt.Sprintf("%-200000d", sent))); err == nil {
			sent++
		} else if !errors.Is(err, client.ErrStorage) && !errors.Is(err, client.ErrFull) {
			t.Fatal(err)
		}
		return sent == 160
	})
	c.leadWith(conn, 1) // it does already, unless a busy machine has just caused an election
	c.settled(conn, 3)
	if err := conn.TransferLeadership(bounded(t), 0); err == nil || !strings.Contains(err.Error(), "a disk that works") {
		t.Errorf("a handover to any node, where the others cannot spill: %v", err)
	}

	// A follower may take its 8 MiB and a journal of 16 MiB, and then waits.
	var overview struct {
		MemoryUsed int64 `json:"memory_used"`
	}
	answer := httptest.NewRecorder()
	c.running[3].Handler().ServeHTTP(answer, httptest.NewRequest("GET", "http://localhost/api/v1/overview", nil))
	if ok(t, json.Unmarshal(answer.Body.Bytes(), &overview)); answer.Code != 200 || overview.MemoryUsed > 26<<20 {
		t.Errorf("a follower that cannot spill answers %s", answer.Body)
	}
	for _, path := range obstacles {
		ok(t, os.Remove(path))
	}
	c.leadWith(conn, 3)
	c.expect(conn, orders, 0, sent)
}

func TestNodesWithDifferentSecretsFoundNothing(t *testing.T) {
	c := newNodes(t, 2)
	c.adjust = func(cfg *spillway.Config) { cfg.Cluster.Secret += fmt.Sprint(cfg.Cluster.Node) }
	if _, err := client.Dial(bounded(t), c.start(1, 2).running[1].URLs()[0]); !errors.Is(err, client.ErrNotLeader) || !strings.Contains(err.Error(), "yet to join") {
		t.Errorf("got %v", err)
	}
}
