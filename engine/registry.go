package engine

import (
	"iter"
	"maps"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// A destination that is empty and unused for this long is forgotten, so that
// clients which keep making up names cannot fill the broker.
const (
	forgetAfter  = time.Hour
	forgetRounds = 6
)

// registry finds destinations.
type registry struct {
	naming     sync.RWMutex
	byName     map[codec.Destination]*destination
	byNumber   []*destination // only appended to or replaced, so a copy of the slice is a snapshot
	lastNumber uint64
	tombstones int // removed destinations that are still in byNumber

	forgetting sync.Mutex
	forgetter  *time.Timer // nil once the engine has closed
}

// usage is what decides whether a destination may go.
type usage struct {
	users      atomic.Int64 // it rises only under the registry's lock
	idleRounds atomic.Int32
	removed    atomic.Bool
}

// release ends a use that [Engine.use] or [Engine.find] began.
func (u *usage) release() {
	u.idleRounds.Store(0)
	u.users.Add(-1)
}

// Destinations describes up to limit destinations, in order of creation. after
// is 0 for the first page and then the last page's next, which is 0 at the end.
func (e *Engine) Destinations(after uint64, limit int) (page []codec.DestinationInfo, next uint64) {
	all := e.everListed()
	for _, d := range all[sort.Search(len(all), func(i int) bool { return all[i].number > after }):] {
		if len(page) == limit {
			return page, d.number - 1
		}
		if !d.removed.Load() {
			page = append(page, d.info())
		}
	}
	return page, 0
}

// everListed may include destinations that have been removed.
func (e *Engine) everListed() []*destination {
	e.naming.RLock()
	defer e.naming.RUnlock()
	return e.byNumber
}

func (e *Engine) destinations() iter.Seq[*destination] {
	return func(yield func(*destination) bool) {
		for _, d := range e.everListed() {
			if !d.removed.Load() && !yield(d) {
				return
			}
		}
	}
}

// use reserves memory for a producer or a consumer of a destination, which it
// creates if need be and keeps until it is released.
func (e *Engine) use(name codec.Destination, linkMemory int64) (*destination, error) {
	if err := name.Validate(); err != nil {
		return nil, err
	}
	if err := e.budget.reserveFixed(linkMemory); err != nil {
		return nil, err
	}
	e.naming.Lock()
	defer e.naming.Unlock()
	d := e.findOrCreate(name)
	d.users.Add(1)
	return d, nil
}

// find is use for a destination that must exist.
func (e *Engine) find(name codec.Destination) (*destination, error) {
	e.naming.RLock()
	defer e.naming.RUnlock()
	d := e.byName[name]
	if d == nil {
		return nil, codec.Errorf(codec.CodeNotFound, "there is no %v", name)
	}
	d.users.Add(1)
	return d, nil
}

func (e *Engine) destination(name codec.Destination) *destination {
	e.naming.Lock()
	defer e.naming.Unlock()
	return e.findOrCreate(name)
}

func (e *Engine) findOrCreate(name codec.Destination) *destination {
	d := e.byName[name]
	if d == nil {
		e.lastNumber++
		d = newDestination(e, name, e.lastNumber)
		e.byName[name] = d
		e.byNumber = append(e.byNumber, d)
		e.budget.addFixed(destinationMemory + int64(len(name.Name)))
	}
	return d
}

// Purge drops a queue's messages, but for those that consumers hold, and
// returns their number. [Engine.Sync] tells when that is final.
func (e *Engine) Purge(name codec.Destination) (purged int64, err error) {
	d, err := e.find(name)
	if err != nil {
		return 0, err
	}
	defer d.release()
	d.lock()
	defer d.unlock()
	for _, s := range d.subs {
		s.rewind()
		for _, c := range s.cursors {
			if waiting := c.pending; !waiting.empty() {
				c.pending = seqSet{}
				purged += waiting.count(everything)
				c.ack(&waiting)
			}
		}
	}
	return purged, nil
}

// Delete removes a destination and its messages, unless it has a producer or a
// consumer. [Engine.Sync] tells when that is final.
func (e *Engine) Delete(name codec.Destination) error {
	d, err := e.find(name)
	if err != nil {
		return err
	}
	d.release()
	if !e.deleteUnused(d, true) {
		info := d.info()
		return codec.Errorf(codec.CodeInUse, "%v is in use, by %d producers and %d consumers", name, info.Producers, info.Consumers)
	}
	return nil
}

func (e *Engine) deleteUnused(d *destination, evenWithMessages bool) bool {
	e.naming.Lock()
	if d.users.Load() > 0 || d.held.Load() > 0 && !evenWithMessages {
		e.naming.Unlock()
		return false
	}
	named := e.byName[d.name] == d
	durable := slices.ContainsFunc(d.copyLanes(), func(l *lane) bool { return l.durable })
	if named {
		delete(e.byName, d.name)
	}
	// Under the lock, so that it precedes the records of a namesake.
	if named && durable {
		e.store.append(record{op: &deleteOp{d}})
	}
	e.naming.Unlock()
	if named && !durable {
		e.remove(d)
	}
	return true
}

// remove frees all that d holds.
func (e *Engine) remove(d *destination) {
	d.lock()
	for len(d.subs) > 0 {
		d.unsubscribe(d.subs[0])
	}
	e.budget.addFixed(-destinationMemory - int64(len(d.name.Name)+len(d.lanes)*laneMemory))
	d.unlock()

	e.naming.Lock()
	defer e.naming.Unlock()
	d.removed.Store(true)
	if e.byName[d.name] == d {
		delete(e.byName, d.name)
	}
	if e.tombstones++; 2*e.tombstones > len(e.byNumber) {
		// Fresh copies, since neither a slice nor a map gives memory back.
		e.byNumber, e.tombstones = slices.Clone(slices.DeleteFunc(slices.Clone(e.byNumber), func(d *destination) bool { return d.removed.Load() })), 0
		e.byName = maps.Collect(maps.All(e.byName))
	}
}

func (e *Engine) startForgetting() {
	e.forgetting.Lock()
	defer e.forgetting.Unlock()
	e.forgetter = time.AfterFunc(forgetAfter/forgetRounds, e.forgetIdle)
}

func (e *Engine) stopForgetting() {
	e.forgetting.Lock()
	defer e.forgetting.Unlock()
	if e.forgetter != nil {
		e.forgetter.Stop()
		e.forgetter = nil
	}
}

func (e *Engine) forgetIdle() {
	e.forgetting.Lock()
	defer e.forgetting.Unlock()
	if e.forgetter == nil {
		return
	}
	for d := range e.destinations() {
		if d.users.Load() == 0 && d.held.Load() == 0 && d.idleRounds.Add(1) > forgetRounds {
			e.deleteUnused(d, false)
		}
	}
	e.forgetter.Reset(forgetAfter / forgetRounds)
}
