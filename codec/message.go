package codec

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode"
)

// Limits on one message.
const (
	// DefaultMaxBodySize is the largest body that a broker takes by default.
	DefaultMaxBodySize = 64 << 20
	// MaxBodySize is the largest body that any broker can be set to take.
	MaxBodySize = 1 << 30
	// MaxHeaderSize bounds everything in a message but its body, as encoded.
	MaxHeaderSize = 1 << 20
	// MaxProperties bounds the number of properties.
	MaxProperties = 4096
)

// Message is what a producer sends and a consumer receives. The zero value
// of every field is its default, and costs nothing on the wire. Strings must
// be UTF-8.
type Message struct {
	Body []byte
	// Kind says how to read Body. The broker never looks inside a body.
	Kind BodyKind
	// NonPersistent messages skip the journal. They are faster, and are gone
	// after the broker restarts.
	NonPersistent bool
	// Priority lets a message overtake those of lower priority in the broker.
	Priority Priority

	Properties    Properties
	CorrelationID string
	ReplyTo       Destination
	Type          string
	// Group keeps the messages that share it with one consumer, in order.
	Group string
	// Expiry is when an undelivered message stops being worth delivering. As in
	// JMS, the very start of 1970 means never, like the zero time.
	Expiry time.Time
	// DeliveryTime keeps the message from consumers until then.
	DeliveryTime time.Time
	// DedupKey makes the broker confirm, and not store, a later message with
	// the same key, destination and delivery mode, within the dedup window.
	DedupKey string

	// The rest is set on receipt, and ignored by a send.

	ID ID
	// Timestamp is when the producer began the batch that holds the message.
	Timestamp   time.Time
	Destination Destination
	// Redeliveries is above zero if a consumer may have seen the message before.
	Redeliveries int
}

// The properties that a message gains when it is dead-lettered.
const (
	PropertyFailureCause         = "dlqDeliveryFailureCause"
	PropertyOriginalDestination  = "originalDestination"
	PropertyOriginalSubscription = "originalSubscription" // of a durable subscription
	PropertyOriginalExpiry       = "originalExpiration"   // in milliseconds since 1970
)

// MaxPriority is the most urgent priority level; 0 is the least.
const MaxPriority = 9

const defaultPriority = 4

// Priority is a JMS priority. Its zero value is the default level, 4.
type Priority struct{ aboveDefault int8 }

// PriorityOf returns the priority of a level, held within 0 to 9.
func PriorityOf(level int) Priority {
	return Priority{int8(min(max(level, 0), MaxPriority) - defaultPriority)}
}

// Level returns 0 to 9.
func (p Priority) Level() int { return int(p.aboveDefault) + defaultPriority }

// StreamID is the random identity of one producer.
type StreamID [16]byte

// ID identifies a message everywhere, and stays the same on redelivery.
type ID struct {
	Stream StreamID
	Seq    uint64
	// Text is the id that a client of another protocol gave the message, if any.
	Text string
}

func (id ID) String() string { return string(id.Append(make([]byte, 0, 64))) }

// Append appends the form that String returns: Text, or else "ID:<stream in hex>:<seq>".
func (id ID) Append(b []byte) []byte {
	if id.Text != "" {
		return append(b, id.Text...)
	}
	b = hex.AppendEncode(append(b, "ID:"...), id.Stream[:])
	return strconv.AppendUint(append(b, ':'), id.Seq, 10)
}

// checkIDText keeps an id safe to show in a header, a log or a terminal.
func checkIDText(text []byte) error {
	const longest = 512
	for i, c := range text {
		if c >= ' ' && c <= '~' {
			continue
		}
		if bytes.ContainsFunc(text[i:], unicode.IsControl) {
			return errors.New("it holds a control character")
		}
		break
	}
	if len(text) > longest {
		return fmt.Errorf("it is longer than %d bytes", longest)
	}
	return nil
}
