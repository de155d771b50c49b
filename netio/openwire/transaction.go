package openwire

import (
	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/engine"
)

const transactionMemory = 512

type transaction struct {
	*engine.Transaction
	acked []ackedRange // its consumers hold these until it commits
}

type ackedRange struct {
	consumer    *consumer
	first, last int64 // dispatch numbers
}

var errXA = codec.Errorf(codec.CodeProtocol, "XA transactions are not supported; use a local transaction")

// transaction returns nil for no id. It does not begin one: after a failover,
// what is left of a transaction must not commit without the rest.
func (s *session) transaction(id wire.TransactionID) (*transaction, error) {
	switch t := s.transactions[id.Value]; {
	case id.Type == 0:
		return nil, nil
	case id.Type == wire.TypeXATransactionID:
		return nil, errXA
	case t == nil:
		return nil, codec.Errorf(codec.CodeRolledBack, "transaction %d is not open on this connection", id.Value)
	default:
		return t, nil
	}
}

func (s *session) steerTransaction(info *wire.TransactionInfo, r request) error {
	t, err := s.transaction(info.ID)
	switch {
	case info.ID.Type == wire.TypeXATransactionID:
		s.triedXA = true
		s.conn.Warn("refused an XA transaction")
		return errXA
	case info.ID.Type != wire.TypeLocalTransactionID:
		return errXA
	case info.Op == wire.Begin && t == nil:
		return s.begin(info.ID.Value)
	case info.Op == wire.Begin, info.Op == wire.Rollback && t == nil:
		return nil // failover has replayed it
	case info.Op != wire.Commit && info.Op != wire.Rollback:
		return errXA
	case err != nil:
		return err
	case info.Op == wire.Rollback:
		s.rollBack(info.ID.Value)
		return nil
	}
	s.forgetTransaction(info.ID.Value)
	s.outbox.Commit(t.Transaction, func(err error) {
		if err == nil {
			for _, a := range t.acked {
				a.consumer.forget(a.first, a.last)
			}
		}
		s.answer(r, err)
	})
	return errAnswered
}

func (s *session) begin(number int64) error {
	if err := s.conn.Engine().Reserve(transactionMemory); err != nil {
		return err
	}
	if s.transactions == nil {
		s.transactions = map[int64]*transaction{}
	}
	s.transactions[number] = &transaction{Transaction: s.conn.Client.NewTransaction()}
	return nil
}

func (s *session) forgetTransaction(number int64) {
	delete(s.transactions, number)
	s.conn.Engine().Unreserve(transactionMemory)
}

// rollBack resends nothing: the client redelivers from its own buffer.
func (s *session) rollBack(number int64) {
	s.outbox.Rollback(s.transactions[number].Transaction)
	s.forgetTransaction(number)
}

func (s *session) rollBackAll() {
	for number := range s.transactions {
		s.rollBack(number)
	}
}
