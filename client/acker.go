package client

import (
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	prefetchBytes = 4 << 20

	// The default prefetch doubles while a quarter of it lasts under quickPace
	// and halves while that takes over slowPace.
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
	fixedPrefetch int // 0 to follow the consumer's pace

	// progress is twice the number of finished messages, plus one if the
	// program has seen the next.
	progress   atomic.Uint64
	freedBytes atomic.Uint64
	requested  atomic.Uint64 // messages covered by Session.Acknowledge
	prefetch   atomic.Uint64
	timerSet   atomic.Bool
	timer      *time.Timer

	// The program's side.
	reportAt        uint64
	unreportedBytes int

	// The writer's side: totals that it has sent.
	acked, granted, grantedBytes uint64
	grantedAt                    time.Time
	finishedAtGrant              uint64
}

func (a *acker) init(c *Consumer) {
	a.consumer = c
	a.prefetch.Store(firstPrefetch)
	if a.fixedPrefetch > 0 {
		a.prefetch.Store(uint64(a.fixedPrefetch))
	}
	a.timer = time.AfterFunc(maxAckDelay, func() {
		a.timerSet.Store(false)
		a.report()
	})
	a.timer.Stop()
}

func (a *acker) seen() uint64 { return (a.progress.Load() + 1) / 2 }

// acknowledged returns how many messages the broker may settle.
func (a *acker) acknowledged() uint64 {
	if a.consumer.owner.clientAck {
		return a.requested.Load()
	}
	return max(a.requested.Load(), a.progress.Load()/2)
}

// begin records that the program has the message with this tag, and has
// finished with all before it.
func (a *acker) begin(tag uint64) {
	a.progress.Store(2*tag + 1)
	a.schedule(tag, false)
}

// finish records that the program has finished with n messages.
func (a *acker) finish(n uint64, dry bool) {
	if 2*n > a.progress.Load() {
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

// free records that a delivery of size bytes is used up.
func (a *acker) free(size int) {
	a.freedBytes.Add(uint64(size))
	if a.unreportedBytes += size; a.unreportedBytes >= prefetchBytes/4 {
		a.unreportedBytes = 0
		a.report()
	}
}

func (a *acker) acknowledgeSeen() {
	for seen := a.seen(); ; {
		if old := a.requested.Load(); old >= seen || a.requested.CompareAndSwap(old, seen) {
			break
		}
	}
	a.report()
}

// report makes the writer call appendFrames.
func (a *acker) report() { a.consumer.owner.conn.markDirty(a.consumer) }

func (a *acker) appendFrames(b []byte) []byte {
	link := a.consumer.id
	if acked := a.acknowledged(); acked > a.acked {
		b = codec.AppendCounts(b, codec.FrameAck, codec.Counts{Link: link, A: a.acked, B: acked - a.acked})
		a.acked = acked
	}
	if a.consumer.stopped.Load() {
		return b
	}
	finished := a.progress.Load() / 2
	credit := codec.Counts{Link: link}
	if a.granted == 0 || finished-a.finishedAtGrant >= quarter(a.prefetch.Load()) {
		a.finishedAtGrant = finished
		credit.A = max(finished+a.adjustPrefetch(), a.granted) - a.granted
		a.granted += credit.A
	}
	if bytes := a.freedBytes.Load() + prefetchBytes - a.grantedBytes; credit.A > 0 || bytes >= prefetchBytes/4 {
		credit.B = bytes
		a.grantedBytes += bytes
	}
	if credit.A > 0 || credit.B > 0 {
		b = codec.AppendCounts(b, codec.FrameCredit, credit)
	}
	return b
}

func (a *acker) adjustPrefetch() uint64 {
	prefetch := a.prefetch.Load()
	if a.fixedPrefetch > 0 {
		return prefetch
	}
	now := time.Now()
	switch pace := now.Sub(a.grantedAt); {
	case a.granted == 0:
	case pace < quickPace:
		prefetch = min(2*prefetch, maxPrefetch)
	case pace > slowPace:
		prefetch = max(prefetch/2, 1)
	}
	a.grantedAt = now
	a.prefetch.Store(prefetch)
	return prefetch
}
