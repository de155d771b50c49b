package openwire

// Command is one decoded frame. Type says which one of the structures is set;
// the others are stale. KeepAliveInfo, ShutdownInfo, FlushCommand,
// ControlCommand and BrokerInfo have none. A null string is nil, an empty one is not.
type Command struct {
	Type             Type
	ID               int32
	ResponseRequired bool

	Message            Message // if Type.IsMessage()
	Ack                MessageAck
	Pull               MessagePull
	WireFormat         WireFormatInfo
	Connection         ConnectionInfo
	Session            SessionID
	Consumer           ConsumerInfo
	Producer           ProducerInfo
	Transaction        TransactionInfo
	Destination        DestinationInfo
	RemoveSubscription RemoveSubscriptionInfo
	Remove             RemoveInfo
	ConsumerControl    ConsumerControl
	ConnectionControl  ConnectionControl
	Response           Response // also of an ExceptionResponse or a ConnectionError

	// Only a broker sends these.

	ProducerAck ProducerAck
	Dispatch    MessageDispatch // with Message, and Destination if that is an advisory
}

// ConnectionInfo opens a connection.
type ConnectionInfo struct {
	ID, ClientID, User, Password     []byte
	FaultTolerant, FailoverReconnect bool
}

// ConsumerInfo opens a consumer.
type ConsumerInfo struct {
	ID                         ConsumerID
	Destination                Destination
	Prefetch, MaxPending       int32
	Selector, SubscriptionName []byte
	ClientID                   []byte // from version 10
	Priority                   int8

	Browser, NoLocal, Exclusive, Retroactive               bool
	OptimizedAcknowledge, NoRangeAcks, NetworkSubscription bool
}

// ProducerInfo opens a producer, which may have no destination.
type ProducerInfo struct {
	ID          ProducerID
	Destination Destination
	WindowSize  int32
}

// TransactionOp is what a [TransactionInfo] asks for.
type TransactionOp uint8

// The operations on a local transaction. All others belong to XA.
const (
	Begin    TransactionOp = 0
	Commit   TransactionOp = 2
	Rollback TransactionOp = 4
)

// TransactionInfo begins or ends a transaction.
type TransactionInfo struct {
	Connection []byte
	ID         TransactionID
	Op         TransactionOp
}

// DestinationInfo adds or removes a destination.
type DestinationInfo struct {
	Connection  []byte
	Destination Destination
	Remove      bool
}

// RemoveSubscriptionInfo removes a durable subscription.
type RemoveSubscriptionInfo struct{ Connection, Name, ClientID []byte }

// RemoveInfo closes something, and all that is in it.
type RemoveInfo struct {
	// Object is TypeConnectionID, TypeSessionID, TypeConsumerID or TypeProducerID.
	Object     Type
	Connection []byte
	Session    int64 // unless it is a connection
	Value      int64 // of a consumer or producer
	// LastDelivered is the broker sequence that the application saw last.
	LastDelivered int64
}

// ConsumerControl changes a consumer's prefetch.
type ConsumerControl struct {
	Consumer    ConsumerID
	Destination Destination
	Prefetch    int32
}

// ConnectionControl precedes the [ConnectionInfo] of a failover client.
type ConnectionControl struct{ FaultTolerant bool }

// MessagePull asks for one message.
type MessagePull struct {
	Consumer    ConsumerID
	Destination Destination
	Timeout     int64 // in milliseconds; 0 waits for ever, and -1 not at all
}

// AckType is what a [MessageAck] says of its messages.
type AckType uint8

// The types of acknowledgement.
const (
	AckDelivered AckType = iota
	AckPoison
	AckStandard
	AckRedelivered
	AckIndividual
	AckUnmatched
	AckExpired
)

// MessageAck is about the messages from First to Last, in the order of their dispatch.
type MessageAck struct {
	Type        AckType
	Consumer    ConsumerID
	Destination Destination
	Transaction TransactionID
	First, Last MessageID
	Count       int32
	PoisonCause Throwable
}

// Response answers the command whose ID is Correlation.
type Response struct {
	Correlation int32
	Exception   Throwable
}

// ProducerAck gives a producer back some of its window.
type ProducerAck struct {
	Producer ProducerID
	Size     int32
}

// MessageDispatch is what a dispatch says beside its message.
type MessageDispatch struct {
	Consumer     ConsumerID
	Destination  Destination
	HasMessage   bool
	Redeliveries int32
}

// Message is a message as Java sent it. A [Converter] reads its body and properties.
type Message struct {
	Type                 Type
	ID                   MessageID // its Sequence is the producer's
	Producer             ProducerID
	Transaction          TransactionID
	Destination, ReplyTo Destination
	OriginalDestination  Destination
	Persistent           bool
	Priority             int8
	Timestamp            int64 // milliseconds since 1970
	Expiration           int64 // likewise, or 0
	GroupSequence        int32

	Group, CorrelationID, JMSType, UserID []byte

	Content, Properties []byte // as marshalled, or nil
	Compressed          bool   // Content is
	Advisory            Type   // of the structure that an advisory carries, or 0

	BlobURL, BlobMIMEType []byte
	BlobDeletedByBroker   bool
}

// Size returns what the message takes of its producer's window.
func (m *Message) Size() int {
	const overhead = 1024
	return overhead + len(m.Content) + len(m.Properties)
}
