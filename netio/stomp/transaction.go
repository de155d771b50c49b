package stomp

import (
	"cmp"
	"slices"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
)

// transaction remembers what it has settled, which after an abort the client
// may settle again. Its NACKs wait here for the commit.
type transaction struct {
	*engine.Transaction
	id                   string
	acked, dead, retried []sent
	charged              int64
}

func (s *session) transaction(id []byte) (*transaction, error) {
	if t := s.transactions[string(id)]; t != nil {
		return t, nil
	}
	return nil, codec.Errorf(codec.CodeNotFound, "the transaction %.80q has not begun, or has ended", id)
}

func (s *session) begin(f *stomp.Frame) error {
	id, err := required(f, "transaction")
	switch {
	case err != nil:
		return err
	case len(id) > maxIDSize:
		return codec.Errorf(codec.CodeTooLarge, "a transaction's id is longer than %d bytes", maxIDSize)
	case s.transactions[string(id)] != nil:
		return codec.Errorf(codec.CodeInUse, "the transaction %.80q has begun already", id)
	case s.transactions == nil:
		s.transactions = map[string]*transaction{}
	}
	t := &transaction{Transaction: s.conn.Client.NewTransaction(), id: string(id)}
	s.transactions[t.id] = t
	return s.chargeFor(t)
}

func (s *session) chargeFor(t *transaction) error {
	return s.charge(&t.charged, ownMemory+int64(len(t.id))+memoryOf(t.acked)+memoryOf(t.dead)+memoryOf(t.retried))
}

// endTransaction handles COMMIT and ABORT.
func (s *session) endTransaction(f *stomp.Frame) error {
	id, err := required(f, "transaction")
	if err != nil {
		return err
	}
	t, err := s.transaction(id)
	if err != nil {
		return err
	}
	if f.Command == stomp.Abort {
		s.abort(t)
		return nil
	}
	s.forget(t)
	s.outbox.Commit(t.Transaction, s.await(f.Get("receipt") != nil))
	for _, run := range t.acked {
		run.feed.subscription.touch()
	}
	for _, run := range t.dead {
		err = cmp.Or(err, s.reject(run, codec.OutcomeDead, f))
	}
	for _, run := range t.retried {
		err = cmp.Or(err, s.reject(run, codec.OutcomeRetry, f))
	}
	return err
}

func (s *session) abort(t *transaction) {
	s.forget(t)
	s.outbox.Rollback(t.Transaction)
	held := map[*subscription][]sent{}
	for _, run := range slices.Concat(t.acked, t.dead, t.retried) {
		if sub := run.feed.subscription; run.feed.consumer != nil {
			held[sub] = append(held[sub], run)
		}
	}
	for sub, runs := range held {
		sub.unacked.restore(runs)
		sub.touch()
	}
}

func (s *session) forget(t *transaction) {
	delete(s.transactions, t.id)
	_ = s.charge(&t.charged, 0) // giving back cannot fail
}
