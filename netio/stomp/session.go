// Package stomp adapts STOMP 1.0, 1.1 and 1.2, with ActiveMQ's headers, to the
// engine: frames in, engine calls out. docs/stomp.md describes it.
package stomp

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// Protocol returns the STOMP protocol of a broker of the given version.
func Protocol(version string) netio.Protocol {
	return relay.Protocol(func(conn *relay.Conn) relay.Handler {
		s := &session{conn: conn, server: "Spillway/" + version, parser: stomp.Parser{MaxBodySize: conn.MaxBodySize()}}
		s.outbox = relay.NewOutbox(conn, s.settle)
		return s
	})
}

type session struct {
	conn    *relay.Conn
	outbox  *relay.Outbox[ticket]
	server  string
	id      string
	parser  stomp.Parser
	version stomp.Version
	beats   bool // whether the client wants heart-beats
	*scratch

	receipts      receipts
	behind        bool   // input waits until fewer are owed
	failure       error  // which ends the connection
	failedReceipt []byte // of the frame that failed, if it had one
	disconnected  bool

	names
	subscriptions map[string]*subscription // by id
	byNumber      map[uint64]*subscription
	subscribed    uint64 // how many there have been
	woken         netio.WakeList[*subscription]
	paused        netio.PauseList[*subscription]
	acked         sent // a run that the engine has yet to be told of
	transactions  map[string]*transaction
}

// scratch is lent to a session from its input to the next Flush, so that an
// idle connection has none.
type scratch struct {
	frame               stomp.Frame
	properties, replyTo []byte
	taken               []sent
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *session) Handle(data []byte) (int, error) {
	switch {
	case s.failure != nil:
		return 0, s.failure
	case s.disconnected:
		return len(data), nil
	case s.owesTooMuch():
		s.behind = true
		return 0, relay.ErrWait
	case s.scratch == nil:
		s.scratch = scratches.Get().(*scratch)
	}
	size, err := s.parser.Parse(data, &s.frame)
	if size > 0 {
		err = s.perform(&s.frame)
	} else if err == nil {
		return s.parser.Size(), relay.ErrPartial
	}
	if err != nil && err != relay.ErrWait { //nolint:errorlint // it is never wrapped
		s.fail(err, s.frame.Get("receipt"))
		return 0, s.failure
	}
	return size, err
}

func (s *session) perform(f *stomp.Frame) (err error) {
	switch {
	case f.Command == stomp.Heartbeat:
		return nil
	case f.Command == stomp.Connect || f.Command == stomp.Stomp:
		return s.connect(f)
	case s.conn.Client == nil:
		return codec.Errorf(codec.CodeProtocol, "the first frame must be CONNECT or STOMP, not %v", f.Command)
	case f.Command == stomp.Send:
		return s.send(f)
	}
	receipt := f.Get("receipt")
	if f.Command != stomp.Ack {
		s.tellAcks()
		s.outbox.Publish()
	}
	final := false // whether its receipt waits for the disk
	switch f.Command {
	case stomp.Ack, stomp.Nack:
		final, err = true, s.acknowledge(f)
	case stomp.Subscribe:
		final, err = s.subscribe(f)
	case stomp.Unsubscribe:
		final, err = true, s.unsubscribe(f)
	case stomp.Begin:
		err = s.begin(f)
	case stomp.Commit, stomp.Abort:
		err = s.endTransaction(f)
	case stomp.Disconnect:
		final, err = true, s.disconnect()
	default:
		err = codec.Errorf(codec.CodeProtocol, "a client cannot send a %v frame", f.Command)
	}
	if err != nil || receipt == nil {
		return err
	}
	if final {
		s.tellAcks()
		s.conn.Waits().AfterSync(s.await(true))
	}
	s.receipts.ask(receipt)
	return nil
}

// required returns a header that f must have.
func required(f *stomp.Frame, name string) ([]byte, error) {
	if value := f.Get(name); len(value) > 0 {
		return value, nil
	}
	return nil, codec.Errorf(codec.CodeProtocol, "the %v frame needs the header %q", f.Command, name)
}

func badHeader(name string, value []byte, want string) error {
	return codec.Errorf(codec.CodeProtocol, "the header %s must be %s, not %.80q", name, want, value)
}

func parseBool(name string, value []byte) (bool, error) {
	if isTrue := bytes.EqualFold(value, []byte("true")); isTrue || value == nil || bytes.EqualFold(value, []byte("false")) {
		return isTrue, nil
	}
	return false, badHeader(name, value, "true or false")
}

var errVersion = codec.Errorf(codec.CodeVersion, "this broker speaks STOMP 1.0, 1.1 and 1.2, and the client accepts none of them")

