package selector

import (
	"encoding/hex"
	"math"
	"strconv"

	"github.com/tinylib/msgp/msgp"
)

// Message is what a selector can see of a message.
type Message struct {
	// Properties is empty, or one msgpack map that package codec has validated.
	// If a name is repeated, its last value counts.
	Properties []byte
	// These are JMSCorrelationID, JMSType and JMSXGroupID, and nil if absent.
	CorrelationID, Type, Group []byte
	// Stream and Seq make up JMSMessageID, unless MessageID is set.
	Stream    [16]byte
	Seq       uint64
	MessageID []byte
	// A selector sees these in milliseconds, as JMSTimestamp, JMSExpiration
	// and JMSDeliveryTime.
	TimestampMicros, ExpiryMicros, DeliveryTimeMicros int64
	// Priority is JMSPriority.
	Priority int
	// Persistent gives JMSDeliveryMode.
	Persistent bool
	// Redeliveries gives JMSRedelivered and JMSXDeliveryCount.
	Redeliveries int
}

type header uint8

const (
	headerCorrelationID header = iota
	headerType
	headerGroup
	headerMessageID
	headerTimestamp
	headerExpiration
	headerDeliveryTime
	headerPriority
	headerDeliveryMode
	headerRedelivered
	headerDeliveryCount
)

var headers = map[string]struct {
	header header
	class  class
}{
	"JMSCorrelationID":  {headerCorrelationID, classString},
	"JMSType":           {headerType, classString},
	"JMSXGroupID":       {headerGroup, classString},
	"JMSMessageID":      {headerMessageID, classString},
	"JMSTimestamp":      {headerTimestamp, classNumber},
	"JMSExpiration":     {headerExpiration, classNumber},
	"JMSDeliveryTime":   {headerDeliveryTime, classNumber},
	"JMSPriority":       {headerPriority, classNumber},
	"JMSDeliveryMode":   {headerDeliveryMode, classString},
	"JMSRedelivered":    {headerRedelivered, classBoolean},
	"JMSXDeliveryCount": {headerDeliveryCount, classNumber},
}

const (
	microsPerMilli = 1000
	maxIDSize      = len("ID::") + 2*len(Message{}.Stream) + len("18446744073709551615")
)

func (e *evaluation) header(h header) value {
	m := e.message
	switch h {
	case headerCorrelationID:
		return optionalString(m.CorrelationID)
	case headerType:
		return optionalString(m.Type)
	case headerGroup:
		return optionalString(m.Group)
	case headerMessageID:
		return optionalString(e.messageID())
	case headerTimestamp:
		return longValue(m.TimestampMicros / microsPerMilli)
	case headerExpiration:
		return longValue(m.ExpiryMicros / microsPerMilli)
	case headerDeliveryTime:
		return longValue(m.DeliveryTimeMicros / microsPerMilli)
	case headerPriority:
		return intValue(int32(m.Priority))
	case headerDeliveryMode:
		if m.Persistent {
			return stringValue("PERSISTENT")
		}
		return stringValue("NON_PERSISTENT")
	case headerRedelivered:
		return boolValue(m.Redeliveries > 0)
	default:
		return intValue(int32(min(m.Redeliveries, math.MaxInt32-1) + 1))
	}
}

func optionalString(b []byte) value {
	if b == nil {
		return value{}
	}
	return stringValue(msgp.UnsafeString(b))
}

func (e *evaluation) messageID() []byte {
	m := e.message
	if len(m.MessageID) > 0 {
		return m.MessageID
	}
	if e.idSize == 0 {
		id := hex.AppendEncode(append(e.id[:0], "ID:"...), m.Stream[:])
		e.idSize = uint8(len(strconv.AppendUint(append(id, ':'), m.Seq, 10)))
	}
	return e.id[:e.idSize]
}
