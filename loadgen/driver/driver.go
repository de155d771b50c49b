// Package driver is the interface between the load generator and a broker.
// A driver only moves bytes. Pacing, clocks and the audit belong to the
// generator, so every broker is measured by the same code.
package driver

import "context"

// Spec is what one run asks of a broker.
type Spec struct {
	Destination  string // a name that no other run uses
	Topic        bool   // every consumer gets every message; otherwise they compete
	Size         int64  // of every body
	Persistent   bool   // a confirm means that the message is synced to disk
	AwaitConfirm bool   // a producer has one message under way at a time
	Consumers    int
	Prefetch     int   // 0 leaves the client's default
	MemoryLimit  int64 // for a broker that the driver starts; 0 leaves its default
}

// Info is how a driver met a Spec.
type Info struct {
	Version    string
	Confirms   bool     // whether the broker confirms messages
	PID        int      // the broker's process, if the driver started one
	Settings   []string // what the driver did, for the report
	Shortfalls []string // where that is less than the Spec asks
}

// An Opener reaches or starts a broker. Here and in Broker, the context bounds
// the call and not the life of what it returns.
type Opener func(context.Context, Spec) (Broker, error)

// Broker is one run's hold on a broker.
type Broker interface {
	Info() Info

	// Producer opens a connection that sends. If the broker confirms messages,
	// confirmed is given the total so far, by one goroutine at a time.
	Producer(ctx context.Context, confirmed func(total uint64)) (Producer, error)

	// Consumer opens a connection that is subscribed by the time it is returned.
	Consumer(ctx context.Context) (Consumer, error)

	// Spilled reports the bytes moved from memory to disk since the Broker was
	// opened, if the broker tells.
	Spilled(ctx context.Context) (bytes int64, known bool)

	// Close releases everything and ends the calls in progress, within seconds
	// even if the broker has stopped answering.
	Close() error
}

// Producer is used by one goroutine.
type Producer interface {
	// Send sends one message per body, in order, and returns how many it sent.
	// The caller reuses the bodies afterwards.
	Send(ctx context.Context, bodies [][]byte) (int, error)

	// Flush waits until the broker has everything that was sent.
	Flush(ctx context.Context) error
}

// Consumer is used by one goroutine.
type Consumer interface {
	// Listen calls handle for one message at a time, and acknowledges it, until
	// ctx ends. The body is valid only during the call, and no call outlasts Listen.
	Listen(ctx context.Context, handle func(body []byte)) error

	// Buffered, called from handle, reports how many further messages can be
	// handled without waiting for the broker. It may report too few, never too many.
	Buffered() int
}
