package engine

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/codec"
)

// shortage is what keeps a destination from taking more than it has room for.
type shortage int

const (
	memoryFull shortage = iota
	diskFull
	diskFailed
	journalBehind
)

// floodRatio is how many times the remaining room one destination may hold.
// A flooded queue stops at eight ninths, and leaves the rest to the others.
const floodRatio = 8

// roomFor returns how many more bytes may be promised to d's producers, given
// that none of them may ever be consumed, and what sets that bound.
func (e *Engine) roomFor(d *destination) (int64, shortage) {
	free, why := e.budget.room(), memoryFull
	if s := e.store; s != nil {
		if free, why = s.room(); why != diskFull {
			return 0, why
		}
	}
	room := (floodRatio*free - d.held.Load()) / (floodRatio + 1)
	// No amount of spilling makes room for more than this.
	if most := e.budget.capacity(); most < room {
		room, why = most, memoryFull
	}
	return max(room, 0), why
}

// room is roomFor, where a batch may be kept once for each route too.
func (p *Producer) room() (int64, shortage) {
	room, why := p.dest.engine.roomFor(p.fullest())
	if why == diskFull {
		room /= int64(1 + len(p.routes.list))
	}
	return room, why
}

// fullest returns the destination that holds most, of those that p's batches reach.
func (p *Producer) fullest() *destination {
	fullest := p.dest
	for _, d := range p.routes.list {
		if d.held.Load() > fullest.held.Load() {
			fullest = d
		}
	}
	return fullest
}

// describeBacklog says what d holds, and for whom if that is a durable subscription.
func (d *destination) describeBacklog() string {
	text := sizeText(d.held.Load())
	for _, s := range d.info().Subscriptions {
		if s.Durable && s.Backlog > 0 {
			return fmt.Sprintf("%s, with %d messages for the durable subscription %q", text, s.Backlog, s.Name)
		}
	}
	return text
}

func (e *Engine) refusal(d *destination, why shortage) *codec.Error {
	switch why {
	case diskFailed:
		return codec.Errorf(codec.CodeStorage, "%v cannot take messages: it holds %s, and the broker cannot write to its disk: %v", d.name, d.describeBacklog(), e.store.failure())
	case diskFull:
		return codec.Errorf(codec.CodeFull, "%v cannot take messages: it holds %s, and %s", d.name, d.describeBacklog(), e.store.describeLimit())
	default:
		return codec.Errorf(codec.CodeFull, "%v cannot take messages: it holds %s, and the broker is at its memory limit of %s",
			d.name, d.describeBacklog(), sizeText(e.budget.limit()))
	}
}

// subscriberLimit returns how many bytes a topic's consumer may fall behind.
func (e *Engine) subscriberLimit() int64 {
	capacity := e.budget.capacity()
	if e.store != nil {
		capacity = e.store.capacity()
	}
	// The floor keeps a disk that something else has filled from costing
	// subscribers that are only a window behind.
	return min(e.maxSubscriberBacklog, max(capacity/2, e.budget.eighth))
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
