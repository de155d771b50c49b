package codec

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
)

// Limits on the payload of a frame that carries no messages.
const (
	MaxRequestSize = 4 << 10 // from a client
	MaxReplySize   = 1 << 20 // from a broker
	maxDepth       = 16
	maxEntries     = 4096 // of one array or map: a byte on the wire can become a whole struct
)

// Control frames are msgpack maps, and readers skip keys they do not know, so
// these structs can gain fields within one protocol version.

// Hello is the first frame of a connection.
type Hello struct {
	Version int `msgpack:"version"` // the newest that the client speaks
}

// Welcome answers a [Hello].
type Welcome struct {
	Version     int   `msgpack:"version"` // the one that the connection will use
	MaxBodySize int   `msgpack:"max_body_size"`
	HeartbeatMS int64 `msgpack:"heartbeat_ms"`
}

// MissedHeartbeats is how many heartbeat intervals of silence end a connection.
const MissedHeartbeats = 3

// Op names what a [Request] asks for.
type Op string

// The requests.
const (
	OpProduce      Op = "produce"      // open Link as a producer to Destination
	OpConsume      Op = "consume"      // open Link as a consumer of Destination
	OpClose        Op = "close"        // close Link, then sync; a consumer gives Seen
	OpSync         Op = "sync"         // reply once every earlier ack is final
	OpDestinations Op = "destinations" // list a page of destinations, from After
	OpPurge        Op = "purge"        // drop the messages that wait in Destination, then sync
	OpDelete       Op = "delete"       // remove Destination, then sync
	OpStats        Op = "stats"        // describe the broker
	OpBackup       Op = "backup"       // read a page of a backup, from After; 0 begins one
	OpEndBackup    Op = "end_backup"   // give up the backup that is under way
)

// Request asks for one [Reply], which carries the same ID.
type Request struct {
	ID          uint64 `msgpack:"id"`
	Op          Op     `msgpack:"op"`
	Link        uint64 `msgpack:"link,omitempty"`
	Destination string `msgpack:"destination,omitempty"`
	Seen        uint64 `msgpack:"seen,omitempty"` // how many deliveries the application has been given
	After       uint64 `msgpack:"after,omitempty"`
}

// Reply answers a [Request].
type Reply struct {
	ID           uint64            `msgpack:"id"`
	Error        *Error            `msgpack:"error,omitempty"`
	Credit       int               `msgpack:"credit,omitempty"` // a new producer's, in bytes
	Destinations []DestinationInfo `msgpack:"destinations,omitempty"`
	Next         uint64            `msgpack:"next,omitempty"`  // After for the next page; 0 on the last
	Count        int64             `msgpack:"count,omitempty"` // of messages purged
	Stats        *Stats            `msgpack:"stats,omitempty"`
	Data         []byte            `msgpack:"data,omitempty"` // a page of a backup
}

// Failure ends one link, or the whole connection if Link is 0.
type Failure struct {
	Link  uint64 `msgpack:"link,omitempty"`
	Error Error  `msgpack:"error"`
}

// Refusal answers a want frame: there is no room for the message. The
// producer stays open, and may ask again.
type Refusal struct {
	Link  uint64 `msgpack:"link"`
	Error Error  `msgpack:"error"`
}

// DestinationInfo describes a queue or a topic.
type DestinationInfo struct {
	Destination Destination `msgpack:"destination" json:"destination"`
	// Backlog counts messages that are not yet acknowledged, whether waiting
	// or delivered. For a topic it is the slowest subscriber's.
	Backlog   int64 `msgpack:"backlog" json:"backlog"`
	Producers int   `msgpack:"producers" json:"producers"`
	Consumers int   `msgpack:"consumers" json:"consumers"`
	// Published and Acked count since the broker started.
	Published int64 `msgpack:"published" json:"published"`
	Acked     int64 `msgpack:"acked" json:"acked"`
}

// Stats describes a broker. Sizes are in bytes.
type Stats struct {
	Version     string `msgpack:"version"`
	MemoryUsed  int64  `msgpack:"memory_used"`
	MemoryLimit int64  `msgpack:"memory_limit"`
	DiskUsed    int64  `msgpack:"disk_used"`
	// SpilledBytes and Syncs count since the broker started: what it has
	// moved from memory to spill files, and the syncs of its journal.
	SpilledBytes int64  `msgpack:"spilled_bytes"`
	Syncs        uint64 `msgpack:"syncs"`
}

// Control is the payload of a control frame.
type Control interface{ frameType() FrameType }

func (*Hello) frameType() FrameType   { return FrameHello }
func (*Welcome) frameType() FrameType { return FrameWelcome }
func (*Request) frameType() FrameType { return FrameRequest }
func (*Reply) frameType() FrameType   { return FrameReply }
func (*Failure) frameType() FrameType { return FrameFailure }
func (*Refusal) frameType() FrameType { return FrameRefusal }

// AppendControl appends a frame that holds c.
func AppendControl(b []byte, c Control) []byte {
	out := bytes.NewBuffer(beginFrame(b, c.frameType()))
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(out)
	enc.UseCompactInts(true)
	if err := enc.Encode(c); err != nil {
		panic(err) // every Control is a plain struct of this package
	}
	return endFrame(out.Bytes(), len(b), 0)
}

var errTrailingBytes = errors.New("bytes follow its last field")

// ParseControl reads f into c, whose type it must have.
func ParseControl(f Frame, c Control) error {
	if f.Type != c.frameType() {
		return Errorf(CodeProtocol, "expected a %v frame, not %v", c.frameType(), f.Type)
	}
	// The msgpack library allocates by the lengths it reads and recurses
	// without limit, so it sees only what has been walked.
	rest, err := skipValue(f.Payload, maxDepth)
	switch {
	case err != nil:
	case len(rest) > 0:
		err = errTrailingBytes
	case msgp.NextType(f.Payload) != msgp.MapType:
		err = errors.New("its payload is not a map")
	default:
		err = msgpack.Unmarshal(f.Payload, c)
	}
	if err != nil {
		return badFrame(f.Type, err)
	}
	return nil
}

func skipValue(b []byte, depth int) (rest []byte, err error) {
	var length uint32
	valuesPerEntry := 1
	switch msgp.NextType(b) {
	case msgp.MapType:
		length, b, err = msgp.ReadMapHeaderBytes(b)
		valuesPerEntry = 2
	case msgp.ArrayType:
		length, b, err = msgp.ReadArrayHeaderBytes(b)
	default:
		return msgp.Skip(b)
	}
	if depth == 0 {
		return nil, fmt.Errorf("values nest more than %d deep", maxDepth)
	}
	if length > maxEntries {
		return nil, fmt.Errorf("an array or map has %d entries; the limit is %d", length, maxEntries)
	}
	for n := int(length) * valuesPerEntry; n > 0 && err == nil; n-- {
		b, err = skipValue(b, depth-1)
	}
	return b, err
}
