package spillway_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

func TestAClientFindsTheLeaderFromOneFollowerAndKeepsItsAddress(t *testing.T) {
	c := newNodes(t, 3).start(1, 2, 3)
	leader := c.settled(c.dial(), 3)
	follower := leader%3 + 1
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	conn := must(client.Dial(bounded(t), silent.Addr().String()+","+c.clients[follower], client.ClientID("app")))
	defer conn.Close()
	c.send(conn, orders, 0, 10)

	if _, err := c.running[follower].Connect(bounded(t)); !errors.Is(err, client.ErrNotLeader) || !strings.Contains(err.Error(), c.clients[leader]) {
		t.Errorf("an in-process connection to a follower gave %v", err)
	}
	// Only the old leader, which the URL lacks, can now name the new one.
	c.stop(follower)
	c.leadWith(conn, follower%3+1)
	c.expect(conn, orders, 0, 10)
}

// faultySocket drops what is written while it is mute, and what is read while it is deaf.
type faultySocket struct {
	net.Conn
	mute, deaf atomic.Bool
}

func (s *faultySocket) Write(p []byte) (int, error) {
	if s.mute.Load() {
		return len(p), nil
	}
	return s.Conn.Write(p)
}

func (s *faultySocket) Read(p []byte) (int, error) {
	for {
		if n, err := s.Conn.Read(p); !s.deaf.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

func TestACommitWithoutAnAnswerIsResolvedByTheNextLeader(t *testing.T) {
	c := newNodes(t, 3).start(1, 2, 3)
	ctx, watcher := bounded(t), c.dial()
	var socket atomic.Pointer[faultySocket]
	var at atomic.Uint64
	at.Store(c.settled(watcher, 3))
	conn := must(client.Open(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
		s, err := new(net.Dialer).DialContext(ctx, "tcp", c.clients[at.Load()])
		socket.Store(&faultySocket{Conn: s})
		return socket.Load(), err
	}))
	defer conn.Close()
	session := conn.Session(client.Transacted())
	p := must(session.Producer(ctx, orders))
	backlog := func() (n int64) {
		for _, d := range must(watcher.Destinations(ctx)) {
			n += d.Backlog
		}
		return n
	}
	for _, want := range []error{nil, client.ErrRolledBack} {
		ok(t, p.Send(ctx, client.Text("0")))
		ok(t, p.Flush(ctx))
		socket.Load().deaf.Store(true)
		socket.Load().mute.Store(want != nil)
		outcome := make(chan error, 1)
		go func() { outcome <- session.Commit(ctx) }()
		c.eventually("the first commit has taken effect", func() bool { return backlog() == 1 })
		at.Store(at.Load()%3 + 1)
		c.leadWith(watcher, at.Load())
		if err := <-outcome; !errors.Is(err, want) || backlog() != 1 {
			t.Fatalf("got %v and a backlog of %d, want %v and 1", err, backlog(), want)
		}
	}
}
