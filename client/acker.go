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

// The low bits of an acker's progress hold the state of the first message that
// is not finished.
const (
	nextSeen  = 1 << iota // the program has had it
	nextTaken             // and has it still: its handler has not failed
	stateBits = iota
)

// acker turns a consumer's progress into ack and credit frames. The program's
// side costs one atomic store a message; the connection's writer does the rest.
type acker struct {
	consumer      *Consumer
	fixedPrefetch int // 0 to follow the consumer's pace

	progress   atomic.Uint64 // the number of finished messages, and the state of the next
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

func (a *acker) finished() uint64 { return a.progress.Load() >> stateBits }
func (a *acker) seen() uint64     { return a.finishedOr(nextSeen) }
func (a *acker) taken() uint64    { return a.finishedOr(nextTaken) }

// finishedOr counts the messages that are finished or in the given state.
func (a *acker) finishedOr(state uint64) uint64 {
	progress := a.progress.Load()
	return progress>>stateBits + min(progress&state, 1)
}

// acknowledged returns how many messages the broker may settle.
func (a *acker) acknowledged() uint64 {
	if a.consumer.owner.clientAck {
		return a.requested.Load()
	}
	return max(a.requested.Load(), a.finished())
}

// begin records that the program has the message with this tag, and has
// finished with all before it.
func (a *acker) begin(tag uint64) {
	a.progress.Store(tag<<stateBits | nextSeen | nextTaken)
	a.schedule(tag, false)
}

// putBack undoes begin for a message whose handler has failed.
func (a *acker) putBack(tag uint64) { a.progress.Store(tag<<stateBits | nextSeen) }

// finish records that the program has finished with n messages.
func (a *acker) finish(n uint64, dry bool) {
	if n > a.finished() {
		a.progress.Store(n << stateBits)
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

// acknowledgeTaken returns how many messages it covers, and whether the
// consumer is open to send that.
func (a *acker) acknowledgeTaken() (n uint64, open bool) {
	for n = a.taken(); ; {
		if old := a.requested.Load(); old >= n || a.requested.CompareAndSwap(old, n) {
			return n, a.report()
		}
	}
}

// report makes the writer call appendFrames, if the consumer is attached.
func (a *acker) report() bool { return a.consumer.owner.conn.markDirty(a.consumer) }

func (a *acker) appendFrames(b []byte) []byte {
	link := a.consumer.id
	if acked := a.acknowledged(); acked > a.acked {
		b = codec.AppendCounts(b, codec.FrameAck, codec.Counts{Link: link, A: a.acked, B: acked - a.acked})
		a.acked = acked
	}
	if a.consumer.stopped.Load() {
		return b
	}
	finished := a.finished()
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
