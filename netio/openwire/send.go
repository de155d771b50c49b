package openwire

import (
	"cmp"
	"fmt"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

const windowMemory = 64

// ticket is what a message's outcome is owed.
type ticket struct {
	request
	producer linkID
	size     int // that it takes of its producer's window, if any
}

func (s *session) addProducer(info *wire.ProducerInfo) error {
	if len(info.Destination.Name) > 0 {
		all, err := s.names.resolve(info.Destination)
		for _, d := range all {
			err = cmp.Or(err, s.conn.Client.CheckSend(d))
		}
		if err != nil {
			return err
		}
	}
	id := linkID{info.ID.Session, info.ID.Value}
	if info.WindowSize <= 0 || s.windows[id] > 0 {
		return nil
	}
	if err := s.conn.Engine().Reserve(windowMemory); err != nil {
		return err
	}
	if s.windows == nil {
		s.windows = map[linkID]int32{}
	}
	s.windows[id] = info.WindowSize
	return nil
}

func (s *session) removeProducer(id linkID) {
	if s.faultTolerant {
		s.outbox.Forget(s.producerName(id))
	}
	if s.windows[id] > 0 {
		delete(s.windows, id)
		s.conn.Engine().Unreserve(windowMemory)
	}
}

func (s *session) removeProducers(within func(linkID) bool) {
	for id := range s.windows {
		if within(id) {
			s.removeProducer(id)
		}
	}
}

type namedProducer struct {
	id   linkID
	name string
}

func (s *session) producerName(id linkID) string {
	if last := s.lastProducer; last.id != id || last.name == "" {
		s.lastProducer = namedProducer{id, fmt.Sprintf("%s:%d:%d", s.id, id.session, id.value)}
	}
	return s.lastProducer.name
}

func (s *session) send(w *workspace, c *wire.Command) error {
	in, out := &c.Message, &w.message
	t := ticket{request: request{c.ID, c.ResponseRequired}, producer: linkID{in.Producer.Session, in.Producer.Value}}
	*out = relay.Message{Priority: codec.PriorityOf(int(in.Priority)), Persistent: in.Persistent, Patient: !t.awaited}
	if len(s.windows) > 0 && !t.awaited {
		if out.Window = int(s.windows[t.producer]); out.Window > 0 {
			t.size = in.Size()
		}
	}
	if id := &in.ID; s.faultTolerant && string(id.Producer.Connection) == s.id {
		out.Producer, out.Seq = s.producerName(linkID{id.Producer.Session, id.Producer.Value}), uint64(id.Sequence)
	}
	defer w.converter.Release()
	err := s.convert(w, in)
	if err == nil {
		err = s.outbox.Send(out, t)
	} else if out.Transaction != nil {
		out.Transaction.Fail(err)
	}
	if err != nil && err != relay.ErrWait { //nolint:errorlint // it is never wrapped
		s.sent(t, err)
		return nil
	}
	return err
}

func (s *session) convert(w *workspace, in *wire.Message) error {
	out := &w.message
	tx, err := s.transaction(in.Transaction)
	if err != nil {
		return err
	}
	if tx != nil {
		out.Transaction = tx.Transaction
	}
	if out.To, err = s.names.resolve(in.Destination); err != nil {
		return err
	}
	if err := w.converter.Convert(&out.View, in, s.conn.MaxBodySize()); err != nil || len(in.ReplyTo.Name) == 0 {
		return err
	}
	replyTo, err := s.names.resolve(in.ReplyTo)
	if err != nil {
		return err
	}
	if len(replyTo) > 1 {
		return codec.Errorf(codec.CodeDestination, "JMSReplyTo cannot be a composite destination")
	}
	w.frame = replyTo[0].Append(w.frame[:0])
	out.ReplyTo = w.frame
	return nil
}

func (s *session) sent(t ticket, err error) {
	if t.size > 0 {
		producer := wire.ProducerID{Connection: []byte(s.id), Session: t.producer.session, Value: t.producer.value}
		var frame [128]byte
		s.conn.Write(wire.AppendProducerAck(frame[:0], producer, t.size))
	}
	if err != nil && !t.awaited {
		s.conn.Warn("refused a message whose sender awaits no answer", "reason", err.Error())
	}
	s.answer(t.request, err)
}
