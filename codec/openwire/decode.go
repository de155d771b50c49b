package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/spillway-mq/spillway/codec"
)

// PrefixSize is the size of the length that starts a frame.
const PrefixSize = 4

// FrameSize returns the size, with its prefix, of the frame that starts b, or 0
// if b is too short to tell. It refuses a frame whose prefix is over limit.
func FrameSize(b []byte, limit int) (int, error) {
	if len(b) < PrefixSize {
		return 0, nil
	}
	switch n := int(int32(binary.BigEndian.Uint32(b))); {
	case n <= 0:
		return 0, codec.Errorf(codec.CodeProtocol, "an OpenWire frame cannot have a length of %d", n)
	case n > limit:
		return 0, codec.Errorf(codec.CodeTooLarge, "an OpenWire frame of %d bytes is over the limit of %d", n, limit)
	default:
		return PrefixSize + n, nil
	}
}

// Decoder decodes frames. Its zero value is ready, and no frame depends on
// the one before, so connections may share it.
type Decoder struct {
	command Command
	reader  reader
}

// Decode decodes one whole frame, with its prefix. A WireFormatInfo is the same
// in any version. The result aliases the frame and the decoder, and lasts until
// the next call. An error is a [*codec.Error], after which the connection must end.
func (d *Decoder) Decode(frame []byte, version int) (*Command, error) {
	r, c := &d.reader, &d.command
	*r = reader{rest: frame, version: version, text: r.text[:0]}
	size := int(r.int32())
	if size != len(r.rest) {
		r.fail(fmt.Errorf("its prefix says %d bytes, not %d", size, len(r.rest)))
	}
	c.Type = Type(r.byte())
	if c.Type == TypeWireFormatInfo {
		c.ID, c.ResponseRequired = 0, false
		c.WireFormat = r.wireFormatInfo()
	} else {
		c.ID, c.ResponseRequired = r.int32(), r.bool()
		r.command(c.Type, c)
	}
	if len(r.rest) > 0 {
		r.fail(errTrailingBytes)
	}
	if r.err != nil {
		return nil, codec.Errorf(codec.CodeProtocol, "bad OpenWire frame (%v): %v", c.Type, r.err)
	}
	return c, nil
}

// Release lets go of the frames that d aliases. Call it after a large one.
func (d *Decoder) Release() { *d = Decoder{} }

var errTrailingBytes = errors.New("bytes follow its last field")

// command reads what follows a command's id and flag.
func (r *reader) command(t Type, c *Command) {
	if t.IsMessage() {
		r.message(t, c)
		return
	}
	switch t {
	case TypeMessageAck:
		a := &c.Ack
		a.Destination, a.Transaction, a.Consumer, a.Type = r.destination(), r.transactionID(), r.consumerID(), AckType(r.byte())
		r.messageID(&a.First)
		r.messageID(&a.Last)
		a.Count, a.PoisonCause = r.int32(), r.throwable()
	case TypeMessagePull:
		c.Pull = MessagePull{r.consumerID(), r.destination(), r.int64()}
		r.string() // correlation id
		r.messageID(new(MessageID))
	case TypeTransactionInfo:
		c.Transaction = TransactionInfo{r.name(TypeConnectionID), r.transactionID(), TransactionOp(r.byte())}
	case TypeConnectionInfo:
		r.connectionInfo(&c.Connection)
	case TypeSessionInfo:
		if c.Session = (SessionID{}); r.expect(TypeSessionID) {
			c.Session = SessionID{r.string(), r.int64()}
		}
	case TypeConsumerInfo:
		r.consumerInfo(&c.Consumer)
	case TypeProducerInfo:
		c.Producer.ID, c.Producer.Destination = r.producerID(), r.destination()
		r.skipBrokerPath()
		r.bool() // dispatch async
		c.Producer.WindowSize = r.int32()
	case TypeDestinationInfo:
		c.Destination = DestinationInfo{r.name(TypeConnectionID), r.destination(), r.bool()}
		r.int64() // timeout
		r.skipBrokerPath()
	case TypeRemoveSubscriptionInfo:
		c.RemoveSubscription = RemoveSubscriptionInfo{r.name(TypeConnectionID), r.string(), r.string()}
	case TypeRemoveInfo:
		c.Remove = r.removeInfo()
	case TypeConsumerControl:
		c.ConsumerControl.Destination = r.destination()
		r.bool() // close
		c.ConsumerControl.Consumer, c.ConsumerControl.Prefetch = r.consumerID(), r.int32()
		r.fixed(3) // flush, start, stop
	case TypeConnectionControl:
		c.ConnectionControl.FaultTolerant = r.fixed(5)[2] != 0   // among close, exit, resume and suspend
		_, _, _, _ = r.string(), r.string(), r.bool(), r.bytes() // brokers, reconnect to, rebalance, token
	case TypeKeepAliveInfo, TypeShutdownInfo, TypeFlushCommand:
	case TypeControlCommand:
		r.string()
	case TypeResponse:
		c.Response = Response{Correlation: r.int32()}
	case TypeExceptionResponse:
		c.Response = Response{r.int32(), r.throwable()}
	case TypeConnectionError:
		c.Response = Response{Exception: r.throwable()}
		r.name(TypeConnectionID)
	case TypeBrokerInfo:
		r.rest = nil // only a network bridge sends one, so its fields do not matter
	case TypeProducerAck:
		c.ProducerAck = ProducerAck{r.producerID(), r.int32()}
	case TypeMessageDispatch:
		consumer, destination, inner := r.consumerID(), r.destination(), r.nestedCommand(c)
		if inner != 0 && !inner.IsMessage() {
			r.misplaced(inner, "message")
		}
		c.Dispatch = MessageDispatch{consumer, destination, inner != 0, r.int32()}
	default:
		r.fail(fmt.Errorf("%v is not a command that this broker knows", t))
	}
}

