// Package openwire adapts the protocol of ActiveMQ's Java client to the engine:
// commands in, engine calls out. docs/activemq.md says what it supports.
package openwire

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// Protocol returns OpenWire, for a broker of the given version.
func Protocol(version string) netio.Protocol {
	return relay.Protocol(func(conn *relay.Conn) relay.Handler {
		s := &session{conn: conn, version: version}
		s.outbox = relay.NewOutbox(conn, s.sent)
		return s
	})
}

type session struct {
	conn    *relay.Conn
	version string
	peer    wire.Peer // from the handshake on
	id      string    // the client's name for the connection
	// faultTolerant says that the client fails over, and then repeats itself.
	faultTolerant bool
	triedXA       bool

	outbox       *relay.Outbox[ticket]
	windows      map[linkID]int32 // of the producers that have one
	lastProducer namedProducer
	names        names
	deleteUntil  time.Time // while a deletion waits
	transactions map[int64]*transaction

	consumers  map[linkID]*consumer
	woken      netio.WakeList[*consumer]
	paused     netio.PauseList[*consumer]
	advisories []*advisory
	// Dispatches are numbered from the time of connecting, so that an ack of one
	// that an earlier connection made is known as such.
	firstDispatch, nextDispatch int64
}

// linkID names a producer or a consumer within its connection.
type linkID struct{ session, value int64 }

