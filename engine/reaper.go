package engine

import (
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	minSweepGap = 100 * time.Millisecond
	retryGap    = time.Second
)

// reaper does the work that has to read messages without a consumer: it finds
// those that have expired, and moves them between queues. Its goroutine runs
// only while there is some.
type reaper struct {
	engine *Engine
	stop   chan struct{}

	mu      sync.Mutex
	line    []*destination
	working bool
	closed  bool
	running sync.WaitGroup

	unsynced int64 // bytes moved since it last waited for the journal; the goroutine's
}

// add is called under d's lock.
func (r *reaper) add(d *destination) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.reaping || r.closed {
		return
	}
	d.reaping, r.line = true, append(r.line, d)
	if !r.working {
		r.working = true
		r.running.Go(r.run)
	}
}

func (r *reaper) next() (d *destination) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.working = len(r.line) > 0 && !r.closed; r.working {
		d, r.line = r.line[0], r.line[1:]
	} else {
		r.line = nil
	}
	return d
}

func (r *reaper) run() {
	for d := r.next(); d != nil; d = r.next() {
		r.sweep(d)
		moved := r.moveSome(d)
		d.lock()
		d.reaping = false
		switch {
		case len(d.moves) == 0:
		case moved:
			r.add(d)
		default:
			d.setAlarm(time.Now().Add(retryGap / 10).UnixMicro())
		}
		d.noteExpiry(d.nextExpiry)
		d.unlock()
	}
}

func (r *reaper) stopping() bool {
	select {
	case <-r.stop:
		return true
	default:
		return false
	}
}

func (r *reaper) close() {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		close(r.stop)
	}
	r.mu.Unlock()
	r.running.Wait()
}

// fetch returns the batches of the chunk or batch that holds seq, each with a
// reference, and the end of what that holds.
func (l *lane) fetch(seq uint64) (batches extents[resident], end uint64, err error) {
	l.dest.lock()
	end, _ = l.holder(seq)
	var stored extent[chunk]
	if b := l.fresh.find(seq); b != nil {
		batches = retainAll(extents[resident]{*b})
	} else if c := l.stored.find(seq); c != nil {
		stored = *c
	}
	l.dest.unlock()
	if stored.len() > 0 {
		batches, err = l.dest.engine.store.readChunk(l, stored)
	}
	return batches, end, err
}

// sweep ends the messages of d that have expired while they waited.
func (r *reaper) sweep(d *destination) {
	start := time.Now()
	now := start.UnixMicro()
	d.lock()
	due := d.expiryIsDue(now)
	if due {
		d.nextExpiry = 0
	}
	d.unlock()
	if !due {
		return
	}
	for _, l := range d.copyLanes() {
		for seq, ok := l.nextExpired(0, now); ok && !r.stopping(); seq, ok = l.nextExpired(seq, now) {
			seq = l.sweepHolder(seq, now)
		}
	}
	d.lock()
	defer d.unlock()
	d.sweepAfter = time.Now().Add(max(minSweepGap, min(wasteRatio*time.Since(start), 5*time.Second))).UnixMicro()
}

// nextExpired finds a batch or chunk, from seq on, with a message that has expired.
func (l *lane) nextExpired(seq uint64, now int64) (uint64, bool) {
	l.dest.lock()
	defer l.dest.unlock()
	for holds, t := range l.tallies(seq) {
		if t.expiry != 0 && t.expiry <= now {
			return holds.first, true
		}
		l.dest.nextExpiry = codec.Earlier(l.dest.nextExpiry, t.expiry)
	}
	return 0, false
}

// sweepHolder sweeps what holds seq, and returns its end.
func (l *lane) sweepHolder(seq uint64, now int64) uint64 {
	batches, end, err := l.fetch(seq)
	var expired seqSet
	var next int64
	for _, b := range batches {
		for i, m := range b.value.views() {
			if m.Expiry != 0 && m.Expiry <= now {
				expired.addOne(b.first + uint64(i))
			} else {
				next = codec.Earlier(next, m.Expiry)
			}
		}
	}
	releaseAll(batches)

	d := l.dest
	d.lock()
	defer d.unlock()
	held := err != nil // by a consumer or a transaction, which may yet give it back
	for _, c := range l.cursors {
		if owed := c.owed.intersect(&expired); !owed.empty() && !c.sub.browser {
			waiting := c.takeWaiting(&owed)
			held = held || waiting.count(everything) < owed.count(everything)
			c.expire(&waiting)
		}
	}
	if held {
		next = codec.Earlier(next, now+retryGap.Microseconds())
	}
	// If the batch has been spilled meanwhile, its chunk is swept in its turn.
	if holderEnd, t := l.holder(seq); t != nil && holderEnd == end && (l.fresh.find(seq) != nil || l.stored.find(seq).first == seq) {
		t.expiry = next
		d.nextExpiry = codec.Earlier(d.nextExpiry, next)
	} else if t != nil {
		d.nextExpiry = codec.Earlier(d.nextExpiry, t.expiry)
	}
	return end
}
