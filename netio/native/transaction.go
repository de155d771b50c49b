package native

import (
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// transaction is kept while it has a link, or anything to commit.
type transaction struct {
	*engine.Transaction
	links int
}

// joinTransaction returns nil for number 0.
func (s *session) joinTransaction(number uint64) *engine.Transaction {
	if number == 0 {
		return nil
	}
	t := s.transactions[number]
	if t == nil {
		if s.transactions == nil {
			s.transactions = map[uint64]*transaction{}
		}
		t = &transaction{Transaction: s.client.NewTransaction()}
		s.transactions[number] = t
	}
	t.links++
	return t.Transaction
}

func (s *session) leaveTransaction(number uint64) {
	if t := s.transactions[number]; t != nil {
		if t.links--; t.links == 0 && t.Idle() {
			delete(s.transactions, number)
		}
	}
}

func (s *session) steerTransaction(req *codec.Request, reply *codec.Reply) (timing, error) {
	mark := engine.Mark{Seq: req.Seq}
	if copy(mark.Stream[:], req.Stream); len(req.Stream) != len(mark.Stream) && (req.Seq > 0 || req.Op == codec.OpMark) {
		return atOnce, codec.Errorf(codec.CodeProtocol, "a stream id has %d bytes", len(mark.Stream))
	}
	if req.Op == codec.OpMark {
		s.replyAfterSync(reply, func() { reply.Count = int64(s.conn.Engine().MarkOf(s.client.Access(), mark.Stream)) })
		return byItself, nil
	}
	t := s.joinTransaction(req.Transaction)
	if t == nil {
		return atOnce, codec.Errorf(codec.CodeProtocol, "a %s needs a transaction's number", req.Op)
	}
	defer s.leaveTransaction(req.Transaction)
	if req.Op == codec.OpRollback {
		// By the sync its sends have left their queues, and any refusal of them is out.
		t.Rollback()
		return afterSync, nil
	}
	t.Commit(mark, s.replyLater(reply))
	return byItself, nil
}
