package cluster

import (
	"bufio"
	"context"
	"net"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

func (s *session) acceptAll(streams <-chan net.Conn) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case conn := <-streams:
			s.running.Go(func() { s.serveStream(conn) })
		}
	}
}

func (s *session) serveStream(conn net.Conn) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	h, err := greet(conn, &s.hello)
	if err != nil {
		return // the caller says why
	}
	if h.Snapshot {
		if err := s.receiveSnapshot(conn, h); err != nil && ctx.Err() == nil {
			s.logger.Warn("could not take a snapshot in", "from", nodeOf(h.ID), "error", err)
		}
		return
	}
	s.call(func() { s.callers[h.ID] = h })
	s.running.Go(func() { ping(ctx, conn) })
	for in := bufio.NewReaderSize(conn, 32<<10); ; {
		m, err := readMessage(in)
		if err != nil || m.GetFrom() != h.ID || m.GetType() == pb.MsgSnap {
			return
		}
		select {
		case s.inbox <- m:
		case <-ctx.Done():
			return
		}
	}
}

func ping(ctx context.Context, conn net.Conn) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_, _ = conn.Write([]byte{0}) // if this fails, so does the next read
		}
	}
}
