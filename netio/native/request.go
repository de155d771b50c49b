package native

import (
	"cmp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

const destinationsPerPage = 1000

// timing says when a request that has succeeded is answered.
type timing int

const (
	atOnce    timing = iota
	afterSync        // once all that the engine has accepted is on disk
	byItself         // its handler sees to it
)

func (s *session) request(f codec.Frame) error {
	var req codec.Request
	if err := codec.ParseControl(f, &req); err != nil {
		return err
	}
	if s.conn.Waits().Len()+s.pulls >= maxWaitingReplies {
		return codec.Errorf(codec.CodeLimit, "more than %d requests are waiting for the disk", maxWaitingReplies)
	}
	reply := &codec.Reply{ID: req.ID}
	switch when, err := s.perform(&req, reply); {
	case err != nil:
		reply.Error = codec.AsError(err)
		s.reply(reply)
	case when == atOnce:
		s.reply(reply)
	case when == afterSync:
		s.replyAfterSync(reply, nil)
	}
	return s.conn.CheckUnread()
}

func (s *session) perform(req *codec.Request, reply *codec.Reply) (timing, error) {
	switch req.Op {
	case codec.OpClose:
		if l := s.links[req.Link]; l != nil {
			l.close(req.Seen)
			delete(s.links, req.Link)
		}
		return afterSync, nil
	case codec.OpSync:
		return afterSync, nil
	case codec.OpUnsubscribe:
		return afterSync, s.client.Unsubscribe(req.Subscription)
	case codec.OpReject, codec.OpRecover, codec.OpPull:
		return s.steerConsumer(req, reply)
	case codec.OpCommit, codec.OpRollback, codec.OpMark:
		return s.steerTransaction(req, reply)
	case codec.OpProduce, codec.OpConsume, codec.OpPurge, codec.OpDelete, codec.OpRequeue, codec.OpTemporary:
		destination, err := codec.ParseDestination(req.Destination)
		if err != nil {
			return atOnce, err
		}
		return s.performOn(destination, req, reply)
	case codec.OpCluster:
		return s.steerCluster(req, reply)
	case codec.OpBackup:
		return byItself, s.askForBackup(req)
	case codec.OpEndBackup:
		s.endBackup(errBackupEnded)
	case codec.OpDestinations:
		reply.Destinations, reply.Next = s.conn.Engine().Destinations(s.client.Access(), req.After, destinationsPerPage)
	case codec.OpStats:
		reply.Stats = new(s.conn.Engine().Stats())
		reply.Stats.Version = s.adapter.Version
	default:
		return atOnce, codec.Errorf(codec.CodeProtocol, "unknown request %.40q", req.Op)
	}
	return atOnce, nil
}

func (s *session) performOn(d codec.Destination, req *codec.Request, reply *codec.Reply) (_ timing, err error) {
	switch req.Op {
	case codec.OpPurge:
		reply.Count, err = s.client.Purge(d)
		return afterSync, err
	case codec.OpDelete:
		return afterSync, s.client.Delete(d)
	case codec.OpTemporary:
		return atOnce, s.client.CreateTemporary(d)
	case codec.OpRequeue:
		done := s.replyLater(reply)
		if err := s.client.Requeue(d, req.Selector, func(n int64, err error) { reply.Count = n; done(err) }); err != nil {
			done(err)
		}
		return byItself, nil
	}
	if req.Durable {
		return afterSync, s.openLink(d, req, reply)
	}
	return atOnce, s.openLink(d, req, reply)
}

func (s *session) openLink(d codec.Destination, req *codec.Request, reply *codec.Reply) (err error) {
	if req.Link == 0 || s.links[req.Link] != nil {
		return codec.Errorf(codec.CodeProtocol, "link %d is 0 or already open", req.Link)
	}
	l := &link{session: s, id: req.Link, transaction: req.Transaction}
	l.Value = l
	tx := s.joinTransaction(req.Transaction)
	if req.Op == codec.OpConsume {
		l.consumer, err = s.client.NewConsumer(engine.ConsumerOptions{
			From: d, Selector: req.Selector, Subscription: req.Subscription, Durable: req.Durable, Shared: req.Shared,
			NoLocal: req.NoLocal, Exclusive: req.Exclusive, Browse: req.Browse, Holds: req.Holds, Transaction: tx,
		}, l.wake)
	} else if l.producer, err = s.client.NewProducer(d, tx, l.wake); err == nil {
		reply.Credit = l.producer.Poll().Credit
		s.credit += reply.Credit
	}
	if err != nil {
		s.leaveTransaction(req.Transaction)
		return err
	}
	s.links[l.id] = l
	return nil
}

func (s *session) steerConsumer(req *codec.Request, reply *codec.Reply) (timing, error) {
	l := s.links[req.Link]
	if l == nil || l.consumer == nil {
		var failure *codec.Error
		if l != nil {
			failure = l.failure
		}
		return atOnce, cmp.Or(failure, codec.Errorf(codec.CodeProtocol, "link %d is not an open consumer", req.Link))
	}
	l.touch()
	switch req.Op {
	case codec.OpReject:
		if req.ID == 0 {
			return atOnce, l.consumer.Reject(req.Tag, req.Count, req.Outcome, req.Reason, nil)
		}
		done := s.replyLater(reply)
		if err := l.consumer.Reject(req.Tag, req.Count, req.Outcome, req.Reason, done); err != nil {
			done(err)
		}
		return byItself, nil
	case codec.OpRecover:
		l.consumer.Recover(req.Seen)
		reply.Next = l.consumer.NextTag()
		return atOnce, nil
	}
	l.pulls = append(l.pulls, pull{reply, req.Revoke})
	s.pulls++
	return byItself, nil
}
