// Package driver is the interface between the load generator and a broker.
// A driver only moves bytes. Pacing, clocks and the audit belong to the
// generator, so every broker is measured by the same code.
package driver

import "context"

// Durability is what a confirm must mean.
type Durability int

// The durabilities, from the weakest.
const (
	Transient Durability = iota // the message need not outlive the broker's process
	Stored                      // it is written, though perhaps not synced
	Synced                      // it is synced to disk
)

func (d Durability) String() string { return [...]string{"transient", "stored", "synced"}[d] }

// Spec is what one run asks of a broker.
type Spec struct {
	Address Address

	// Destinations are names that no other run uses, which the driver makes and
	// removes. With Existing they are the user's: it makes, purges and removes nothing.
	Destinations []string
	Partitions   int // of each that is made, which reaches a driver as its option of that name; 0 for its default
	Existing     bool
	Exchange     string // with Existing: publish through this, with the destination or the key as the routing key
	Group        string // with Existing: the consumer group to join, or whose lag is the backlog
	Topic        bool   // every consumer gets every message; otherwise they compete
	DryRun       bool   // Open checks the login and the names, and nothing else is called but Info and Close

	Size         int64 // of the largest body
	Durability   Durability
	Acked        bool // consumers acknowledge what they have handled
	AwaitConfirm bool // a producer has one message under way at a time
	Keyed        bool // messages have keys
	Producers    int
	Consumers    int   // each of which takes from every destination
	MemoryLimit  int64 // for a broker that the driver starts; 0 leaves its default
}

// Info is how a driver met a Spec.
type Info struct {
	Version  string
	Confirms bool // whether the broker confirms messages
	// Unordered says that one producer's messages to one destination may reach a
	// consumer out of order, as they do over several partitions.
	Unordered  bool
	PID        int      // the broker's process, if the driver started one
	Settings   []string // what the driver did, for the report
	Shortfalls []string // where that differs from what the Spec asks
}

// An Opener reaches or starts a broker. Here and in Broker, the context bounds
// the call and not the life of what it returns.
type Opener func(context.Context, Spec) (Broker, error)

// Broker is one run's hold on a broker.
type Broker interface {
	Info() Info

	// Producer opens a connection that sends. If the broker confirms messages,
	// confirmed is given how many of the earliest sent are confirmed or have
	// failed, and how many of those have failed, by one goroutine at a time.
	Producer(ctx context.Context, confirmed func(total, failed uint64)) (Producer, error)

	// Consumer opens a connection that is subscribed by the time it is returned.
	Consumer(ctx context.Context) (Consumer, error)

	// Backlog reports the messages that wait in the destinations, if the broker tells.
	Backlog(ctx context.Context) (messages int64, known bool)

	// Spilled reports the bytes moved from memory to disk since the Broker was
	// opened, if the broker tells.
	Spilled(ctx context.Context) (bytes int64, known bool)

	// Close releases everything and ends the calls in progress, within seconds
	// even if the broker has stopped answering.
	Close() error
}

// Batch is messages for one destination. The caller reuses all of it after Send.
type Batch struct {
	Destination int // an index into [Spec.Destinations]
	Bodies      [][]byte
	Keys        [][]byte   // nil, or one for each body
	Headers     [][]Header // nil, or a list for each body
}

// Header is a message's named text.
type Header struct{ Name, Value string }

// Producer is used by one goroutine.
type Producer interface {
	// Send sends one message per body, in order, and returns how many it sent.
	Send(ctx context.Context, batch *Batch) (int, error)

	// Flush waits until the broker has answered for everything that was sent.
	Flush(ctx context.Context) error
}

// Consumer is used by one goroutine.
type Consumer interface {
	// Listen calls handle for one message at a time, and acknowledges it, until
	// ctx ends. The body is valid only during the call, and no call outlasts
	// Listen. handle may take long, or stop for a while.
	Listen(ctx context.Context, handle func(body []byte)) error

	// Buffered, called from handle, reports how many further messages can be
	// handled without waiting for the broker. It may report too few, never too many.
	Buffered() int
}
