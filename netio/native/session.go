// Package native adapts Spillway's own protocol to the engine: frames in,
// engine calls out. docs/protocol.md specifies it.
package native

import (
	"sync"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

// Protocol returns the native protocol of a broker of the given version.
func Protocol(version string) netio.Protocol { return (&Adapter{Version: version}).Open }

// Adapter is what the sessions of one broker share.
type Adapter struct {
	Version string
	working sync.WaitGroup
}

// Open is a [netio.Protocol].
func (a *Adapter) Open(conn *netio.Conn) netio.Session {
	s := &session{conn: conn, adapter: a, links: map[uint64]*link{}}
	s.frames.Admit = s.admit
	return s
}

// Close waits until closed sessions have let go of the engine.
func (a *Adapter) Close() error {
	a.working.Wait()
	return nil
}

// leastUpload is what a client must send in a heartbeat interval to count as
// being in the middle of a large message.
const leastUpload = 4 << 10

// shortRequest is what a connection's own memory covers.
const shortRequest = 4 << 10

type session struct {
	conn     *netio.Conn
	adapter  *Adapter
	frames   codec.Splitter
	opening  int            // bytes received, until the first payload has begun
	hello    *codec.Hello   // while its login is under way
	client   *engine.Client // from then on
	greeted  bool           // whether that has been answered
	borrowed int64          // memory, for a long request
	received int            // bytes since the last heartbeat

	links        map[uint64]*link
	woken        netio.WakeList[*link]
	paused       netio.PauseList[*link]
	credit       int // of all producers together
	transactions map[uint64]*transaction
	pulls        int // that wait
	backup       *backup
}

var errNotNative = codec.Errorf(codec.CodeProtocol, "this port speaks Spillway's native protocol, which starts with a hello frame")

func (s *session) Receive(data []byte) error {
	// OpenWire's greeting passes for a hello frame whose last byte never comes,
	// except that its payload starts with text and not with a map.
	if first := codec.FrameHeaderSize - s.opening; first >= 0 {
		if first < len(data) && data[first] < utf8.RuneSelf {
			return errNotNative
		}
		s.opening += len(data)
	}
	s.received += len(data)
	return s.frames.Feed(data, s.handle)
}

// admit lets a frame take memory only if that has been promised to its sender.
func (s *session) admit(t codec.FrameType, size int) error {
	switch {
	case (s.hello != nil || s.client != nil) && !s.greeted && t != codec.FramePing:
		return codec.Errorf(codec.CodeProtocol, "a client that logs in or reconnects must wait for the welcome frame")
	case s.hello == nil && s.client == nil && t != codec.FrameHello:
		return errNotNative
	case t == codec.FramePublish && size > s.credit+codec.MaxBatchHeaderSize:
		return codec.Errorf(codec.CodeProtocol, "a publish frame of %d bytes is beyond the connection's credit of %d", size, s.credit)
	case t == codec.FramePublish || size <= shortRequest:
		return nil
	}
	limit := shortRequest
	if t == codec.FrameRequest {
		limit = codec.MaxRequestSize
	}
	if size > limit {
		return codec.Errorf(codec.CodeProtocol, "the %v frame of %d bytes is over the limit of %d", t, size, limit)
	}
	if err := s.conn.Engine().Reserve(2 * int64(size)); err != nil {
		return err
	}
	s.borrowed = 2 * int64(size)
	return nil
}

func (s *session) returnMemory() {
	if s.borrowed > 0 {
		s.conn.Engine().Unreserve(s.borrowed)
		s.borrowed = 0
	}
}

func (s *session) handle(f codec.Frame) error {
	switch f.Type {
	case codec.FramePublish:
		return s.publish(f)
	case codec.FrameAck, codec.FrameCredit, codec.FrameWant, codec.FrameResume:
		return s.steer(f)
	case codec.FrameRequest:
		defer s.returnMemory()
		return s.request(f)
	case codec.FramePing:
		return nil
	case codec.FrameHello:
		if s.client == nil {
			return s.greet(f)
		}
	}
	return codec.Errorf(codec.CodeProtocol, "unexpected %v frame", f.Type)
}

func (s *session) greet(f codec.Frame) error {
	var hello codec.Hello
	if err := codec.ParseControl(f, &hello); err != nil {
		return err
	}
	if hello.Version < codec.Version {
		return codec.Errorf(codec.CodeVersion, "the client speaks protocol version %d; this broker needs version %d", hello.Version, codec.Version)
	}
	s.hello = &hello
	return s.welcomeIfReady()
}

func (s *session) welcomeIfReady() (err error) {
	if h := s.hello; h != nil {
		if s.client, err = s.conn.Connect(h.User, h.Password, engine.ClientOptions{Connection: h.Connection, ClientID: h.ClientID}); s.client != nil {
			s.hello = nil
		}
	}
	if s.greeted || s.client == nil || !s.client.Ready() {
		return err
	}
	s.greeted = true
	s.write(&codec.Welcome{
		Version:     codec.Version,
		MaxBodySize: s.conn.Engine().MaxBodySize(),
		HeartbeatMS: max(s.conn.HeartbeatInterval().Milliseconds(), 1),
	})
	return nil
}

func (s *session) write(frame codec.Control) { s.conn.Write(codec.AppendControl(nil, frame)) }

func (s *session) Flush() error {
	if s.client != nil && s.client.Evicted() != nil {
		return s.client.Evicted()
	}
	if err := s.welcomeIfReady(); err != nil {
		return err
	}
	s.paused.Resume(s.conn.Full, (*link).flush)
	s.woken.Drain((*link).flush)
	s.conn.Waits().Run()
	s.answerBackup()
	return nil
}

func (s *session) Heartbeat() error {
	if !s.greeted {
		return nil
	}
	s.endIdleBackup()
	s.conn.Write(codec.AppendPing(nil))
	return s.checkLoans()
}

// checkLoans drops a client that has asked for room for a large message, and
// neither sends it nor gives the room back.
func (s *session) checkLoans() error {
	sending := s.received >= leastUpload
	s.received = 0
	for _, l := range s.links {
		if l.producer == nil || sending || !l.producer.Overdrawn() {
			l.idleBeats = 0
		} else if l.idleBeats++; l.idleBeats > codec.MissedHeartbeats {
			return codec.Errorf(codec.CodeTimeout, "link %d holds %d bytes of credit and does not use them", l.id, l.producer.Credit())
		}
	}
	return nil
}

func (s *session) Farewell(reason *codec.Error) {
	for _, l := range s.links {
		if l.producer != nil {
			l.flush()
		}
	}
	s.conn.Waits().RunLast()
	s.write(&codec.Failure{Error: *reason})
}

func (s *session) Close() {
	s.frames.Reset()
	s.endBackup(nil)
	s.returnMemory()
	for _, t := range s.transactions {
		t.Rollback()
	}
	for _, l := range s.links {
		l.abandon()
	}
	if s.client != nil {
		s.client.Close()
	}
}
