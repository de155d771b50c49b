package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
)

// Defaults and bounds of [Config].
const (
	DefaultMemoryLimit     = 256 << 20
	MinMemoryLimit         = 8 << 20
	MinDiskLimit           = 16 << 20
	DefaultSubscriberLimit = 1 << 30
	DefaultHoldTimeout     = 10 * time.Second
)

// Config sets up an [Engine]. A zero field takes its default.
type Config struct {
	// FS is the data directory. Without one, every message stays in memory.
	FS     disk.FS
	Logger *slog.Logger

	MemoryLimit int64
	DiskLimit   int64 // by default, what the volume has free
	// MaxBodySize is cut to half of MemoryLimit.
	MaxBodySize int
	// SubscriberLimit is how many bytes a topic's consumer may fall behind.
	SubscriberLimit int64
	// HoldTimeout is how long a sender waits for room before it is refused.
	HoldTimeout time.Duration
	// MaxDestinations bounds the queues and topics that clients may bring about. By default only memory does.
	MaxDestinations int
	Policies        []Policy
	// Users, if there are any, are the only ones who may log in.
	Users []User
	// Cluster, if set, replicates the engine, which must have a data directory.
	Cluster Cluster
	// Observer, if set, is told what only shows as it happens.
	Observer Observer

	fileSize int64 // of journal segments and spill files; tests make it tiny
}

// Validate reports a setting that is out of range.
func (c *Config) Validate() error {
	switch {
	case c.MemoryLimit != 0 && c.MemoryLimit < MinMemoryLimit:
		return fmt.Errorf("the memory limit must be at least %s", sizeText(MinMemoryLimit))
	case c.DiskLimit != 0 && c.DiskLimit < MinDiskLimit:
		return fmt.Errorf("the disk limit must be at least %s", sizeText(MinDiskLimit))
	case c.MaxBodySize < 0 || c.MaxBodySize > codec.MaxBodySize:
		return fmt.Errorf("the message size limit must be at most %s", sizeText(codec.MaxBodySize))
	case c.SubscriberLimit < 0 || c.HoldTimeout < 0:
		return errors.New("the subscriber limit and the hold timeout cannot be negative")
	case c.MaxDestinations < 0:
		return errors.New("the limit on destinations cannot be negative")
	}
	if err := validateUsers(c.Users); err != nil {
		return err
	}
	seen := map[codec.Destination]bool{}
	for _, p := range c.Policies {
		if err := p.Validate(); err != nil {
			return err
		}
		if seen[p.Destination] {
			return fmt.Errorf("%v has two policies", p.Destination)
		}
		seen[p.Destination] = true
	}
	return nil
}

// Memory returns the memory limit that c stands for.
func (c *Config) Memory() int64 { return cmp.Or(c.MemoryLimit, DefaultMemoryLimit) }

// Engine is a broker without its connections.
type Engine struct {
	log                  *slog.Logger
	observer             Observer
	maxBodySize          int
	maxSubscriberBacklog int64
	holdTimeout          time.Duration
	maxDestinations      int

	budget budget
	store  *store // nil without a data directory

	cluster      Cluster
	clusterState []byte // of the checkpoint that it was opened at
	following    atomic.Bool

	running     atomic.Bool // between recovery and Close
	interrupted atomic.Bool
	reloading   sync.Mutex
	policies    atomic.Pointer[policies]
	accounts    atomic.Pointer[accounts]
	logins      logins
	reaper      reaper
	streams     streams
	stagings    map[uint64]*staging // the durable ones; the apply lock guards it

	durableKeys, volatileKeys keyTable
	registry
}

// Open recovers what cfg.FS holds and starts the engine.
func Open(cfg Config) (*Engine, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return open(cfg)
}

