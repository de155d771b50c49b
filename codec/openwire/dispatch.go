package openwire

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
)

// Dispatch is what goes to a consumer beside a native message.
type Dispatch struct {
	Peer                 Peer
	Consumer             ConsumerID
	Destination, ReplyTo Destination
	ID                   codec.ID // the message's own, by its envelope
	Timestamp            int64    // the envelope's, in microseconds since 1970
	Priority             codec.Priority
	Persistent           bool
	BrokerSequence       int64
	Redeliveries         int
	// ReferenceSize is the size from which a body goes by reference, or 0 for never.
	ReferenceSize int
}

// AppendDispatch appends the dispatch of v, which cannot fail. The bytes to send
// are head, body and tail. head is b extended; unless body is set, it is all.
// body aliases v.Body, and tail lies right after head, in its spare capacity.
//
// A body that Java could not read as its kind goes as bytes. A header or the name
// of a property is cut at 65,535 bytes, and "?" in a destination's name becomes "_".
func AppendDispatch(b []byte, v *codec.View, d *Dispatch) (head, body, tail []byte) {
	return appendDispatch(b, v, d, nil)
}

var advisoryType = []byte("Advisory")

var tempQueueAdvisories, tempTopicAdvisories = []byte("ActiveMQ.Advisory.TempQueue"), []byte("ActiveMQ.Advisory.TempTopic")

// AppendAdvisory appends the dispatch that tells an advisory consumer that a
// temporary destination has come or gone. id is the message's, and its Seq is the
// broker sequence too. It must not repeat for a client, even after a failover.
func AppendAdvisory(b []byte, peer Peer, consumer ConsumerID, id codec.ID, info DestinationInfo) []byte {
	topic := Destination{codec.Topic, tempQueueAdvisories}
	if info.Destination.Kind.IsTopic() {
		topic.Name = tempTopicAdvisories
	}
	d := Dispatch{Peer: peer, Consumer: consumer, Destination: topic, ID: id, BrokerSequence: int64(id.Seq)}
	b, _, _ = appendDispatch(b, &codec.View{Kind: codec.NoBody, Type: advisoryType}, &d, &info)
	return b
}

func appendDispatch(b []byte, v *codec.View, d *Dispatch, advisory *DestinationInfo) (head, body, tail []byte) {
	e, id := readExtra(v.Origin.Extra), idOf(v, d.ID, make([]byte, 0, idRoom))
	redeliveries := int32(min(d.Redeliveries, math.MaxInt32-1)) // Java adds one for JMSXDeliveryCount
	timestamp := d.Timestamp
	if v.Origin.Timed {
		timestamp = v.Origin.Timestamp
	}

	w := begin(b, TypeMessageDispatch)
	w.peer = d.Peer
	w.consumerID(d.Consumer)
	w.destination(d.Destination)
	w.nested(TypeMessage) // until the body has been looked at
	typeAt := len(w.b) - 1
	w.blank(5) // its command id and flag
	w.producerID(id.Producer)
	w.destination(d.Destination)
	w.blank(1) // transaction
	w.destination(originalDestination(v.Properties))
	w.messageID(&id, d.BrokerSequence)
	w.blank(1) // original transaction

	w.standIns = e.standIns
	w.string(e.header(v.Group, emptyGroup))
	w.int32(e.groupSequence)
	w.string(e.header(v.CorrelationID, emptyCorrelationID))
	w.bool(d.Persistent)
	w.int64(expiration(v.Expiry))
	w.byte(byte(d.Priority.Level()))
	w.destination(d.ReplyTo)
	w.int64(timestamp / 1000)
	w.string(e.header(v.Type, emptyType))
	t, body := w.content(v, &e, d.ReferenceSize)
	w.b[typeAt] = byte(t)
	split := len(w.b)
	w.properties(v.Properties)
	w.standIns = nil

	w.advisory(advisory)
	w.blank(2) // target consumer, compressed
	w.int32(redeliveries)
	w.blank(1) // broker path
	w.int64(0) // arrival
	w.string(e.userID)
	w.blank(3)                  // bridged, droppable, cluster
	w.int64(d.Timestamp / 1000) // when it entered the broker
	w.int64(0)                  // and left it
	if d.Peer.Version >= 10 {
		w.blank(1) // first of its group
	}
	if t == TypeBlobMessage {
		w.string(e.blobURL)
		w.string(e.blobMIMEType)
		w.bool(e.has(blobDeletedByBroker))
	}
	w.int32(redeliveries)
	if w.setLength(w.start, len(body)); body == nil {
		return w.b, nil, nil
	}
	return w.b[:split], body, w.b[split:]
}

