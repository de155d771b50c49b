package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/spillway-mq/spillway/engine"
)

// A snapshot is a message and then a backup, on a stream of its own. The
// receiver answers with one byte once it has all of it.

// snapshotRetry is the pause after one that has failed.
const snapshotRetry = time.Second

func (s *session) startSnapshot(l *link, m *pb.Message) {
	to, h := m.GetTo(), l.peer()
	s.running.Go(func() {
		status := raft.SnapshotFailure
		if h == nil || h.ID != to || !h.mayJoin() {
			sleep(s.ctx, snapshotRetry)
		} else if err := s.sendSnapshot(l, m); err == nil {
			status = raft.SnapshotFinish
		} else if s.ctx.Err() == nil {
			s.logger.Warn("could not send a snapshot", "node", l.node, "error", err)
			sleep(s.ctx, snapshotRetry)
		}
		s.call(func() { s.raft.ReportSnapshot(to, status) })
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (s *session) sendSnapshot(l *link, m *pb.Message) error {
	// The engine must have got as far as Raft has said, and may be further.
	for s.log.current().Applied < m.GetSnapshot().GetMetadata().GetIndex() {
		if sleep(s.ctx, time.Millisecond); s.ended() {
			return errUncommitted
		}
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	conn, _, err := s.dial(ctx, l, true)
	if err != nil {
		return err
	}
	backup, err := s.log.replica.Backup(func() { m.Snapshot = s.log.state.snapshot() })
	if err != nil {
		return err
	}
	defer backup.Close()
	stream := patient{conn}
	out := bufio.NewWriterSize(stream, 256<<10)
	if err = writeMessage(out, m); err == nil {
		_, err = io.Copy(out, backup)
	}
	if err = errors.Join(err, out.Flush()); err == nil {
		_, err = stream.Read(make([]byte, 1))
	}
	return err
}

// patient gives each read and write a deadline of its own.
type patient struct{ conn net.Conn }

func (p patient) Read(b []byte) (int, error) {
	_ = p.conn.SetReadDeadline(time.Now().Add(stallTimeout))
	return p.conn.Read(b)
}

func (p patient) Write(b []byte) (int, error) {
	_ = p.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
	return p.conn.Write(b)
}

// staged is a snapshot that is on disk, beside the directory's own files.
type staged struct {
	shared
	seal func(state []byte) error
}

func (s *session) receiveSnapshot(conn net.Conn, from *hello) error {
	if !s.hello.mayJoin() {
		return errors.New("this node has messages of its own")
	}
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if s.ended() { // the files of an earlier one may be waiting to be installed
		return nil
	}
	in := bufio.NewReaderSize(patient{conn}, 256<<10)
	m, err := readMessage(in)
	if err != nil {
		return err
	}
	snapshot := new(staged)
	if err := json.Unmarshal(m.GetSnapshot().GetData(), &snapshot.shared); err != nil {
		return err
	}
	s.logger.Info("catching up from a snapshot", "from", nodeOf(from.ID))
	if err = discardIncoming(s.dir); err == nil {
		snapshot.seal, err = engine.Stage(incoming{s.dir}, in)
	}
	if err == nil {
		_, _ = conn.Write([]byte{0}) // if it does not arrive, the leader only sends another
		if s.offer(m, snapshot) {
			return nil
		}
	}
	return errors.Join(err, discardIncoming(s.dir))
}

// offer reports whether Raft has taken the snapshot, or the session is ending anyway.
func (s *session) offer(m *pb.Message, snapshot *staged) bool {
	declined := make(chan struct{})
	s.call(func() {
		s.staged = snapshot
		s.step(m)
		s.afterReady = func() { close(declined) }
	})
	select {
	case <-declined:
		return false
	case <-s.over:
		return true
	}
}

// install ends the session, and has the staged snapshot replace the directory then.
func (s *session) install() error {
	status, snapshot := s.raft.BasicStatus(), s.staged
	next := state{ID: s.hello.ID, ballot: ballot{status.GetTerm(), status.GetVote()}, shared: snapshot.shared}
	s.finish = func() error {
		if err := snapshot.seal(encode(&next)); err != nil {
			return err
		}
		return beginInstall(s.dir)
	}
	return errReplaced
}