func newEngine(cfg Config) *Engine {
	memory := cfg.Memory()
	e := &Engine{
		log:                  cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		observer:             cmp.Or[Observer](cfg.Observer, noObserver{}),
		maxBodySize:          int(min(int64(cmp.Or(cfg.MaxBodySize, codec.DefaultMaxBodySize)), memory/2)),
		maxSubscriberBacklog: cmp.Or(cfg.SubscriberLimit, DefaultSubscriberLimit),
		holdTimeout:          cmp.Or(cfg.HoldTimeout, DefaultHoldTimeout),
		budget:               budget{eighth: memory / 8, pressure: make(chan struct{}, 1)},
		maxDestinations:      cfg.MaxDestinations,
		logins:               logins{hashing: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), turns: map[turnKey]*turn{}},
		stagings:             map[uint64]*staging{},
		registry: registry{
			byName: map[codec.Destination]*destination{}, subscriptions: map[subscriptionName]*subscription{}, subscribers: map[string]bool{},
			identities: map[string]*identity{}, clientIDs: map[userClientID]*identity{}, virtualQueues: map[codec.Destination][]*destination{},
			temporaryNames: map[*Access]map[codec.Destination]struct{}{}, temporaryWatches: map[*TemporaryWatch]struct{}{},
		},
	}
	e.policies.Store(newPolicies(cfg.Policies))
	e.setUsers(cfg.Users)
	rand.Read(e.logins.key[:])
	e.reaper = reaper{engine: e, stop: make(chan struct{})}
	e.streams = streams{budget: &e.budget, hasUsers: e.HasUsers, byKey: map[streamKey]*stream{}, owners: map[string]bool{}}
	e.durableKeys.engine, e.volatileKeys.engine = e, e
	return e
}

func open(cfg Config) (*Engine, error) {
	e := newEngine(cfg)
	e.cluster = cfg.Cluster
	e.following.Store(e.cluster != nil)
	if cfg.FS != nil {
		if err := e.openStore(cfg); err != nil {
			return nil, err
		}
		e.store.start()
	}
	e.declare(cfg.Policies)
	if e.cluster == nil {
		e.run()
	}
	return e, nil
}

// run follows recovery.
func (e *Engine) run() {
	e.running.Store(true)
	e.completeVirtual()
	e.following.Store(false)
	for d := range e.destinations() {
		d.onAlarm()
	}
	e.startForgetting()
}

// Interrupt says that the broker is about to end its connections, so that the
// deliveries in flight do not count as failures of their messages.
func (e *Engine) Interrupt() { e.interrupted.Store(true) }

// Close commits what has been accepted and stops the engine. Its clients must
// be closed first.
func (e *Engine) Close() error {
	e.stopForgetting()
	e.running.Store(false)
	e.reaper.close()
	for d := range e.destinations() {
		d.lock()
		d.stopAlarm()
		d.unlock()
	}
	if e.store == nil {
		return nil
	}
	return e.store.close()
}

// MaxBodySize returns the largest body that producers may send.
func (e *Engine) MaxBodySize() int { return e.maxBodySize }

// MemoryLimit returns the size of the budget.
func (e *Engine) MemoryLimit() int64 { return e.budget.limit() }

// ReserveUpload is [Engine.Reserve] for a large message that is arriving.
func (e *Engine) ReserveUpload(bytes int64) error { return e.budget.lendForUpload(bytes) }

// Reserve takes memory for a connection from the budget, until [Engine.Unreserve].
func (e *Engine) Reserve(bytes int64) error { return e.budget.lend(bytes) }

// Unreserve undoes [Engine.Reserve].
func (e *Engine) Unreserve(bytes int64) { e.budget.takeBack(bytes) }

// ShortOfMemory reports that producers get no credit until batches leave memory
// for the disk, which those under a [Hold] cannot.
func (e *Engine) ShortOfMemory() bool {
	return e.store != nil && e.budget.room() < e.budget.wanted.Load()
}

// Sync calls done, which must not block, once every publish and ack so far is
// on disk. It may do so before it returns. An error means that the engine was
// closed first.
func (e *Engine) Sync(done func(error)) {
	if e.store == nil || e.store.uncommitted.Load() == 0 {
		done(nil)
		return
	}
	e.store.append(Record{op: ops(nil), done: done})
}

// Stats describes the engine. It leaves the version to the caller.
func (e *Engine) Stats() codec.Stats {
	stats := codec.Stats{InMemory: e.store == nil, MemoryUsed: e.budget.total(), MemoryLimit: e.budget.limit()}
	if s := e.store; s != nil {
		journal := s.journal.Stats()
		stats.DiskUsed = journal.DiskBytes + s.spill.Size() + s.reserved.Load()
		stats.SpilledBytes, stats.Syncs = s.spilled.Load(), journal.Syncs
	}
	return stats
}
