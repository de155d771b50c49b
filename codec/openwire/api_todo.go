package openwire

import (
	"errors"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// The versions that the broker speaks.
const (
	MinVersion = 9
	MaxVersion = 12
)

// WireFormatInfo is the first frame from each side.
type WireFormatInfo struct {
	Version int
	// MaxInactivity is how long a side may be silent; 0 turns keep-alives off.
	MaxInactivity, InitialDelay   time.Duration
	MaxFrameSize                  int64 // or 0 for no limit
	ProviderName, ProviderVersion string
}

// AppendWireFormatInfo appends a handshake that forces the one encoding of this package.
func AppendWireFormatInfo(b []byte, info *WireFormatInfo) []byte { panic("unwritten") }

// Peer is what the broker must know of a client to write to it.
type Peer struct {
	Version int  // the one that both sides speak
	Jakarta bool // its exceptions are in jakarta.jms, not javax.jms
}

// Peer returns the traits of the client that sent info, or an error if it is too old.
func (info *WireFormatInfo) Peer() (Peer, error) { panic("unwritten") }

// JMSClass returns the full name of an exception such as "InvalidSelectorException".
func (p Peer) JMSClass(name string) string { panic("unwritten") }

// AppendBrokerInfo appends the frame that introduces the broker.
func AppendBrokerInfo(b []byte, id, name, url string) []byte { panic("unwritten") }

// AppendResponse appends the answer to a command that succeeded.
func AppendResponse(b []byte, command int32) []byte { panic("unwritten") }

// AppendExceptionResponse appends the answer to a command that failed.
func AppendExceptionResponse(b []byte, command int32, class, message string) []byte {
	panic("unwritten")
}

// AppendConnectionError appends a failure for the client's ExceptionListener. connection may be nil.
func AppendConnectionError(b, connection []byte, class, message string) []byte { panic("unwritten") }

// AppendProducerAck appends the frame that frees size bytes of a producer's window.
func AppendProducerAck(b []byte, producer ProducerID, size int) []byte { panic("unwritten") }

// AppendKeepAlive appends a sign of life that asks for no answer.
func AppendKeepAlive(b []byte) []byte { panic("unwritten") }

// AppendShutdown appends the notice that the broker is stopping.
func AppendShutdown(b []byte) []byte { panic("unwritten") }

// AppendNullDispatch appends the dispatch that ends a browse, or a pull that found nothing.
func AppendNullDispatch(b []byte, consumer ConsumerID, destination Destination) []byte {
	panic("unwritten")
}

// AppendAdvisory appends the dispatch that tells an advisory consumer that a
// temporary destination has come or gone. id is the message's, and its Seq is the
// broker sequence too. It must not repeat for a client, even after a failover.
func AppendAdvisory(b []byte, peer Peer, consumer ConsumerID, id codec.ID, info DestinationInfo) []byte {
	panic("unwritten")
}

// Converter turns Java's messages into native ones. Its zero value is ready, and
// connections may share it.
type Converter struct{}

// Convert sets all of v from m, but for ReplyTo. v aliases m's frame, the decoder
// and the converter, until their next use. An error is a [*codec.Error] of code
// invalid_message or too_large, and costs only this message.
func (c *Converter) Convert(v *codec.View, m *Message, maxBodySize int) error { panic("unwritten") }

// Release lets go of the memory that a large message took. Call it once v is done with.
func (c *Converter) Release() {}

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
func AppendDispatch(b []byte, v *codec.View, d *Dispatch) (head, body, tail []byte) {
	panic("unwritten")
}

// Hash returns what [HashOf] does for the message that id was dispatched with.
func (id *MessageID) Hash() uint64 { panic("unwritten") }

// HashOf returns the hash of the id that v is dispatched with. It holds within one process.
func HashOf(v *codec.View, id codec.ID) uint64 { panic("unwritten") }

func (r *reader) wireFormatInfo() WireFormatInfo { panic("unwritten") }

func appendFromJava(b, s []byte, _ *int) ([]byte, error) { return nil, errors.ErrUnsupported }
