package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
)

// destination is a queue or a topic.
type destination struct {
	engine        *Engine
	name          codec.Destination
	number        uint64 // in order of creation
	isPattern     bool
	source        codec.Destination // the topics whose batches it is handed, if any
	currentPolicy atomic.Pointer[Policy]
	owner         *identity    // of a temporary one
	maker         *Access      // the same
	held          atomic.Int64 // bytes that it keeps, in memory or on disk
	redelivered   atomic.Int64
	durableSubs   atomic.Int32
	journalled    atomic.Bool // whether any record may name it
	thinned       atomic.Bool // whether some chunk is mostly settled
	selective     atomic.Bool // whether a subscription has lately had a selector
	usage
	saved

	// mu is taken once a batch, an ack or a refill, and never once a message.
	mu          sync.Mutex
	lanes       []*lane         // highest priority first
	subs        []*subscription // a queue's own is the first; any others are browsers
	resident    int64           // memory of the lanes' batches
	uncommitted int64           // messages of open transactions
	producers   int
	counts      counts
	moves       []*move
	bound
	schedule
	scratch, matched seqSet
	toWake           []func()
}

// counts is since the broker started.
type counts struct{ Published, Acked, Duplicates, Failed, Expired, DeadLettered, Refused int64 }

func newDestination(e *Engine, name codec.Destination, number uint64) *destination {
	d := &destination{engine: e, name: name, number: number, isPattern: name.Kind.IsTopic() && name.IsPattern()}
	d.currentPolicy.Store(e.policies.Load().of(name))
	if d.isPattern {
		d.source = name
	} else if !name.IsPattern() {
		d.source, _, _ = virtualTopicOf(name)
	}
	if !name.Kind.IsTopic() {
		d.subscribe(name.Kind == codec.Queue).active = true
	}
	return d
}

func (d *destination) lock() { d.mu.Lock() }

// unlock also wakes consumers and producers, which may cost a system call each.
func (d *destination) unlock() {
	var few [8]func()
	wakes := append(few[:0], d.toWake...)
	clear(d.toWake)
	d.toWake = d.toWake[:0]
	d.mu.Unlock()
	for _, wake := range wakes {
		wake()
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
	if durable {
		d.journalled.Store(true)
	}
	i := 0
	for i < len(d.lanes) && d.lanes[i].priority >= priority {
		i++
	}
	d.lanes = slices.Insert(d.lanes, i, l)
	for _, s := range d.subs {
		s.follow(l, i)
	}
	if !d.removed.Load() {
		d.engine.budget.addFixed(laneMemory)
	}
	return l
}

// subscribe returns a subscription that is not yet active.
func (d *destination) subscribe(durable bool) *subscription {
	s := &subscription{dest: d, durable: durable}
	for i, l := range d.lanes {
		s.follow(l, i)
	}
	d.subs = append(d.subs, s)
	return s
}

// browse returns a subscription that is owed what the queue holds now.
func (d *destination) browse() *subscription {
	s := d.subscribe(false)
	s.browser = true
	for i, c := range s.cursors {
		queue := d.subs[0].cursors[i]
		c.owed = queue.owed.clone()
		c.owed.removeAll(&c.lane.uncommitted, everything)
		c.pending, c.recovered = c.owed.clone(), queue.recovered
		for _, level := range queue.failed {
			c.failed = append(c.failed, failureLevel{level.count, level.messages.clone()})
		}
		for holds, t := range c.lane.tallies(0) {
			t.owed += c.owed.count(holds)
		}
		s.backlog += c.owed.count(everything)
	}
	return s
}

// unsubscribe ends a subscription, and drops what only it needed.
func (d *destination) unsubscribe(s *subscription) {
	if s.ended {
		return
	}
	s.rewind()
	d.subs = slices.DeleteFunc(d.subs, func(other *subscription) bool { return other == s })
	for _, c := range s.cursors {
		owed := c.owed.clone()
		c.settle(&owed)
		c.pending, c.delayed, c.resting = seqSet{}, seqSet{}, nil
		c.lane.cursors = slices.DeleteFunc(c.lane.cursors, func(other *cursor) bool { return other == c })
	}
	s.ended = true
}

// addUnspilled accounts for bytes that would need disk space if they stayed.
func (d *destination) addUnspilled(bytes int64) {
	d.held.Add(bytes)
	d.engine.budget.unspilled.Add(bytes)
}

// addStored accounts for a chunk that the lanes gain (1) or lose (-1).
func (d *destination) addStored(ref spill.Ref, sign int64) {
	d.held.Add(sign * ref.Size)
	d.engine.budget.addFixed(sign * chunkMemory)
}

func (d *destination) info() codec.DestinationInfo {
	d.lock()
	defer d.unlock()
	return d.infoLocked()
}

func (d *destination) infoLocked() codec.DestinationInfo {
	n := d.counts
	info := codec.DestinationInfo{
		Destination: d.name, Producers: d.producers, Subscriptions: d.describeNamed(),
		Published: n.Published, Acked: n.Acked, Duplicates: n.Duplicates, Failed: n.Failed, Expired: n.Expired, DeadLettered: n.DeadLettered,
	}
	for _, s := range d.subs {
		if s.browser {
			continue
		}
		var delayed int64
		for _, c := range s.cursors {
			delayed += c.delayed.count(everything)
			for _, r := range c.resting {
				delayed += r.messages.count(everything)
			}
		}
		info.Backlog, info.Delayed = max(info.Backlog, s.backlog-d.uncommitted), max(info.Delayed, delayed)
		info.Consumers += len(s.feeds)
	}
	return info
}
