package cluster

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	linkDepth = 4096
	// An acceptor pings, and a dialer takes silence for a lost connection.
	pingInterval = 250 * time.Millisecond
	linkTimeout  = 8 * pingInterval
	redialAfter  = tick
	// stallTimeout bounds a write, which may be of the largest message.
	stallTimeout = 30 * time.Second
)

// link is the way to one node. Entries have a stream of their own, so that no
// heartbeat waits behind them.
type link struct {
	node             uint64
	address          string
	control, entries chan *pb.Message
	queuedAfter      uint64 // the index that the last entries to be queued follow; the loop's
	cancel           func()
	hello            atomic.Pointer[hello] // while the control stream is up
	upAt             atomic.Pointer[time.Time]
	complained       atomic.Bool
}

// peer returns nil for a nil link too.
func (l *link) peer() *hello {
	if l == nil {
		return nil
	}
	return l.hello.Load()
}

func (l *link) lastUp() time.Time {
	if l.peer() != nil {
		return time.Now()
	}
	return *l.upAt.Load()
}

// relink makes the links those to the members, or before there are any to the peers.
func (s *session) relink() {
	wanted := map[uint64]string{}
	for node, address := range s.cfg.Peers {
		if s.shared.Cluster == 0 {
			wanted[node] = address
		}
	}
	for node, address := range s.joining {
		wanted[node] = address
	}
	for _, m := range s.shared.Members {
		wanted[nodeOf(m.ID)] = s.addressOf(m)
	}
	delete(wanted, s.cfg.Node)
	for node, l := range s.links {
		if wanted[node] != l.address {
			l.cancel()
			delete(s.links, node)
		}
	}
	for node, address := range wanted {
		if s.links[node] == nil {
			s.openLink(node, address)
		}
	}
}

func (s *session) openLink(node uint64, address string) *link {
	ctx, cancel := context.WithCancel(s.ctx)
	l := &link{node: node, address: address, cancel: cancel, control: make(chan *pb.Message, linkDepth/8), entries: make(chan *pb.Message, linkDepth)}
	l.upAt.Store(new(time.Now()))
	s.links[node] = l
	s.running.Go(func() { s.keepUp(ctx, l, l.control) })
	s.running.Go(func() { s.keepUp(ctx, l, l.entries) })
	return l
}

// send never blocks. Raft makes up for what is dropped.
func (s *session) send(m *pb.Message) {
	to := m.GetTo()
	l := s.links[nodeOf(to)]
	if caller := s.callers[to]; l == nil && caller != nil { // this node has yet to learn of that member
		l = s.openLink(nodeOf(to), caller.Address)
	}
	var queue chan *pb.Message // a nil one takes nothing
	switch kind := m.GetType(); {
	case kind == pb.MsgSnap:
		s.startSnapshot(l, m)
		return
	case !s.reaches(to):
	case kind == pb.MsgApp && len(m.GetEntries()) > 0:
		// Raft repeats a probe with each heartbeat, and a stalled stream would keep every copy.
		if m.GetIndex() == l.queuedAfter && len(l.entries) > 0 {
			return
		}
		queue, l.queuedAfter = l.entries, m.GetIndex()
	case kind == pb.MsgApp:
		queue = l.entries
	default:
		queue = l.control
	}
	select {
	case queue <- m:
	default:
		s.raft.ReportUnreachable(to)
	}
}

func (s *session) keepUp(ctx context.Context, l *link, queue chan *pb.Message) {
	for {
		err := s.feed(ctx, l, queue)
		if l.upAt.Store(new(l.lastUp())); queue == l.control {
			l.hello.Store(nil)
			s.call(s.publishStatus)
		}
		// A node that is down, or opening its directory again, is no news at first.
		if ctx.Err() == nil && time.Since(l.lastUp()) > 2*linkTimeout && !l.complained.Swap(true) {
			s.logger.Warn("cannot reach a node", "node", l.node, "address", l.address, "error", err)
		}
		for range len(queue) {
			<-queue
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(redialAfter):
		}
	}
}

// dial returns a stream that is closed when ctx ends.
func (s *session) dial(ctx context.Context, l *link, snapshot bool) (net.Conn, *hello, error) {
	dialing, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	conn, err := s.cfg.Network.Dial(dialing, l.address)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	own := s.hello
	own.Snapshot = snapshot
	h, err := greet(conn, &own)
	if err == nil && nodeOf(h.ID) != l.node {
		err = fmt.Errorf("that is node %d", nodeOf(h.ID))
	}
	return conn, h, err
}

// feed writes messages to one stream, until that fails.
func (s *session) feed(ctx context.Context, l *link, queue chan *pb.Message) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, h, err := s.dial(ctx, l, false)
	if err != nil {
		return err
	}
	if h.URLs = reachable(h.URLs, l.address); queue == l.control {
		if l.hello.Store(h); l.complained.Swap(false) {
			s.logger.Info("reached a node again", "node", l.node)
		}
	} else { // the last stream may have lost entries
		s.call(func() { s.raft.ReportUnreachable(h.ID) })
	}
	s.running.Go(func() {
		var pings [16]byte
		for ctx.Err() == nil {
			_ = conn.SetReadDeadline(time.Now().Add(linkTimeout))
			if _, err := conn.Read(pings[:]); err != nil {
				cancel(err)
			}
		}
	})
	out := bufio.NewWriterSize(conn, 32<<10)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case m := <-queue:
			_ = conn.SetWriteDeadline(time.Now().Add(stallTimeout))
			if err = writeMessage(out, m); err == nil && len(queue) == 0 {
				err = out.Flush()
			}
			if err != nil {
				return err
			}
		}
	}
}
