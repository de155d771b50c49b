package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/spillway-mq/spillway/codec"
)

// What each long-lived thing takes from the budget, in bytes.
const (
	destinationMemory = 640
	laneMemory        = 448
	producerMemory    = 512 + codec.IdleCredit
	consumerMemory    = 6 << 10 // with a ring
	feedMemory        = 512
	chunkMemory       = 128
	unackedRunMemory  = 64
)

// budget bounds the broker's memory. In eighths of the limit: fixed costs may
// take 4; the pager starts above 5 and stops at 4; producers get credit up to
// 6, and consumers' reads from disk go up to 7. The rest is for garbage.
type budget struct {
	eighth   int64
	pressure chan struct{} // wakes the pager

	fixed atomic.Int64 // connections, links, destinations and indexes
	lent  atomic.Int64 // the part of fixed that connections and consumers have

	// Every loop writes these for each batch, so they keep off the lines that it only reads.
	_         cpu.CacheLinePad
	used      atomic.Int64 // batches
	copies    atomic.Int64 // the part of used that adapters have made for their output
	promised  atomic.Int64 // credit that producers have yet to spend
	unspilled atomic.Int64 // accepted bytes that are not in spill files
	_         cpu.CacheLinePad

	// Senders wait for memory in a line, so a large message is not starved.
	wanted atomic.Int64 // by the first in line
	mu     sync.Mutex
	line   []waiter
}

type waiter struct {
	producer *Producer
	bytes    int64
}

func (b *budget) limit() int64 { return 8 * b.eighth }

func (b *budget) total() int64 { return b.fixed.Load() + b.used.Load() + b.promised.Load() }

// room returns how much credit could be granted now.
func (b *budget) room() int64 { return 6*b.eighth - b.total() }

// capacity returns what room would be with no messages in memory.
func (b *budget) capacity() int64 { return 6*b.eighth - b.fixed.Load() }

// excess returns how much the pager should free, once it has started.
func (b *budget) excess() int64 { return b.total() + b.wanted.Load() - 4*b.eighth }

func (b *budget) tight() bool { return b.excess() > b.eighth }

func (b *budget) use(bytes int64) {
	b.used.Add(bytes)
	if b.tight() {
		signal(b.pressure)
	}
}

func (b *budget) free(bytes int64) {
	b.used.Add(-bytes)
	b.callLine()
}

func (b *budget) promise(bytes int64) {
	if bytes != 0 {
		b.promised.Add(bytes)
		b.callLine()
	}
}

func (b *budget) addFixed(bytes int64) {
	b.fixed.Add(bytes)
	b.callLine()
}

// checkFixed refuses what would add to fixed costs that have no room to grow by bytes.
func (b *budget) checkFixed(bytes int64) error {
	if b.fixed.Load()+bytes > 4*b.eighth {
		return codec.Errorf(codec.CodeLimit, "connections, producers, consumers and destinations fill half of the broker's memory limit of %s",
			sizeText(b.limit()))
	}
	return nil
}

// reserveFixed is addFixed for something that a client asks for.
func (b *budget) reserveFixed(bytes int64) error {
	b.fixed.Add(bytes)
	if err := b.checkFixed(0); err != nil {
		b.addFixed(-bytes)
		return err
	}
	if b.tight() {
		signal(b.pressure)
	}
	return nil
}

// lend is reserveFixed for a connection or a consumer, until takeBack. A few are
// always let in: what is stored may fill the half by itself, after a restart
// with a lower limit for one, and only they can drain or delete it.
func (b *budget) lend(bytes int64) error {
	if b.lent.Add(bytes) <= b.eighth/4 {
		b.addFixed(bytes)
		return nil
	}
	err := b.reserveFixed(bytes)
	if err != nil {
		b.lent.Add(-bytes)
	}
	return err
}

func (b *budget) takeBack(bytes int64) {
	b.lent.Add(-bytes)
	b.addFixed(-bytes)
}

// lendForUpload is lend for a large frame. It leaves room for new
// connections, and goes no further past the limit than one frame's headers.
func (b *budget) lendForUpload(bytes int64) error {
	if b.total()+bytes > b.limit()+b.eighth/8 {
		return codec.Errorf(codec.CodeLimit, "the broker is at its memory limit of %s", sizeText(b.limit()))
	}
	spare := b.eighth / 2
	err := b.reserveFixed(bytes + spare)
	if err == nil {
		b.lent.Add(bytes)
		b.addFixed(-spare)
	}
	return err
}

// windowShare returns the largest window for a producer that holds own of the
// promised bytes: half of what the others leave of a third of the capacity.
// Busy producers converge on equal shares, and a newcomer always finds some.
func (b *budget) windowShare(own int64) int64 {
	return (b.capacity()/3 - (b.promised.Load() - own)) / 2
}

// admit reports whether p may have bytes more credit. If not, and p has a
// blocked sender, p joins the line and is woken in its turn.
func (b *budget) admit(p *Producer, bytes int64) bool {
	if b.wanted.Load() == 0 && bytes <= b.room() {
		return true
	}
	if p.needed == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.queued {
		p.queued = true
		b.line = append(b.line, waiter{p, bytes})
	}
	if b.line[0].producer != p {
		return false
	}
	b.line[0].bytes = bytes
	b.wanted.Store(bytes) // before the check, so that a concurrent free sees it
	signal(b.pressure)
	return bytes <= b.room()
}

func (b *budget) leaveLine(p *Producer) {
	b.mu.Lock()
	p.queued = false
	b.line = slices.DeleteFunc(b.line, func(w waiter) bool { return w.producer == p })
	b.wanted.Store(0)
	if len(b.line) > 0 {
		b.wanted.Store(b.line[0].bytes)
		signal(b.pressure)
	}
	b.mu.Unlock()
	b.callLine()
}

// callLine wakes the first in line if it fits now.
func (b *budget) callLine() {
	if wanted := b.wanted.Load(); wanted > 0 && wanted <= b.room() {
		b.wakeFirst()
	}
}

func (b *budget) wakeFirst() {
	var first *Producer
	b.mu.Lock()
	if len(b.line) > 0 {
		first = b.line[0].producer
	}
	b.mu.Unlock()
	if first != nil {
		first.wake()
	}
}

// signal leaves a token in a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