// workspace is what a command or a delivery needs only while it is handled.
type workspace struct {
	decoder   wire.Decoder
	converter wire.Converter
	message   relay.Message
	frame     []byte
	indexes   []int
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

var errNotOpenWire = codec.Errorf(codec.CodeProtocol, "this port speaks OpenWire, which starts with a WireFormatInfo")

func (s *session) Handle(data []byte) (int, error) {
	if s.peer.Version == 0 && len(data) > wire.PrefixSize && wire.Type(data[wire.PrefixSize]) != wire.TypeWireFormatInfo {
		return 0, errNotOpenWire
	}
	size, err := wire.FrameSize(data, s.conn.MaxFrameSize()-wire.PrefixSize)
	if err != nil {
		s.refuseUnread(data, err)
		return 0, err
	}
	if size == 0 || size > len(data) {
		return size, relay.ErrPartial
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	if size > referenceSize {
		defer w.decoder.Release()
	}
	c, err := w.decoder.Decode(data[:size], s.peer.Version)
	switch {
	case err != nil:
	case c.Type.IsMessage() && s.conn.Client != nil:
		err = s.send(w, c)
	default:
		err = s.command(w, c)
	}
	return size, err
}

// refuseUnread answers a command that is too large to read, since a failover
// client would send it again for ever.
func (s *session) refuseUnread(start []byte, why error) {
	if command, awaited := wire.AwaitedCommand(start); awaited && s.conn.Client != nil {
		s.answer(request{command, true}, why)
	}
}

var errLogin = &codec.Error{Code: codec.CodeLogin}

// errAnswered is from a command that sees to its own answer.
var errAnswered = errors.New("answered later")

// command returns an error only if the connection must wait or end.
func (s *session) command(w *workspace, c *wire.Command) error {
	r := request{c.ID, c.ResponseRequired}
	var err error
	switch c.Type {
	case wire.TypeWireFormatInfo:
		return s.greet(&c.WireFormat)
	case wire.TypeBrokerInfo:
		return codec.Errorf(codec.CodeProtocol, "networks of brokers are not supported")
	case wire.TypeProducerAck, wire.TypeMessageDispatch:
		return codec.Errorf(codec.CodeProtocol, "a client does not send a %v", c.Type)
	case wire.TypeShutdownInfo:
		if s.closeConsumers(everyLink, lostTrack); !s.outbox.Idle() {
			return relay.ErrWait
		}
		// The client closes first. A failover one would take our close for a fault.
		s.rollBackAll()
		s.conn.Disconnect()
	case wire.TypeKeepAliveInfo:
		if r.awaited {
			return s.Heartbeat()
		}
	case wire.TypeFlushCommand, wire.TypeControlCommand, wire.TypeConnectionControl, wire.TypeConnectionError,
		wire.TypeResponse, wire.TypeExceptionResponse:
	case wire.TypeConnectionInfo:
		if err = s.connect(&c.Connection); errors.Is(err, errLogin) && r.awaited {
			s.answer(r, err)
			s.conn.Warn("refused a login", "reason", err.Error())
			return netio.ErrDone
		}
	case wire.TypeMessageAck:
		err = s.acknowledge(w, &c.Ack, r)
	case wire.TypeRemoveInfo:
		s.outbox.Publish()
		err = s.remove(&c.Remove, r)
	default:
		if s.conn.Client == nil {
			return codec.Errorf(codec.CodeProtocol, "a %v came before the ConnectionInfo", c.Type)
		}
		s.outbox.Publish()
		err = s.perform(c, r)
	}
	switch err {
	case relay.ErrWait: //nolint:errorlint // they are never wrapped
		return err
	case errAnswered:
	default:
		s.answer(r, err)
	}
	return nil
}

func (s *session) perform(c *wire.Command, r request) error {
	switch c.Type {
	case wire.TypeProducerInfo:
		return s.addProducer(&c.Producer)
	case wire.TypeConsumerInfo:
		return s.addConsumer(&c.Consumer, r)
	case wire.TypeConsumerControl:
		if k := s.consumer(c.ConsumerControl.Consumer); k != nil {
			k.prefetch = int(c.ConsumerControl.Prefetch)
			k.touch()
		}
	case wire.TypeMessagePull:
		if k := s.consumer(c.Pull.Consumer); k != nil {
			k.startPull(c.Pull.Timeout)
		}
	case wire.TypeTransactionInfo:
		return s.steerTransaction(&c.Transaction, r)
	case wire.TypeDestinationInfo:
		return s.answerAfterSync(r, s.changeDestination(&c.Destination), !c.Destination.Destination.Kind.IsTemporary())
	case wire.TypeRemoveSubscriptionInfo:
		return s.answerAfterSync(r, s.conn.Client.Unsubscribe(string(c.RemoveSubscription.Name)), true)
	}
	return nil
}

func (s *session) greet(info *wire.WireFormatInfo) (err error) {
	if s.peer.Version != 0 {
		return codec.Errorf(codec.CodeProtocol, "a second WireFormatInfo")
	}
	// The failover transport tries its next address only if the handshake fails.
	if leads, err := s.conn.AwaitLeader(); !leads {
		return cmp.Or(err, relay.ErrWait)
	}
	if s.peer, err = info.Peer(); err != nil {
		return err
	}
	// The client sends no keep-alive until the smaller of the two delays is over.
	silence := max(info.MaxInactivity, 0)
	s.conn.AwaitLateLogin()
	s.conn.SetHeartbeat(silence/3, silence+silence/2)
	b := wire.AppendWireFormatInfo(nil, &wire.WireFormatInfo{
		Version: wire.MaxVersion, MaxInactivity: silence, InitialDelay: silence / 3, ProviderName: "Spillway", ProviderVersion: s.version,
	})
	s.conn.Write(wire.AppendBrokerInfo(b, "spillway", "spillway", ""))
	return nil
}

func (s *session) connect(info *wire.ConnectionInfo) error {
	if s.conn.Client != nil {
		if s.id != string(info.ID) {
			return codec.Errorf(codec.CodeProtocol, "a socket carries one connection, and this one has %.80q", s.id)
		}
		return nil // failover has replayed it
	}
	s.id, s.faultTolerant, s.lastProducer = string(info.ID), info.FaultTolerant, namedProducer{}
	s.firstDispatch = max(time.Now().UnixNano(), s.nextDispatch)
	s.nextDispatch = s.firstDispatch
	err := s.conn.Connect(info.User, info.Password, engine.ClientOptions{Connection: s.id, ClientID: string(info.ClientID)})
	if refusal, ok := errors.AsType[*codec.Error](err); ok && (refusal.Code == codec.CodeInUse || refusal.Code == codec.CodeDestination) {
		return exception{"InvalidClientIDException", err}
	}
	return err
}

func (s *session) remove(info *wire.RemoveInfo, r request) error {
	within := func(id linkID) bool { return id == linkID{info.Session, info.Value} }
	switch info.Object {
	case wire.TypeProducerID:
		s.removeProducer(linkID{info.Session, info.Value})
		return nil
	case wire.TypeConsumerID:
		s.closeConsumer(linkID{info.Session, info.Value}, info.LastDelivered)
		s.closeAdvisories(within)
	case wire.TypeSessionID:
		within = func(id linkID) bool { return id.session == info.Session }
		s.closeConsumers(within, info.LastDelivered)
		s.removeProducers(within)
	default:
		// The oldest clients close a connection with 0, whatever they have delivered.
		if s.closeConsumers(everyLink, cmp.Or(info.LastDelivered, unsaid)); !s.outbox.Idle() {
			return relay.ErrWait
		}
		s.removeProducers(everyLink)
		s.rollBackAll()
		s.conn.Disconnect()
	}
	return s.answerAfterSync(r, nil, true)
}

func everyLink(linkID) bool { return true }

func (s *session) Flush() (err error) {
	s.advise(s.conn.Full)
	dispatch := func(k *consumer) {
		if err == nil {
			err = k.dispatch()
		}
	}
	s.paused.Resume(s.conn.Full, dispatch)
	s.woken.Drain(dispatch)
	return err
}

func (s *session) Heartbeat() error {
	if s.conn.Deserted() {
		s.closeConsumers(everyLink, lostTrack)
	}
	if s.peer.Version != 0 {
		s.conn.Write(wire.AppendKeepAlive(nil))
	}
	return nil
}

func (s *session) Farewell(reason *codec.Error) {
	// A failover client should reconnect without troubling its application.
	if quiet := reason.Code == codec.CodeShutdown || reason.Code == codec.CodeInUse; s.peer.Version != 0 && reason != netio.ErrDone && !quiet {
		s.answer(request{}, reason)
	}
}

func (s *session) Close() {
	s.rollBackAll()
	s.closeConsumers(everyLink, lostTrack)
	s.conn.Engine().Unreserve(int64(len(s.windows)) * windowMemory)
}