// A dispatch holds a message, which may hold another as an advisory.
const maxCommandDepth = 4

// nestedCommand reads a command into c, and returns its type, or 0 for null.
func (r *reader) nestedCommand(c *Command) Type {
	t := r.nested()
	if t == 0 {
		return 0
	}
	if r.depth++; r.depth > maxCommandDepth {
		r.fail(fmt.Errorf("commands nest more than %d deep", maxCommandDepth))
		return 0
	}
	r.fixed(5) // its id and flag
	r.command(t, c)
	r.depth--
	return t
}

func (r *reader) message(t Type, c *Command) {
	m := &c.Message
	m.Type, m.Producer, m.Destination, m.Transaction = t, r.producerID(), r.destination(), r.transactionID()
	m.OriginalDestination = r.destination()
	r.messageID(&m.ID)
	r.transactionID() // the original one
	m.Group, m.GroupSequence, m.CorrelationID = r.string(), r.int32(), r.string()
	m.Persistent, m.Expiration, m.Priority = r.bool(), r.int64(), int8(r.byte())
	m.ReplyTo, m.Timestamp, m.JMSType = r.destination(), r.int64(), r.string()
	m.Content, m.Properties = r.bytes(), r.bytes()
	if len(r.rest) > 0 && r.rest[0] != 0 {
		outer := *m // the structure may be a message too
		outer.Advisory = r.nestedCommand(c)
		*m = outer
	} else {
		m.Advisory = r.nested()
	}
	r.consumerID() // the target
	m.Compressed = r.bool()
	r.int32() // redeliveries
	r.skipBrokerPath()
	r.int64() // arrival
	m.UserID = r.string()
	r.fixed(2)                  // bridged, droppable
	r.skipBrokerPath()          // cluster
	_, _ = r.int64(), r.int64() // when it entered and left a broker
	if r.version >= 10 {
		r.bool() // first of its group
	}
	m.BlobURL, m.BlobMIMEType, m.BlobDeletedByBroker = nil, nil, false
	if t == TypeBlobMessage {
		m.BlobURL, m.BlobMIMEType, m.BlobDeletedByBroker = r.string(), r.string(), r.bool()
	}
}

func (r *reader) connectionInfo(c *ConnectionInfo) {
	c.ID, c.ClientID, c.Password, c.User = r.name(TypeConnectionID), r.string(), r.string(), r.string()
	r.skipBrokerPath()
	r.fixed(3) // master connector, manageable, client master
	c.FaultTolerant, c.FailoverReconnect = r.bool(), r.bool()
	r.string() // the client's address
}

func (r *reader) consumerInfo(c *ConsumerInfo) {
	*c = ConsumerInfo{ID: r.consumerID(), Browser: r.bool(), Destination: r.destination(), Prefetch: r.int32(), MaxPending: r.int32()}
	r.bool() // dispatch async
	if c.Selector = r.string(); r.version >= 10 {
		c.ClientID = r.string()
	}
	c.SubscriptionName, c.NoLocal, c.Exclusive, c.Retroactive, c.Priority = r.string(), r.bool(), r.bool(), r.bool(), int8(r.byte())
	r.skipBrokerPath()
	if t := r.nested(); t != 0 {
		r.fail(fmt.Errorf("it holds a %v, and networks of brokers are not supported", t))
	}
	c.NetworkSubscription, c.OptimizedAcknowledge, c.NoRangeAcks = r.bool(), r.bool(), r.bool()
	for range r.arrayLen() {
		r.consumerID()
	}
}

func (r *reader) removeInfo() (info RemoveInfo) {
	switch info.Object = r.nested(); info.Object {
	case TypeConnectionID:
		info.Connection = r.string()
	case TypeSessionID:
		info.Connection, info.Session = r.string(), r.int64()
	case TypeConsumerID:
		info.Connection, info.Session, info.Value = r.string(), r.int64(), r.int64()
	case TypeProducerID:
		info.Connection, info.Value, info.Session = r.string(), r.int64(), r.int64()
	default:
		r.misplaced(info.Object, "connection, session, consumer or producer id")
	}
	info.LastDelivered = r.int64()
	return info
}
