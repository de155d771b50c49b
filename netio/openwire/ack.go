package openwire

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
)

// The clients of versions up to this one reorder by priority unless told not to.
const lastReorderingVersion = 10

func (s *session) acknowledge(w *workspace, ack *wire.MessageAck, r request) error {
	k := s.consumer(ack.Consumer)
	if k != nil && ack.Type == wire.AckDelivered {
		k.noteDelivered(ack)
		return nil
	}
	if ack.Type == wire.AckDelivered || ack.Type == wire.AckRedelivered {
		return nil
	}
	tx, err := s.transaction(ack.Transaction)
	if err != nil {
		return err
	}
	var covered []int
	known := false
	if k != nil {
		if covered, known = k.coveredBy(ack, w.indexes[:0]); cap(covered) > cap(w.indexes) && cap(covered) <= idleEntries {
			w.indexes = covered
		}
	}
	if !known && tx != nil && !s.isAdvisory(ack.Consumer) {
		tx.Fail(codec.Errorf(codec.CodeRolledBack, "it acknowledges a message that its consumer no longer holds"))
	}
	if len(covered) > 0 {
		k.settle(covered, ack, tx)
	}
	return s.answerAfterSync(r, nil, tx == nil)
}

// numberOf also finds a message that the client has from an earlier connection,
// if it has been dispatched again.
func (k *consumer) numberOf(id *wire.MessageID) (int64, bool) {
	if s := k.session; id.BrokerSequence >= s.firstDispatch && id.BrokerSequence < s.nextDispatch {
		return id.BrokerSequence, true
	}
	if id.Present && k.session.faultTolerant {
		hash := id.Hash()
		if i := slices.IndexFunc(k.entries, func(e entry) bool { return e.hash == hash && e.state != settled }); i >= 0 {
			return k.entries[i].number, true
		}
	}
	return 0, false
}

// coveredBy appends the indexes of the entries that ack is about, and reports
// whether it can tell.
func (k *consumer) coveredBy(ack *wire.MessageAck, indexes []int) ([]int, bool) {
	last, ok := k.numberOf(&ack.Last)
	first := last
	switch {
	case !ok || ack.Type == wire.AckIndividual:
	case ack.First.Present:
		first, ok = k.numberOf(&ack.First)
	case ack.Count != 1:
		first = k.session.firstDispatch
	}
	if !ok {
		return nil, false
	}
	indexes = k.held(indexes, first, last)
	exact := len(indexes) == int(ack.Count)
	if k.mixed && first != last && (!exact || k.session.peer.Version <= lastReorderingVersion) {
		if taken, reordered := k.takenByPriority(first, last, int(ack.Count)); len(taken) <= int(ack.Count) && (reordered || !exact) {
			return taken, true
		}
	}
	// Other messages may have come between those of an earlier connection.
	if stale := ack.Last.BrokerSequence != last || ack.First.Present && ack.First.BrokerSequence != first; stale && !exact {
		return nil, false
	}
	return indexes, true
}

// noteDelivered frees the prefetch of what the application has been given.
func (k *consumer) noteDelivered(ack *wire.MessageAck) {
	last, ok := k.numberOf(&ack.Last)
	if !ok {
		return
	}
	first, _ := k.numberOf(&ack.First)
	// The oldest clients have no other way to say that a message has expired.
	reportsExpiry := k.session.peer.Version == wire.MinVersion && ack.Transaction.Type == 0
	var expired []int
	last = max(first, last)
	for i := k.after(k.deliveredBelow - 1); i < len(k.entries) && k.entries[i].number <= last; i++ {
		e := &k.entries[i]
		if k.advance(e, delivered); reportsExpiry && e.state != settled && e.expiry > 0 && e.expiry < time.Now().UnixMicro() {
			expired = append(expired, i)
		}
	}
	k.deliveredBelow = max(k.deliveredBelow, last+1)
	k.settle(expired, &wire.MessageAck{Type: wire.AckExpired}, nil)
}

// settle passes entries to the engine, in runs.
func (k *consumer) settle(indexes []int, ack *wire.MessageAck, tx *transaction) {
	for len(indexes) > 0 {
		start, n := &k.entries[indexes[0]], 1
		for n < len(indexes) && indexes[n] == indexes[0]+n && k.entries[indexes[n]].source == start.source &&
			k.entries[indexes[n]].tag == start.tag+uint64(n) {
			n++
		}
		to := settled
		// These fail only for tags that the engine has not given.
		switch from, count := k.sources[start.source], uint64(n); {
		case ack.Type == wire.AckPoison:
			reason := cmp.Or(string(ack.PoisonCause.Message), "its consumer gave up on it")
			_ = from.Reject(start.tag, count, codec.OutcomeDead, reason, nil)
		case ack.Type == wire.AckExpired:
			_ = from.Reject(start.tag, count, codec.OutcomeExpired, "", nil)
		case tx == nil:
			_ = from.AckIn(nil, start.tag, count)
		default:
			_ = from.AckIn(tx.Transaction, start.tag, count)
			tx.acked = append(tx.acked, ackedRange{k, start.number, k.entries[indexes[n-1]].number})
			to = delivered
		}
		for _, i := range indexes[:n] {
			k.advance(&k.entries[i], to)
		}
		indexes = indexes[n:]
	}
	k.tidy()
	k.touch()
}
