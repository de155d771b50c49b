package native

import (
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

const (
	destinationsPerPage = 1000
	maxWaitingSyncs     = 1 << 14
)

func (s *session) request(f codec.Frame) error {
	var req codec.Request
	if err := codec.ParseControl(f, &req); err != nil {
		return err
	}
	reply := &codec.Reply{ID: req.ID}
	switch req.Op {
	case codec.OpProduce, codec.OpConsume:
		if err := s.openLink(&req, reply); err != nil {
			reply.Error = codec.AsError(err)
		}
	case codec.OpClose:
		if l := s.links[req.Link]; l != nil {
			l.close(req.Seen)
			delete(s.links, req.Link)
		}
		return s.awaitSync(reply)
	case codec.OpSync:
		return s.awaitSync(reply)
	case codec.OpPurge, codec.OpDelete:
		err := s.manage(&req, reply)
		if err == nil {
			return s.awaitSync(reply)
		}
		reply.Error = codec.AsError(err)
	case codec.OpBackup:
		err := s.askForBackup(&req)
		if err == nil {
			return nil
		}
		reply.Error = codec.AsError(err)
	case codec.OpEndBackup:
		s.endBackup(errBackupEnded)
	case codec.OpDestinations:
		reply.Destinations, reply.Next = s.conn.Engine().Destinations(req.After, destinationsPerPage)
	case codec.OpStats:
		stats := s.conn.Engine().Stats()
		stats.Version = s.adapter.Version
		reply.Stats = &stats
	default:
		reply.Error = codec.Errorf(codec.CodeProtocol, "unknown request %.40q", req.Op)
	}
	s.write(reply)
	return s.conn.CheckUnread()
}

func (s *session) manage(req *codec.Request, reply *codec.Reply) error {
	destination, err := codec.ParseDestination(req.Destination)
	switch {
	case err != nil:
	case req.Op == codec.OpPurge:
		reply.Count, err = s.conn.Engine().Purge(destination)
	default:
		err = s.conn.Engine().Delete(destination)
	}
	return err
}

func (s *session) openLink(req *codec.Request, reply *codec.Reply) error {
	if req.Link == 0 || s.links[req.Link] != nil {
		return codec.Errorf(codec.CodeProtocol, "link %d is 0 or already open", req.Link)
	}
	destination, err := codec.ParseDestination(req.Destination)
	if err != nil {
		return err
	}
	l := &link{session: s, id: req.Link}
	l.Value = l
	if req.Op == codec.OpConsume {
		l.consumer, err = s.conn.Engine().NewConsumer(destination, l.wake)
	} else if l.producer, err = s.conn.Engine().NewProducer(destination, l.wake); err == nil {
		reply.Credit = l.producer.Poll().Credit
		s.credit += reply.Credit
	}
	if err == nil {
		s.links[l.id] = l
	}
	return err
}

// syncs holds the requests that wait for the journal. One engine sync at a
// time covers all that had arrived when it began.
type syncs struct {
	waiting []*codec.Reply
	covered int
	outcome atomic.Pointer[error]
}

func (s *session) awaitSync(reply *codec.Reply) error {
	if len(s.syncs.waiting) >= maxWaitingSyncs {
		return codec.Errorf(codec.CodeLimit, "more than %d requests are waiting for the disk", maxWaitingSyncs)
	}
	s.syncs.waiting = append(s.syncs.waiting, reply)
	return nil
}

func (s *session) answerSyncs() {
	for y := &s.syncs; len(y.waiting) > 0; {
		if y.covered == 0 {
			y.covered = len(y.waiting)
			s.conn.Engine().Sync(func(err error) {
				y.outcome.Store(&err)
				s.conn.Wake()
			})
		}
		outcome := y.outcome.Swap(nil)
		if outcome == nil {
			return
		}
		s.answer(y.covered, *outcome)
	}
}

// answer replies to the first n waiting requests.
func (s *session) answer(n int, outcome error) {
	y := &s.syncs
	for _, reply := range y.waiting[:n] {
		if outcome != nil {
			reply.Error = codec.Errorf(codec.CodeStorage, "%v", outcome)
		}
		s.write(reply)
	}
	y.waiting, y.covered = y.waiting[n:], 0
}
