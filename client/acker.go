package client

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	prefetchBytes = 4 << 20

	// The default prefetch doubles while a quarter of it lasts under quickPace
	// and halves while that takes over slowPace, waits for the broker aside.
	firstPrefetch = 8
	maxPrefetch   = 1 << 16
	quickPace     = 25 * time.Millisecond
	slowPace      = 250 * time.Millisecond

	// Acks go out when the consumer runs dry or has used a quarter of its
	// prefetch. maxAckDelay covers a consumer too slow for either.
	maxAckDelay = 10 * time.Millisecond
)

// acker turns a consumer's progress into ack and credit frames. The program's
// side costs one atomic store a message; the connection's writer does the rest.
type acker struct {
	consumer      *Consumer
	fixedPrefetch bool

	progress   atomic.Uint64 // twice the number of finished messages, plus 1 if a handler has the next
	freedBytes atomic.Int64
	requested  atomic.Uint64 // messages covered by Acknowledge or Commit
	wanted     atomic.Uint64 // without prefetch: messages that the program has asked for
	prefetch   atomic.Uint64
	timerSet   atomic.Bool
	timer      *time.Timer
	created    time.Time
	fedAt      atomic.Int64 // how long after that a delivery last found the consumer with nothing to do

	// The program's side.
	reportAt        uint64
	unreportedBytes int

	// The writer's side. The consumer's lock comes before this one.
	mu              sync.Mutex
	base            uint64 // the tag of the wire's first message; written under both locks
	frames          []byte // for the next write
	acked, granted  uint64 // totals that are sent, or in frames
	grantedBytes    int64
	grantedAt       time.Time // zero until the wire's first grant
	finishedAtGrant uint64
	revoking        int // credit waits while the broker may yet set it to 0
}

func (a *acker) init(c *Consumer) {
	a.consumer, a.created = c, time.Now()
	a.prefetch.Store(firstPrefetch)
	a.timer = time.AfterFunc(maxAckDelay, func() {
		a.timerSet.Store(false)
		a.report()
	})
	a.timer.Stop()
}

func (a *acker) finished() uint64 { return a.progress.Load() / 2 }
func (a *acker) seen() uint64     { return (a.progress.Load() + 1) / 2 }
func (a *acker) onDemand() bool   { return a.prefetch.Load() == 0 }

// onWire returns what the broker calls a tag.
func (a *acker) onWire(tag uint64) uint64 { return max(tag, a.base) - a.base }

// acknowledged returns how many messages the broker may settle.
func (a *acker) acknowledged() uint64 {
	if a.consumer.owner.mode != autoAck {
		return a.requested.Load()
	}
	return max(a.requested.Load(), a.finished())
}

// begin records that the program has the message with this tag, and has
// finished with all before it.
func (a *acker) begin(tag uint64) {
	a.progress.Store(2*tag + 1)
	a.schedule(tag, false)
}

// finish records that the program has finished with n messages.
func (a *acker) finish(n uint64, dry bool) {
	if n > a.finished() {
		a.progress.Store(2 * n)
		a.schedule(n, dry)
	}
}

func (a *acker) schedule(finished uint64, now bool) {
	if now || finished >= a.reportAt {
		a.reportAt = finished + quarter(a.prefetch.Load())
		a.report()
	} else if !a.timerSet.Load() {
		a.timerSet.Store(true)
		a.timer.Reset(maxAckDelay)
	}
}

func quarter(n uint64) uint64 { return max(n/4, 1) }

// arrive records a delivery that follows so many messages.
func (a *acker) arrive(earlier uint64) {
	if earlier == a.finished() {
		a.fedAt.Store(int64(time.Since(a.created)))
	}
}

// free records that a delivery of size bytes is used up.
func (a *acker) free(size int) {
	a.freedBytes.Add(int64(size))
	if a.unreportedBytes += size; a.unreportedBytes >= prefetchBytes/4 {
		a.unreportedBytes = 0
		a.report()
	}
}

// want asks for n messages in all, and reports whether that is news.
func (a *acker) want(n uint64) bool { return a.onDemand() && a.wanted.Swap(n) != n }

// report makes the writer call appendFrames, and returns false once the
// consumer has closed.
func (a *acker) report() bool { return a.consumer.owner.conn.markDirty(a.consumer) }

// queue sends frame after the progress so far, and before any that is made later.
func (a *acker) queue(frame []byte, revokes bool) {
	a.mu.Lock()
	a.frames = append(a.appendProgress(a.frames), frame...)
	if revokes {
		a.revoking++
	}
	a.mu.Unlock()
	a.report()
}

func (a *acker) ackOne(tag uint64) {
	a.queue(codec.AppendCounts(nil, codec.FrameAck, codec.Counts{Link: a.consumer.id, A: a.onWire(tag), B: 1}), false)
}

func (a *acker) withholdsCredit() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.revoking > 0
}

// revoked records that the broker has set the credit for messages to 0, having
// sent so many.
func (a *acker) revoked(arrived uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.revoking--
	a.granted = arrived
	a.wanted.Store(0)
}

// restart prepares for a new wire, whose tags and credit begin at 0.
func (a *acker) restart(arrived uint64, arrivedBytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.base, a.acked, a.granted, a.grantedBytes = arrived, arrived, arrived, arrivedBytes
	a.frames, a.revoking, a.grantedAt = nil, 0, time.Time{}
	a.wanted.Store(0)
}

func (a *acker) appendFrames(b []byte) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	b, a.frames = append(b, a.frames...), a.frames[:0]
	return a.appendProgress(b)
}

func (a *acker) appendProgress(b []byte) []byte {
	c := a.consumer
	void := c.voidBelow.Load()
	a.acked = max(a.acked, void)
	if acked := a.acknowledged(); acked > a.acked && !c.opening.Browse {
		b = codec.AppendCounts(b, codec.FrameAck, codec.Counts{Link: c.id, A: a.onWire(a.acked), B: acked - a.acked})
		a.acked = acked
	}
	if c.stopped.Load() || a.revoking > 0 {
		return b
	}
	limit := a.wanted.Load()
	if finished := max(a.finished(), void); !a.onDemand() && (a.grantedAt.IsZero() || finished-a.finishedAtGrant >= quarter(a.prefetch.Load())) {
		a.finishedAtGrant = finished
		limit = finished + a.adjustPrefetch()
	}
	credit := codec.Counts{Link: c.id, A: max(limit, a.granted) - a.granted}
	a.granted += credit.A
	if bytes := a.freedBytes.Load() + prefetchBytes - a.grantedBytes; bytes > 0 && (credit.A > 0 || bytes >= prefetchBytes/4) {
		credit.B = uint64(bytes)
		a.grantedBytes += bytes
	}
	if credit.A > 0 || credit.B > 0 {
		b = codec.AppendCounts(b, codec.FrameCredit, credit)
	}
	return b
}

func (a *acker) adjustPrefetch() uint64 {
	prefetch := a.prefetch.Load()
	if a.fixedPrefetch && !a.grantedAt.IsZero() {
		return prefetch
	}
	now := time.Now()
	switch pace := now.Sub(a.grantedAt); {
	case a.grantedAt.IsZero():
	case pace < quickPace:
		prefetch = min(2*prefetch, maxPrefetch)
	case min(pace, now.Sub(a.created)-time.Duration(a.fedAt.Load())) > slowPace:
		prefetch = max(prefetch/2, 1)
	}
	a.grantedAt = now
	a.prefetch.Store(prefetch)
	return prefetch
}
