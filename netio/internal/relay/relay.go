// Package relay is what the adapters share whose clients send one message at a
// time, with no window: OpenWire, STOMP and the line protocol. It cuts their
// input at frames, gathers messages into batches, and holds a sender back by
// not reading its socket. Package line is the smallest example of its use.
package relay

import (
	"errors"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

// What [Handler.Handle] returns for a frame that it has not taken.
var (
	// ErrPartial asks for the rest of the frame.
	ErrPartial = errors.New("the frame is not whole")
	// ErrWait has the frame offered again after the connection's next wake.
	ErrWait = errors.New("the frame has to wait")
)

// Handler is one connection's side of a protocol. Its methods are those of a
// [netio.Session], under the same rules, but for Handle.
type Handler interface {
	// Handle takes the frame that data starts with, and returns its size. With
	// [ErrPartial] it is the size that the frame will have, or 0 if unknown.
	// It may neither keep nor change data.
	Handle(data []byte) (size int, err error)
	Flush() error
	Heartbeat() error
	Farewell(reason *codec.Error)
	Close()
}

// Conn is a connection and its standing with the engine.
type Conn struct {
	*netio.Conn
	// Client is set between Connect and Disconnect.
	Client *engine.Client

	handler Handler
	outbox  outbox // if it has one
	input   input
	ended   bool
	gone    bool // see Deserted
	lingers bool
	alarm   *time.Timer
	alarmAt time.Time
}

// outbox is an [Outbox] of any type.
type outbox interface {
	Idle() bool
	Publish()
	blocked() bool
	flush()
	close()
}

// Protocol returns the protocol whose connections open handles.
func Protocol(open func(*Conn) Handler) netio.Protocol {
	return func(conn *netio.Conn) netio.Session {
		c := &Conn{Conn: conn, outbox: noOutbox{}}
		c.handler = open(c)
		return session{c}
	}
}

// Connect logs the client in and sets Client, or returns [ErrWait] while its
// password is being checked. The next frame waits until Client is ready.
func (c *Conn) Connect(user, password []byte, o engine.ClientOptions) (err error) {
	if c.Client, err = c.Conn.Connect(string(user), string(password), o); c.Client == nil && err == nil {
		return ErrWait
	}
	return err
}

// Disconnect frees the client id and the temporary destinations. The handler
// has closed its consumers and transactions first.
func (c *Conn) Disconnect() {
	if c.Client != nil {
		c.outbox.close()
		c.Client.Close()
		c.Client = nil
	}
}

// Ended reports that the client will send no more. The connection ends once
// its frames, its messages and its waits are done.
func (c *Conn) Ended() bool { return c.ended }

// Deserted reports that the client has left while its messages are held back.
// They are still stored when there is room. But what its consumers hold may be
// all that could make room, so [Handler.Heartbeat] abandons those.
func (c *Conn) Deserted() bool { return c.gone }

// desertAfter is how long the acks behind a held message get to be reached.
const desertAfter = time.Second

func (c *Conn) checkDeserted() {
	in := &c.input
	if !in.waiting || c.Client == nil {
		return
	}
	if _, lost := c.Received(); !lost && !c.ended {
		return
	}
	if in.leftAt.IsZero() {
		in.leftAt = time.Now()
	} else if time.Since(in.leftAt) >= desertAfter {
		c.gone = true
		c.Client.GiveUpID()
	}
}

// Linger puts that end off until the next Flush. [Handler.Flush] calls it.
func (c *Conn) Linger() { c.lingers = true }

// Full reports that deliveries should pause. A client whose input has ended may
// be gone, so it gets no more.
func (c *Conn) Full() bool {
	if c.Engine().Overdrawn() {
		c.WakeIn(retryInterval)
		return true
	}
	return c.ended || c.gone || c.Conn.Full()
}

// WakeIn asks for a Flush within d. It may come sooner, so each Flush that still
// needs one asks again.
func (c *Conn) WakeIn(d time.Duration) {
	now := time.Now()
	if at := now.Add(d); c.alarm == nil {
		c.alarm, c.alarmAt = time.AfterFunc(d, c.Wake), at
	} else if at.Before(c.alarmAt) || !c.alarmAt.After(now) {
		c.alarmAt = at
		c.alarm.Reset(d)
	}
}

// WriteLarge queues a copy of p, however large. The memory budget counts it.
func (c *Conn) WriteLarge(p []byte) {
	if len(p) < largeFrame {
		c.Write(p)
		return
	}
	buf := codec.GetBuffer(len(p))
	buf.B = append(buf.B, p...)
	c.WriteHeld(buf.B, c.Engine().HoldBuffer(buf))
}

// MaxBodySize returns the largest body that the client may send. A message is
// in memory twice while it is converted, so that may be less than the engine's.
func (c *Conn) MaxBodySize() int {
	return min(c.Engine().MaxBodySize(), int(c.Engine().MemoryLimit()/4))
}

// MaxFrameSize returns the largest frame that is gathered. Before Connect it is small.
func (c *Conn) MaxFrameSize() int {
	if c.Client == nil {
		return largeFrame
	}
	return c.MaxBodySize() + min(c.MaxBodySize(), codec.MaxHeaderSize) + largeFrame
}

// session keeps netio's side of a Conn from its handler.
type session struct{ *Conn }

func (s session) Receive(data []byte) error { return s.receive(data) }

func (s session) Paused() bool { return s.input.paused() }

func (s session) EndOfInput() { s.ended = true }

func (s session) Flush() error {
	if s.Client != nil && s.Client.Evicted() != nil {
		return s.Client.Evicted()
	}
	s.outbox.flush()
	if s.input.waiting && !s.outbox.blocked() {
		if err := s.resume(); err != nil {
			return err
		}
		s.outbox.flush()
	}
	s.Waits().Run()
	s.lingers = false
	if err := s.handler.Flush(); err != nil {
		return err
	}
	if s.ended && !s.lingers && !s.input.waiting && s.outbox.Idle() && s.Waits().Len() == 0 {
		if len(s.input.rest()) > 0 {
			return codec.Errorf(codec.CodeProtocol, "the input ends in the middle of a frame")
		}
		return netio.ErrDone
	}
	return nil
}

func (s session) Heartbeat() error {
	if err := s.checkUpload(); err != nil {
		return err
	}
	s.checkDeserted()
	return s.handler.Heartbeat()
}

func (s session) Farewell(reason *codec.Error) {
	s.outbox.flush()
	s.Waits().RunLast()
	s.handler.Farewell(reason)
}

func (s session) Close() {
	s.handler.Close()
	s.Disconnect()
	s.dropInput()
	if s.alarm != nil {
		s.alarm.Stop()
	}
}

type noOutbox struct{}

func (noOutbox) Idle() bool    { return true }
func (noOutbox) Publish()      {}
func (noOutbox) blocked() bool { return false }
func (noOutbox) flush()        {}
func (noOutbox) close()        {}