// expiration keeps a time that has passed from becoming 0, which is never, or
// less, which Java takes for never too.
func expiration(microseconds int64) int64 {
	if microseconds == 0 {
		return 0
	}
	return max(microseconds/1000, 1)
}

func (w *writer) messageID(id *MessageID, brokerSequence int64) {
	if w.nested(TypeMessageID); w.peer.Version >= 10 {
		w.string(id.Text)
	}
	w.producerID(id.Producer)
	w.int64(id.Sequence)
	w.int64(brokerSequence)
}

func (w *writer) advisory(info *DestinationInfo) {
	if w.bool(info != nil) {
		w.byte(byte(TypeDestinationInfo))
		w.blank(5) // its command id and flag
		w.name(TypeConnectionID, info.Connection)
		w.destination(info.Destination)
		w.bool(info.Remove)
		w.int64(0) // timeout
		w.blank(1) // broker path
	}
}

// originalDestination returns where a dead letter came from. Its name aliases properties.
func originalDestination(properties []byte) Destination {
	if !bytes.Contains(properties, []byte(codec.PropertyOriginalDestination)) {
		return Destination{}
	}
	text, _, _ := msgp.ReadStringZC(codec.EncodedProperties(properties).Raw(codec.PropertyOriginalDestination))
	if len(text) == 0 {
		return Destination{}
	}
	d, err := codec.ParseDestination(msgp.UnsafeString(text))
	if err != nil {
		return Destination{}
	}
	return Destination{d.Kind, text[len(text)-len(d.Name):]}
}

// content writes the field that holds the body, and returns the type of message
// that reads it. If it also returns the body, that is yet to be sent after it.
func (w *writer) content(v *codec.View, e *extra, referenceSize int) (t Type, body []byte) {
	if e.has(isBlob) {
		t = TypeBlobMessage
	} else if len(v.Body) == 0 {
		switch {
		case v.Kind == codec.NoBody:
			t = TypeMessage
		case v.Kind == codec.TextBody && e.has(nullText):
			t = TypeTextMessage
		case v.Kind == codec.JavaObjectBody:
			t = TypeObjectMessage
		}
	}
	if !w.bool(t == 0) {
		return t, nil
	}
	at := w.reserveLength()
	// Java's form can be the longer, and must leave the frame's length an int32.
	if t, body = w.typedBody(v); t == 0 || len(w.b)-at > codec.MaxBodySize {
		w.b, t, body = w.b[:at+4], TypeBytesMessage, v.Body
	}
	if referenceSize == 0 || len(body) < referenceSize {
		w.b, body = append(w.b, body...), nil
	}
	w.setLength(at, len(body))
	return t, body
}

// typedBody writes what must be converted of a body, and returns the rest. The
// type is 0 if the body is only bytes to Java.
func (w *writer) typedBody(v *codec.View) (t Type, rest []byte) {
	var err error
	switch {
	case v.Kind == codec.TextBody && len(w.standIns) == 0 && isSameInJava(v.Body):
		w.int32(int32(len(v.Body)))
		return TypeTextMessage, v.Body
	case v.Kind == codec.TextBody && utf8.Valid(v.Body):
		w.longText(v.Body, modified)
		return TypeTextMessage, nil
	case v.Kind == codec.JavaObjectBody:
		return TypeObjectMessage, v.Body
	case v.Kind == codec.MapBody:
		t = TypeMapMessage
		rest, err = w.entries(v.Body, inMap, 0)
	case v.Kind == codec.StreamBody:
		t = TypeStreamMessage
		rest, err = w.list(v.Body, inStream, 0)
	}
	if err != nil || len(rest) > 0 {
		return 0, nil
	}
	return t, nil
}
