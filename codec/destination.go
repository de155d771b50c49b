package codec

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
)

// MaxNameSize is the longest destination name, in bytes.
const MaxNameSize = 255

// DestinationKind tells a queue from a topic. The numbers are stored.
type DestinationKind uint8

// The kinds of destination. A temporary one goes with the connection that made it.
const (
	Queue DestinationKind = iota // each message goes to one consumer
	Topic                        // each message goes to every subscriber
	TemporaryQueue
	TemporaryTopic
)

var kindNames = [...]string{"queue", "topic", "temp-queue", "temp-topic"}

func (k DestinationKind) String() string { return kindNames[int(k)%len(kindNames)] }

// IsTopic reports whether k is a topic, temporary or not.
func (k DestinationKind) IsTopic() bool { return k == Topic || k == TemporaryTopic }

// IsTemporary reports whether k is a temporary queue or topic.
func (k DestinationKind) IsTemporary() bool { return k >= TemporaryQueue }

// Destination names a queue or a topic. A queue and a topic of the same name
// are separate. The zero value means no destination.
type Destination struct {
	Kind DestinationKind
	Name string
}

// ParseDestination reads "queue://name", "topic://name", the same with "temp-"
// before it, or a bare queue name. The name may have wildcards.
func ParseDestination(text string) (Destination, error) {
	d, err := splitDestination(text)
	if err != nil {
		return Destination{}, err
	}
	return d, d.ValidatePattern()
}

func parseConcrete(text string) (Destination, error) {
	d, err := splitDestination(text)
	if err != nil {
		return Destination{}, err
	}
	return d, d.Validate()
}

func splitDestination(text string) (Destination, error) {
	scheme, rest, found := strings.Cut(text, ":")
	if !found {
		return Destination{Name: text}, nil
	}
	name, slashes := strings.CutPrefix(rest, "//")
	switch kind := slices.IndexFunc(kindNames[:], func(s string) bool { return strings.EqualFold(s, scheme) }); {
	case kind >= 0 && slashes:
		return Destination{DestinationKind(kind), name}, nil
	case kind >= 0:
		return Destination{}, Errorf(CodeDestination, "destination %.80q needs two slashes after %q", text, scheme+":")
	case strings.Contains(text, "://"):
		return Destination{}, Errorf(CodeDestination, "destination %.80q must start with queue:// or topic://", text)
	}
	return Destination{Name: text}, nil
}

func (d Destination) String() string { return string(d.Append(make([]byte, 0, 64))) }

// Append appends the form that [ParseDestination] reads.
func (d Destination) Append(b []byte) []byte {
	return append(append(append(b, d.Kind.String()...), "://"...), d.Name...)
}

// MarshalText returns the form that [ParseDestination] reads.
func (d Destination) MarshalText() ([]byte, error) { return d.Append(nil), nil }

// EncodeMsgpack writes d as a str. The library would make a bin of MarshalText.
func (d Destination) EncodeMsgpack(enc *msgpack.Encoder) error { return enc.EncodeString(d.String()) }

// UnmarshalText is [ParseDestination].
func (d *Destination) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDestination(string(text))
	return err
}

// Validate reports why d cannot name a destination. Names are printable, so
// they are safe to show in a log or a terminal.
func (d Destination) Validate() error {
	var problem string
	switch name := d.Name; {
	case d.Kind > TemporaryTopic:
		problem = "is neither a queue's nor a topic's"
	case name == "":
		problem = "is empty"
	case len(name) > MaxNameSize:
		problem = "is longer than 255 bytes"
	case isPlainName(name):
		return nil
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		problem = "holds a character that is not printable"
	case strings.TrimSpace(name) != name:
		problem = "starts or ends with a space"
	case strings.ContainsAny(name, "*>,"):
		problem = "holds one of the reserved characters * > , (a consumer may use * as a whole part, and > as the last)"
	default:
		return nil
	}
	return Errorf(CodeDestination, "destination name %.80q %s", d.Name, problem)
}

// isPlainName passes the usual name in one scan, since every message with a
// reply-to is validated.
func isPlainName(name string) bool {
	for _, c := range []byte(name) {
		if c <= ' ' || c > '~' || c == '*' || c == '>' || c == ',' {
			return false
		}
	}
	return true
}
