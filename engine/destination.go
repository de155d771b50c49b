package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
)

// destination is a queue or a topic.
type destination struct {
	engine *Engine
	name   codec.Destination
	number uint64       // in order of creation
	held   atomic.Int64 // bytes that it keeps, in memory or on disk
	usage
	saved

	// mu is taken once a batch, an ack or a refill, and never once a message.
	mu        sync.Mutex
	lanes     []*lane         // highest priority first
	subs      []*subscription // a queue has exactly one
	resident  int64           // memory of the lanes' batches
	producers int
	published int64
	acked     int64
	toWake    []*Consumer
	thinned   atomic.Bool // whether some chunk is mostly settled
}

func newDestination(e *Engine, name codec.Destination, number uint64) *destination {
	d := &destination{engine: e, name: name, number: number}
	if name.Kind == codec.Queue {
		d.subscribe()
	}
	return d
}

func (d *destination) lock() { d.mu.Lock() }

// unlock also wakes consumers, which may cost a system call each.
func (d *destination) unlock() {
	var few [8]*Consumer
	consumers := append(few[:0], d.toWake...)
	clear(d.toWake)
	d.toWake = d.toWake[:0]
	d.mu.Unlock()
	for _, c := range consumers {
		c.wake()
	}
}

// lane returns a lane, which it makes on first use.
func (d *destination) lane(priority int, durable bool) *lane {
	d.lock()
	defer d.unlock()
	for _, l := range d.lanes {
		if l.priority == priority && l.durable == durable {
			return l
		}
	}
	l := &lane{dest: d, priority: priority, durable: durable, key: appendLaneKey(nil, d.name, priority)}
	i := 0
	for i < len(d.lanes) && d.lanes[i].priority >= priority {
		i++
	}
	d.lanes = slices.Insert(d.lanes, i, l)
	for _, s := range d.subs {
		s.follow(l, i)
	}
	d.engine.budget.addFixed(laneMemory)
	return l
}

// publish makes b visible to consumers, and takes over a reference to it. Its
// cost has been added by addUnspilled.
func (d *destination) publish(l *lane, b *batch) {
	d.lock()
	defer d.unlock()
	d.published += int64(b.Count)
	if d.name.Kind == codec.Topic {
		d.dropSlowSubscribers(b.cost())
	}
	messages := l.append(b)
	for _, c := range l.cursors {
		c.sub.add(c, messages)
	}
	if len(l.cursors) == 0 {
		l.dropSettled(messages)
	}
}

// dropSlowSubscribers ends the subscriptions that have fallen so far behind
// that publishers would soon have to wait for them.
func (d *destination) dropSlowSubscribers(arriving int64) {
	limit := d.engine.subscriberLimit()
	for d.held.Load()-arriving > limit && len(d.subs) > 0 {
		slowest := slices.MaxFunc(d.subs, func(a, b *subscription) int { return cmp.Compare(a.backlog, b.backlog) })
		if slowest.backlog == 0 {
			return
		}
		err := codec.Errorf(codec.CodeSlowConsumer, "a consumer of %v fell more than %s behind and was dropped, with %d messages unacknowledged",
			d.name, sizeText(limit), slowest.backlog)
		d.engine.log.Warn("dropped a slow subscriber", "destination", d.name.String(), "unacknowledged", slowest.backlog)
		slowest.failConsumers(err)
		d.unsubscribe(slowest)
	}
}

func (d *destination) subscribe() *subscription {
	s := &subscription{dest: d}
	for i, l := range d.lanes {
		s.follow(l, i)
	}
	d.subs = append(d.subs, s)
	return s
}

// unsubscribe ends a subscription, and drops what only it needed.
func (d *destination) unsubscribe(s *subscription) {
	s.rewind()
	d.subs = slices.DeleteFunc(d.subs, func(other *subscription) bool { return other == s })
	for _, c := range s.cursors {
		owed := c.owed.clone()
		c.settle(&owed)
		c.pending = seqSet{}
		c.lane.cursors = slices.DeleteFunc(c.lane.cursors, func(other *cursor) bool { return other == c })
	}
	s.cursors, s.ended = nil, true
}

// addUnspilled accounts for bytes that would need disk space if they stayed.
func (d *destination) addUnspilled(bytes int64) {
	d.held.Add(bytes)
	d.engine.unspilled.Add(bytes)
}

// addStored accounts for a chunk that the lanes gain (1) or lose (-1).
func (d *destination) addStored(ref spill.Ref, sign int64) {
	d.held.Add(sign * ref.Size)
	d.engine.budget.addFixed(sign * chunkMemory)
}

func (d *destination) info() codec.DestinationInfo {
	d.lock()
	defer d.unlock()
	info := codec.DestinationInfo{Destination: d.name, Producers: d.producers, Published: d.published, Acked: d.acked}
	for _, s := range d.subs {
		info.Backlog = max(info.Backlog, s.backlog)
		info.Consumers += len(s.consumers)
	}
	return info
}