func (s *session) connect(f *stomp.Frame) error {
	if s.conn.Client != nil {
		return codec.Errorf(codec.CodeProtocol, "the client has connected already")
	}
	version := negotiate(f.Get("accept-version"))
	if version == stomp.Unagreed {
		return errVersion
	}
	sends, wants, err := parseHeartbeat(f.Get("heart-beat"))
	if err != nil {
		return err
	}
	s.version = version
	if err := s.conn.Connect(f.Get("login"), f.Get("passcode"), engine.ClientOptions{ClientID: string(bytes.TrimSpace(f.Get("client-id")))}); err != nil {
		return err
	}
	s.parser.Version = version
	// Both have a margin for late timers.
	s.conn.SetHeartbeat(time.Duration(wants)*time.Millisecond/2, time.Duration(sends)*time.Millisecond*2)
	s.id, s.beats = "ID:"+rand.Text(), wants > 0

	b := stomp.AppendHeader(stomp.AppendCommand(nil, stomp.Connected), stomp.Unagreed, "version", version.String())
	b = stomp.AppendHeader(stomp.AppendHeader(b, stomp.Unagreed, "server", s.server), stomp.Unagreed, "session", s.id)
	s.conn.Write(stomp.AppendBody(fmt.Appendf(b, "heart-beat:%d,%d\n", wants, sends), nil))
	return nil
}

// negotiate returns the newest version that both sides have.
func negotiate(accepted []byte) (best stomp.Version) {
	if accepted == nil {
		return stomp.V10
	}
	for name := range bytes.SplitSeq(accepted, []byte(",")) {
		for v := best + 1; v <= stomp.V12; v++ {
			if string(bytes.TrimSpace(name)) == v.String() {
				best = v
			}
		}
	}
	return best
}

// parseHeartbeat returns the client's intervals, as far as the broker can keep them.
func parseHeartbeat(header []byte) (sendsMS, wantsMS int64, err error) {
	const shortest, longest = 20, 1<<31 - 1
	if header == nil {
		return 0, 0, nil
	}
	var intervals [2]int64
	first, second, _ := bytes.Cut(header, []byte(","))
	for i, text := range [...][]byte{first, second} {
		n, ok := stomp.ParseNumber(bytes.TrimSpace(text))
		if !ok {
			return 0, 0, badHeader("heart-beat", header, "two numbers of milliseconds with a comma between")
		} else if n > 0 {
			intervals[i] = min(max(n, shortest), longest)
		}
	}
	return intervals[0], intervals[1], nil
}

// disconnect frees the client id before the receipt, so that the client may
// connect again at once.
func (s *session) disconnect() error {
	if s.closeAll((*feed).leave); !s.outbox.Idle() {
		return relay.ErrWait
	}
	s.conn.Disconnect()
	s.disconnected = true
	return nil
}

func (s *session) closeAll(end func(*feed)) {
	s.tellAcks()
	for _, t := range s.transactions {
		s.abort(t)
	}
	for _, sub := range s.subscriptions {
		sub.close(end)
	}
}

func (s *session) fail(err error, receipt []byte) {
	if s.failure == nil {
		s.failure, s.failedReceipt = err, bytes.Clone(receipt)
	}
}

func (s *session) Flush() error {
	s.returnScratch()
	s.tellAcks()
	if s.sendReceipts(); s.behind && !s.owesTooMuch() {
		s.behind = false
		s.conn.Wake()
	}
	if s.disconnected && s.failure == nil && s.receipts.idle() {
		return netio.ErrDone
	}
	s.paused.Resume(s.conn.Full, (*subscription).dispatch)
	s.woken.Drain((*subscription).dispatch)
	return s.failure
}

func (s *session) returnScratch() {
	if s.scratch != nil {
		s.frame.Release()
		clear(s.taken[:cap(s.taken)])
		scratches.Put(s.scratch)
		s.scratch = nil
	}
}

func (s *session) Heartbeat() error {
	if s.conn.Deserted() {
		s.tellAcks()
		for _, sub := range s.subscriptions {
			sub.close(func(f *feed) { f.consumer.Abandon() })
		}
	}
	if s.beats && !s.conn.Conn.Full() {
		s.conn.Write([]byte("\n"))
	}
	s.resolved = nil
	s.receipts.shrink()
	return nil
}

func (s *session) Farewell(reason *codec.Error) {
	if s.sendReceipts(); reason == netio.ErrDone {
		return
	}
	b := stomp.AppendHeader(stomp.AppendCommand(nil, stomp.Error), s.version, "message", reason.Reason)
	if s.failedReceipt != nil {
		b = stomp.AppendHeader(b, s.version, "receipt-id", s.failedReceipt)
	}
	if reason == errVersion {
		b = append(b, "version:1.0,1.1,1.2\n"...)
	}
	b = stomp.AppendNumber(append(b, "content-type:text/plain\n"...), "content-length", int64(len(reason.Reason)))
	s.conn.Write(stomp.AppendBody(b, []byte(reason.Reason)))
}

func (s *session) Close() {
	s.closeAll(func(f *feed) { f.consumer.Abandon() })
	s.returnScratch()
}

// charge makes what is reserved under *charged at least bytes, or with 0 nothing.
func (s *session) charge(charged *int64, bytes int64) error {
	if e := s.conn.Engine(); bytes > *charged {
		if err := e.Reserve(bytes - *charged); err != nil {
			return err
		}
		*charged = bytes
	} else if bytes == 0 {
		e.Unreserve(*charged)
		*charged = 0
	}
	return nil
}
