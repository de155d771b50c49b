//go:build linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// cluster is brokers that reach each other through proxies of the test's.
type cluster struct {
	*testing.T
	ctx   context.Context
	abort func(error) // ends the test, from any goroutine
	nodes map[uint64]*broker
	url   string
	held  atomic.Pointer[holdRule]
}

// holdRule picks the bytes that stay in a proxy, on a stream that one node has
// dialled to another. All that follows them waits too.
type holdRule func(from, to uint64, data []byte) bool

func startCluster(t *testing.T, count int, flags ...string) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), sized(2*time.Minute, 30*time.Minute))
	t.Cleanup(cancel)
	ctx, abort := context.WithCancelCause(ctx)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the clients' end:", context.Cause(ctx))
		}
	})
	c := &cluster{T: t, ctx: ctx, abort: abort, nodes: map[uint64]*broker{}}
	c.heal()
	// On a loopback address of its own, nobody takes the port of a node that is down.
	host := fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	var forPeers, forClients []string
	var taken []net.Listener
	for range count {
		taken = append(taken, c.listen(host), c.listen(host))
		forPeers, forClients = append(forPeers, taken[len(taken)-2].Addr().String()), append(forClients, taken[len(taken)-1].Addr().String())
	}
	for i := range count {
		node := uint64(i + 1)
		var peers []string
		for j, address := range forPeers {
			if j != i {
				address = c.proxy(node, uint64(j+1), address)
			}
			peers = append(peers, fmt.Sprint(j+1, "=", address))
		}
		b := newBroker(t, append([]string{"--node", fmt.Sprint(node), "--peers", strings.Join(peers, ",")}, flags...)...)
		b.ctx, b.listen, c.nodes[node] = ctx, forClients[i], b
	}
	for _, ln := range taken {
		must(t, ln.Close())
	}
	t.Cleanup(c.expectNoErrors)
	c.url = "spillway://" + strings.Join(forClients, ",")
	for _, b := range c.nodes {
		b.start()
	}
	return c
}

func (c *cluster) listen(address string) net.Listener {
	ln, err := net.Listen("tcp", address)
	must(c, err)
	context.AfterFunc(c.ctx, func() { _ = ln.Close() })
	return ln
}

func (c *cluster) hold(rule holdRule) { c.held.Store(&rule) }

// heal lets through what was held, however late.
func (c *cluster) heal() { c.hold(func(uint64, uint64, []byte) bool { return false }) }

func (c *cluster) isolate(node uint64) {
	c.hold(func(from, to uint64, _ []byte) bool { return from == node || to == node })
}

// holdEntriesWith stalls replication at a text, and lets heartbeats through.
func (c *cluster) holdEntriesWith(text string) {
	c.hold(func(_, _ uint64, data []byte) bool { return bytes.Contains(data, []byte(text)) })
}

func (c *cluster) proxy(from, to uint64, target string) (address string) {
	pipe := func(dst, src net.Conn) {
		defer dst.Close()
		buf := make([]byte, 64<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = src.Read(buf)
			for (*c.held.Load())(from, to, buf[:n]) && c.ctx.Err() == nil {
				time.Sleep(5 * time.Millisecond)
			}
			if _, failed := dst.Write(buf[:n]); failed != nil {
				err = io.ErrClosedPipe
			}
		}
	}
	ln := c.listen("127.0.0.1:0")
	go func() {
		for in, err := ln.Accept(); err == nil; in, err = ln.Accept() {
			if out, err := net.Dial("tcp", target); err != nil {
				_ = in.Close()
			} else {
				go pipe(in, out)
				go pipe(out, in)
			}
		}
	}()
	return ln.Addr().String()
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || c.ctx.Err() != nil {
			c.Fatalf("gave up waiting until %s: %v", what, context.Cause(c.ctx))
		}
	}
}

// dial tries until there is a leader.
func (c *cluster) dial(ctx context.Context, options ...client.ConnectionOption) (*client.Connection, error) {
	for {
		if conn, err := client.Dial(ctx, c.url, options...); err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (c *cluster) connect() *client.Connection {
	c.Helper()
	conn, err := c.dial(c.ctx)
	must(c, err)
	c.Cleanup(func() { _ = conn.Close() })
	return conn
}

// status returns a node's view if it takes clients, and otherwise nothing.
func (c *cluster) status(node uint64) (status client.ClusterStatus) {
	ctx, cancel := context.WithTimeout(c.ctx, 300*time.Millisecond)
	defer cancel()
	if conn, err := client.Dial(ctx, c.nodes[node].url, client.ReconnectFor(0)); err == nil {
		status, _ = conn.Cluster(ctx)
		_ = conn.Close()
	}
	return status
}

// await returns the status of a leader that passes a test.
func (c *cluster) await(what string, holds func(client.ClusterStatus) bool) (status client.ClusterStatus) {
	c.Helper()
	c.eventually(what, func() bool {
		for node := range c.nodes {
			if status = c.status(node); status.Leader != 0 && holds(status) {
				return true
			}
		}
		return false
	})
	return status
}

// whole waits until every node has a vote, and all that was committed when it began.
func (c *cluster) whole() client.ClusterStatus {
	c.Helper()
	var goal uint64
	return c.await("every node is up to date", func(s client.ClusterStatus) bool {
		if goal == 0 {
			goal = s.Committed
		}
		return len(s.Members) == len(c.nodes) && !slices.ContainsFunc(s.Members, func(m codec.ClusterMember) bool {
			return m.Role == codec.RoleLearner || !m.Connected || m.Lag > 0 && m.Lag+goal > s.Committed
		})
	})
}

func (c *cluster) awaitSuccessor(old client.ClusterStatus) {
	c.Helper()
	c.await("another node leads", func(s client.ClusterStatus) bool { return s.Term > old.Term })
}

func (c *cluster) transfer(to uint64) {
	c.Helper()
	conn := c.connect()
	defer conn.Close()
	c.await(fmt.Sprint("node ", to, " leads"), func(s client.ClusterStatus) bool {
		if s.Leader != to {
			_ = conn.TransferLeadership(c.ctx, to) // it may have fallen behind
		}
		return s.Leader == to
	})
}

// follower returns the node that is so many places after the leader.
func (c *cluster) follower(leader uint64, places int) uint64 {
	return (leader+uint64(places)-1)%uint64(len(c.nodes)) + 1
}

func (c *cluster) wipe(node uint64) {
	c.Helper()
	c.nodes[node].kill()
	must(c, os.RemoveAll(c.nodes[node].dir))
}

// logged returns the lines of all nodes' logs that match.
func (c *cluster) logged(pattern string) (lines []string) {
	for _, b := range c.nodes {
		log, _ := os.ReadFile(b.logPath) // there is none if it never started
		lines = append(lines, regexp.MustCompile(".*(?:"+pattern+").*").FindAllString(string(log), -1)...)
	}
	return lines
}

func (c *cluster) expectNoErrors() {
	if lines := c.logged("ERROR|DATA RACE|panic"); len(lines) > 0 {
		c.Errorf("the nodes logged %d errors, among them:\n%s", len(lines), strings.Join(lines[:min(len(lines), 5)], "\n"))
	}
}
