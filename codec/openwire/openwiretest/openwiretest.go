// Package openwiretest is the client's side of the OpenWire format, for tests.
package openwiretest

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/spillway-mq/spillway/codec/openwire"
)

// Read reads one frame from a broker. The result shares no memory with any other.
// An [openwire.Converter] gives the body and properties of a dispatch's Message.
func Read(r io.Reader, version int) (*openwire.Command, error) {
	frame := make([]byte, openwire.PrefixSize)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	size, err := openwire.FrameSize(frame, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, size-len(frame))...)
	if _, err := io.ReadFull(r, frame[openwire.PrefixSize:]); err != nil {
		return nil, err
	}
	return new(openwire.Decoder).Decode(frame, version)
}

// Text returns the Content of a text message.
func Text(s string) []byte { return append(binary.BigEndian.AppendUint32(nil, uint32(len(s))), s...) }

// Frame returns the frame of a client's command. Strings go as they are, so they
// should be in Java's form.
func Frame(c *openwire.Command, version int) []byte {
	if c.Type == openwire.TypeWireFormatInfo {
		return openwire.AppendWireFormatInfo(nil, &c.WireFormat)
	}
	w := builder{version: version}
	w.put(int32(0), c.Type, c.ID, c.ResponseRequired)
	w.command(c)
	binary.BigEndian.PutUint32(w.b, uint32(len(w.b)-openwire.PrefixSize))
	return w.b
}

type builder struct {
	b       []byte
	version int
}

type (
	connectionID []byte
	blob         []byte // a plain []byte is a string
	blank        int    // so many bytes that are null, false or zero
)

func (w *builder) command(c *openwire.Command) {
	switch c.Type {
	case openwire.TypeConnectionInfo:
		i := &c.Connection
		w.put(connectionID(i.ID), i.ClientID, i.Password, i.User, blank(4), i.FaultTolerant, i.FailoverReconnect, blank(1))
	case openwire.TypeSessionInfo:
		w.put(true, openwire.TypeSessionID, c.Session.Connection, c.Session.Value)
	case openwire.TypeProducerInfo:
		w.put(c.Producer.ID, c.Producer.Destination, blank(2), c.Producer.WindowSize)
	case openwire.TypeConsumerInfo:
		i := &c.Consumer
		w.put(i.ID, i.Browser, i.Destination, i.Prefetch, i.MaxPending, blank(1), i.Selector)
		w.since10(i.ClientID)
		w.put(i.SubscriptionName, i.NoLocal, i.Exclusive, i.Retroactive, i.Priority, blank(2))
		w.put(i.NetworkSubscription, i.OptimizedAcknowledge, i.NoRangeAcks, blank(1))
	case openwire.TypeMessageAck:
		a := &c.Ack
		w.put(a.Destination, a.Transaction, a.Consumer, a.Type, a.First, a.Last, a.Count)
		if w.present(a.PoisonCause.Class != nil) {
			w.put(a.PoisonCause.Class, a.PoisonCause.Message)
		}
	case openwire.TypeMessagePull:
		w.put(c.Pull.Consumer, c.Pull.Destination, c.Pull.Timeout, blank(2))
	case openwire.TypeDestinationInfo:
		w.put(connectionID(c.Destination.Connection), c.Destination.Destination, c.Destination.Remove, blank(9))
	case openwire.TypeTransactionInfo:
		w.put(connectionID(c.Transaction.Connection), c.Transaction.ID, c.Transaction.Op)
	case openwire.TypeRemoveSubscriptionInfo:
		w.put(connectionID(c.RemoveSubscription.Connection), c.RemoveSubscription.Name, c.RemoveSubscription.ClientID)
	case openwire.TypeRemoveInfo:
		w.remove(&c.Remove)
	case openwire.TypeConsumerControl:
		w.put(c.ConsumerControl.Destination, blank(1), c.ConsumerControl.Consumer, c.ConsumerControl.Prefetch, blank(3))
	case openwire.TypeConnectionControl:
		w.put(blank(2), c.ConnectionControl.FaultTolerant, blank(6))
	}
	if c.Type.IsMessage() {
		m := &c.Message
		w.put(m.Producer, m.Destination, m.Transaction, m.OriginalDestination, m.ID, blank(1), m.Group, m.GroupSequence)
		w.put(m.CorrelationID, m.Persistent, m.Expiration, m.Priority, m.ReplyTo, m.Timestamp, m.JMSType)
		w.put(blob(m.Content), blob(m.Properties), blank(2), m.Compressed, blank(13), m.UserID, blank(19))
		if w.since10(false); c.Type == openwire.TypeBlobMessage {
			w.put(m.BlobURL, m.BlobMIMEType, m.BlobDeletedByBroker)
		}
	}
}

func (w *builder) remove(i *openwire.RemoveInfo) {
	switch w.put(true, i.Object, i.Connection); i.Object {
	case openwire.TypeSessionID:
		w.put(i.Session)
	case openwire.TypeConsumerID:
		w.put(i.Session, i.Value)
	case openwire.TypeProducerID:
		w.put(i.Value, i.Session)
	}
	w.put(i.LastDelivered)
}

func (w *builder) since10(field any) {
	if w.version >= 10 {
		w.put(field)
	}
}

func (w *builder) present(is bool) bool {
	w.put(is)
	return is
}

func (w *builder) put(fields ...any) {
	for _, field := range fields {
		switch f := field.(type) {
		case blank:
			w.b = append(w.b, make([]byte, f)...)
		case []byte:
			if w.present(f != nil) {
				w.b = append(binary.BigEndian.AppendUint16(w.b, uint16(len(f))), f...)
			}
		case blob:
			if w.present(f != nil) {
				w.b = append(binary.BigEndian.AppendUint32(w.b, uint32(len(f))), f...)
			}
		case connectionID:
			w.put(true, openwire.TypeConnectionID, []byte(f))
		case openwire.ConsumerID:
			w.put(true, openwire.TypeConsumerID, f.Connection, f.Session, f.Value)
		case openwire.ProducerID:
			w.put(true, openwire.TypeProducerID, f.Connection, f.Value, f.Session)
		case openwire.Destination:
			if w.present(f.Name != nil) {
				w.put(openwire.TypeQueue+openwire.Type(f.Kind), f.Name)
			}
		case openwire.MessageID:
			if w.present(f.Present) {
				w.put(openwire.TypeMessageID)
				w.since10(f.Text)
				w.put(f.Producer, f.Sequence, f.BrokerSequence)
			}
		case openwire.TransactionID:
			if w.present(f.Type != 0) && f.Type == openwire.TypeXATransactionID {
				w.put(f.Type, int32(1), blob("global"), blob("branch"))
			} else if f.Type != 0 {
				w.put(f.Type, f.Value, connectionID(f.Connection))
			}
		default:
			var err error
			if w.b, err = binary.Append(w.b, binary.BigEndian, f); err != nil {
				panic(fmt.Sprintf("openwiretest: a field of type %T", f))
			}
		}
	}
}
