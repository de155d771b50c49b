package openwire

import (
	"fmt"

	"github.com/spillway-mq/spillway/codec"
)

// Type is the byte that says what a frame, or a structure inside one, is.
type Type uint8

// The types of command.
const (
	TypeWireFormatInfo         Type = 1
	TypeBrokerInfo             Type = 2
	TypeConnectionInfo         Type = 3
	TypeSessionInfo            Type = 4
	TypeConsumerInfo           Type = 5
	TypeProducerInfo           Type = 6
	TypeTransactionInfo        Type = 7
	TypeDestinationInfo        Type = 8
	TypeRemoveSubscriptionInfo Type = 9
	TypeKeepAliveInfo          Type = 10
	TypeShutdownInfo           Type = 11
	TypeRemoveInfo             Type = 12
	TypeControlCommand         Type = 14
	TypeFlushCommand           Type = 15
	TypeConnectionError        Type = 16
	TypeConsumerControl        Type = 17
	TypeConnectionControl      Type = 18
	TypeProducerAck            Type = 19
	TypeMessagePull            Type = 20
	TypeMessageDispatch        Type = 21
	TypeMessageAck             Type = 22
	TypeMessage                Type = 23 // one without a body
	TypeBytesMessage           Type = 24
	TypeMapMessage             Type = 25
	TypeObjectMessage          Type = 26
	TypeStreamMessage          Type = 27
	TypeTextMessage            Type = 28
	TypeBlobMessage            Type = 29
	TypeResponse               Type = 30
	TypeExceptionResponse      Type = 31
)

// The types that occur only inside a command.
const (
	TypeQueue              Type = 100 // the other kinds follow, in the order of [codec.DestinationKind]
	TypeMessageID          Type = 110
	TypeLocalTransactionID Type = 111
	TypeXATransactionID    Type = 112
	TypeConnectionID       Type = 120
	TypeSessionID          Type = 121
	TypeConsumerID         Type = 122
	TypeProducerID         Type = 123
	TypeBrokerID           Type = 124
)

var typeNames = map[Type]string{
	1: "WireFormatInfo", 2: "BrokerInfo", 3: "ConnectionInfo", 4: "SessionInfo", 5: "ConsumerInfo", 6: "ProducerInfo",
	7: "TransactionInfo", 8: "DestinationInfo", 9: "RemoveSubscriptionInfo", 10: "KeepAliveInfo", 11: "ShutdownInfo",
	12: "RemoveInfo", 14: "ControlCommand", 15: "FlushCommand", 16: "ConnectionError", 17: "ConsumerControl",
	18: "ConnectionControl", 19: "ProducerAck", 20: "MessagePull", 21: "MessageDispatch", 22: "MessageAck",
	23: "Message", 24: "BytesMessage", 25: "MapMessage", 26: "ObjectMessage", 27: "StreamMessage", 28: "TextMessage",
	29: "BlobMessage", 30: "Response", 31: "ExceptionResponse", 91: "NetworkBridgeFilter", 92: "BrokerSubscriptionInfo",
	100: "Queue", 101: "Topic", 102: "TemporaryQueue", 103: "TemporaryTopic", 110: "MessageId", 111: "LocalTransactionId",
	112: "XATransactionId", 120: "ConnectionId", 121: "SessionId", 122: "ConsumerId", 123: "ProducerId", 124: "BrokerId",
}

func (t Type) String() string {
	if name, ok := typeNames[t]; ok {
		return name
	}
	return fmt.Sprintf("type %d", uint8(t))
}

// IsMessage reports whether t is a message, with any kind of body.
func (t Type) IsMessage() bool { return t >= TypeMessage && t <= TypeBlobMessage }

func (t Type) isDestination() bool {
	return t >= TypeQueue && t <= TypeQueue+Type(codec.TemporaryTopic)
}

// Destination is a destination as Java names it. The name may have wildcards,
// or be a list with commas. An empty one means no destination.
type Destination struct {
	Kind codec.DestinationKind
	Name []byte
}

// SessionID identifies a session. A connection's advisory consumer is in session -1.
type SessionID struct {
	Connection []byte
	Value      int64
}

// ConsumerID identifies a consumer.
type ConsumerID struct {
	Connection     []byte
	Session, Value int64
}

// ProducerID identifies a producer.
type ProducerID struct {
	Connection     []byte
	Session, Value int64
}

// TransactionID identifies a transaction. The zero value means none.
type TransactionID struct {
	Type       Type // TypeLocalTransactionID, or TypeXATransactionID, which has no other field set
	Connection []byte
	Value      int64
}

// MessageID identifies a message.
type MessageID struct {
	Present        bool
	Text           []byte // the JMSMessageID, if that is not made of Producer and Sequence
	Producer       ProducerID
	Sequence       int64
	BrokerSequence int64 // what the dispatch said
}

// Throwable is a Java exception. The zero value means none.
type Throwable struct{ Class, Message []byte }
