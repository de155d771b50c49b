package codec

import (
	"bytes"
	"errors"

	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
)

// Limits on the payload of a frame that carries no messages.
const (
	MaxRequestSize = 72 << 10 // from a client: the longest selector fits
	MaxReplySize   = 1 << 20  // from a broker
	maxDepth       = 16
	maxEntries     = 4096 // of one array or map: a byte on the wire can become a whole struct
)

// Control frames are msgpack maps, and readers skip keys they do not know, so
// these structs can gain fields within one protocol version.

// Hello is the first frame of a connection.
type Hello struct {
	Version int `msgpack:"version"` // the newest that the client speaks
	// Connection is a secret that stays the same when the client reconnects.
	// The broker then ends the old connection, and passes on what it owned.
	Connection string `msgpack:"connection,omitempty"`
	ClientID   string `msgpack:"client_id,omitempty"`
	User       string `msgpack:"user,omitempty"`
	Password   string `msgpack:"password,omitempty"`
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
	OpRequeue      Op = "requeue"      // send Destination's dead letters that match Selector back, then sync
	OpTemporary    Op = "temporary"    // create the temporary Destination
	OpUnsubscribe  Op = "unsubscribe"  // remove the durable Subscription, then sync
	OpReject       Op = "reject"       // end Count of Link's deliveries, from Tag, with an Outcome and a Reason
	OpRecover      Op = "recover"      // take back all that Link has not acknowledged; it gives Seen
	OpPull         Op = "pull"         // reply once Link has been given all it can have now, and Revoke its credit
	OpCommit       Op = "commit"       // commit Transaction, and raise Stream's mark to Seq with it
	OpRollback     Op = "rollback"     // roll Transaction back
	OpCluster      Op = "cluster"      // make Change, if there is one, and describe the cluster
	OpMark         Op = "mark"         // sync, and tell Stream's mark
)

// Outcome says what becomes of a message that a consumer rejects.
type Outcome string

// The outcomes.
const (
	OutcomeRetry   Outcome = "retry" // it is delivered again, up to its limit
	OutcomeDead    Outcome = "dead"  // it is dead-lettered
	OutcomeExpired Outcome = "expired"
)

// Request asks for one [Reply], which carries the same ID. With ID 0 it gets none.
type Request struct {
	ID          uint64 `msgpack:"id"`
	Op          Op     `msgpack:"op"`
	Link        uint64 `msgpack:"link,omitempty"`
	Destination string `msgpack:"destination,omitempty"`
	Seen        uint64 `msgpack:"seen,omitempty"` // how many deliveries the application has been given
	After       uint64 `msgpack:"after,omitempty"`
	Transaction uint64 `msgpack:"transaction,omitempty"` // numbered by the client

	Selector     string `msgpack:"selector,omitempty"`
	Subscription string `msgpack:"subscription,omitempty"`
	Durable      bool   `msgpack:"durable,omitempty"`
	Shared       bool   `msgpack:"shared,omitempty"`
	NoLocal      bool   `msgpack:"no_local,omitempty"`
	Exclusive    bool   `msgpack:"exclusive,omitempty"`
	Browse       bool   `msgpack:"browse,omitempty"`
	Holds        bool   `msgpack:"holds,omitempty"` // the consumer may wait for more messages before it acknowledges

	Tag     uint64  `msgpack:"tag,omitempty"`
	Count   uint64  `msgpack:"count,omitempty"`
	Outcome Outcome `msgpack:"outcome,omitempty"`
	Reason  string  `msgpack:"reason,omitempty"`
	Revoke  bool    `msgpack:"revoke,omitempty"`
	Stream  []byte  `msgpack:"stream,omitempty"` // a [StreamID]
	Seq     uint64  `msgpack:"seq,omitempty"`

	Change *ClusterChange `msgpack:"change,omitempty"`
}

// Reply answers a [Request].
type Reply struct {
	ID           uint64            `msgpack:"id"`
	Error        *Error            `msgpack:"error,omitempty"`
	Credit       int               `msgpack:"credit,omitempty"` // a new producer's, in bytes
	Destinations []DestinationInfo `msgpack:"destinations,omitempty"`
	Next         uint64            `msgpack:"next,omitempty"`  // After for the next page (0 on the last), or a link's next tag
	Count        int64             `msgpack:"count,omitempty"` // of messages purged or requeued, or a mark
	Cluster      *ClusterStatus    `msgpack:"cluster,omitempty"`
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
	// Sent makes it a refusal of every message that is not yet confirmed, and
	// of those that follow until a resume frame.
	Sent  bool   `msgpack:"sent,omitempty"`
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
	// Delayed is the part of the backlog that waits for its delivery time or a retry.
	Delayed int64 `msgpack:"delayed,omitempty" json:"delayed"`
	// These count since the broker started.
	Published    int64 `msgpack:"published" json:"published"`
	Acked        int64 `msgpack:"acked" json:"acked"`
	Duplicates   int64 `msgpack:"duplicates,omitempty" json:"duplicates"` // resends and repeated dedup keys
	Failed       int64 `msgpack:"failed,omitempty" json:"failed"`         // deliveries that were seen and not acknowledged
	Expired      int64 `msgpack:"expired,omitempty" json:"expired"`
	DeadLettered int64 `msgpack:"dead_lettered,omitempty" json:"dead_lettered"`
	// Subscriptions has a topic's named ones: at most 100, largest backlog first.
	Subscriptions []SubscriptionInfo `msgpack:"subscriptions,omitempty" json:"subscriptions,omitempty"`
}

// SubscriptionInfo describes a durable or shared subscription.
type SubscriptionInfo struct {
	Name      string `msgpack:"name" json:"name"`
	ClientID  string `msgpack:"client_id,omitempty" json:"client_id,omitempty"`
	Durable   bool   `msgpack:"durable" json:"durable"`
	Backlog   int64  `msgpack:"backlog" json:"backlog"`
	Consumers int    `msgpack:"consumers" json:"consumers"`
	User      string `msgpack:"user,omitempty" json:"user,omitempty"` // whose it is, on a broker with users
}

// Stats describes a broker. Sizes are in bytes.
type Stats struct {
	Version     string `msgpack:"version"`
	InMemory    bool   `msgpack:"in_memory,omitempty"` // it has no disk, so no message outlives it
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

// ParseControl reads f into c, whose type it must have.
func ParseControl(f Frame, c Control) error {
	if f.Type != c.frameType() {
		return Errorf(CodeProtocol, "expected a %v frame, not %v", c.frameType(), f.Type)
	}
	if len(f.Payload) > 0 && msgp.NextType(f.Payload) != msgp.MapType {
		return badFrame(f.Type, errors.New("its payload is not a map"))
	}
	if err := unmarshal(f.Payload, c, shapeLimits{maxDepth, maxEntries}); err != nil {
		return badFrame(f.Type, err)
	}
	return nil
}
