// Package line is a protocol for netcat, and the example of how to add one.
//
//	code:200;content:TEXT   stores the line in the queue "line", and answers "ok"
//	code:400                waits for the oldest message, and answers with it
//	end                     closes the connection
package line

import (
	"bytes"
	"time"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

const (
	maxLine = 1 << 20
	// A client has no way to acknowledge. An answer counts as taken once it has
	// arrived, and the client has closed in good order or has stayed this long.
	grace = 100 * time.Millisecond
)

var queue = codec.Destination{Name: "line"}

// Protocol returns the line protocol.
func Protocol() netio.Protocol {
	return relay.Protocol(func(conn *relay.Conn) relay.Handler {
		s := &session{conn: conn, to: []codec.Destination{queue}}
		s.outbox = relay.NewOutbox(conn, s.stored)
		conn.SetHeartbeat(0, 0)
		conn.AwaitLateLogin()
		return s
	})
}

type session struct {
	conn    *relay.Conn
	outbox  *relay.Outbox[struct{}]
	to      []codec.Destination
	failure error

	consumer   *engine.Consumer
	taken      uint64 // answers below this tag are acknowledged
	answeredAt time.Time
}

func (s *session) Handle(data []byte) (int, error) {
	if s.conn.Client == nil {
		if err := s.conn.Connect(nil, nil, engine.ClientOptions{}); err != nil {
			return 0, err
		}
	}
	line, _, whole := bytes.Cut(data, []byte("\n"))
	size := len(line) + 1
	line = bytes.TrimPrefix(bytes.TrimSuffix(line, []byte("\r")), []byte("\ufeff"))
	switch {
	case s.failure != nil:
		return 0, s.failure
	case len(line) > maxLine:
		return 0, codec.Errorf(codec.CodeTooLarge, "a line is longer than %d bytes", maxLine)
	case !whole:
		return 0, relay.ErrPartial
	case bytes.HasPrefix(line, []byte("code:200;content:")):
		m := relay.Message{View: codec.View{Body: line}, To: s.to, Persistent: true}
		if utf8.Valid(line) {
			m.Kind = codec.TextBody
		}
		return size, s.outbox.Send(&m, struct{}{})
	case !s.outbox.Idle():
		return 0, relay.ErrWait // answers go in order
	case string(line) == "code:400":
		return size, s.answer()
	case string(line) != "end":
		return 0, codec.Errorf(codec.CodeProtocol, "expected code:200;content:TEXT, code:400 or end, not %.40q", line)
	case !s.settle(true):
		return 0, relay.ErrWait
	}
	return 0, netio.ErrDone
}

func (s *session) stored(_ struct{}, err error) {
	if s.failure == nil && err == nil {
		s.conn.Write([]byte("ok\n"))
	} else if s.failure == nil {
		s.failure = err
	}
}

func (s *session) answer() (err error) {
	if s.consumer == nil {
		if s.consumer, err = s.conn.Client.NewConsumer(engine.ConsumerOptions{From: queue}, s.conn.Wake); err != nil {
			return err
		}
	}
	s.settle(s.consumer.NextTag()-s.taken >= 1000) // a busy client never pauses
	tag := s.consumer.NextTag()
	s.consumer.Grant(1, codec.MaxBodySize)
	defer s.consumer.Revoke() // so that it takes nothing unasked
	if err := s.consumer.Dispatch(s); err != nil || s.consumer.NextTag() > tag {
		return err
	}
	if !s.conn.Ended() {
		return relay.ErrWait
	}
	if s.consumer.CaughtUp() && s.settle(true) {
		return netio.ErrDone // it may have left, so it does not wait for new messages
	}
	s.conn.WakeIn(grace)
	return relay.ErrWait
}

// Full is part of [engine.Sink].
func (s *session) Full() bool { return s.conn.Conn.Full() }

// Deliver is part of [engine.Sink].
func (s *session) Deliver(d engine.Delivery) {
	var m codec.View
	m.Read(d.Messages)
	if bytes.ContainsRune(m.Body, '\n') { // it came by another protocol, and must stay one line
		s.conn.WriteLarge(bytes.ReplaceAll(m.Body, []byte("\n"), []byte(`\n`)))
		d.Hold.Release()
	} else {
		s.conn.WriteHeld(m.Body, d.Hold)
	}
	s.conn.Write([]byte("\n"))
	s.answeredAt = time.Now()
}

// settle acknowledges the answers that the client has, and reports whether the
// fate of all is known. Those of a client that has gone go back at Close.
func (s *session) settle(now bool) bool {
	if s.consumer == nil || s.taken == s.consumer.NextTag() {
		return true
	}
	received, lost := s.conn.Received()
	if received && (now || time.Since(s.answeredAt) >= grace) {
		_ = s.consumer.Ack(s.taken, s.consumer.NextTag()-s.taken) // those tags are its own
		s.taken = s.consumer.NextTag()
		return true
	}
	s.conn.WakeIn(grace / 10)
	return lost
}

func (s *session) Flush() error {
	if !s.settle(s.conn.Ended()) {
		s.conn.Linger()
	}
	if s.consumer != nil && s.failure == nil {
		return s.consumer.Dispatch(s) // with no credit, it passes a wake on to another
	}
	return s.failure
}

func (s *session) Heartbeat() error { return nil }

func (s *session) Farewell(reason *codec.Error) {
	if s.settle(true); reason != netio.ErrDone {
		s.conn.Write([]byte("error: " + reason.Reason + "\n"))
	}
}

func (s *session) Close() {
	if s.consumer != nil {
		s.consumer.Close(0) // a client that leaves is no fault of the message
	}
}
