package engine

import (
	"iter"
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
	tombstones int    // removed destinations that are still in byNumber
	departed   Counts // of the destinations that have been removed

	subscriptions map[subscriptionName]*subscription
	subscribers   map[string]bool      // the users who have had one
	identities    map[string]*identity // by connection id
	clientIDs     map[userClientID]*identity

	temporaryNames   map[*Access]map[codec.Destination]struct{} // by their maker
	temporaryWatches map[*TemporaryWatch]struct{}

	wildcards       []*destination
	virtualQueues   map[codec.Destination][]*destination // by their topic
	virtualPatterns []*destination
	routersVersion  uint64
	anyRouters      atomic.Bool
	watchers        []*Consumer

	forgetting sync.Mutex
	forgetter  *time.Timer // nil once the engine has closed
}

// usage is what decides whether a destination may go.
type usage struct {
	users      atomic.Int64 // it rises only under the registry's lock
	idleRounds atomic.Int32
	retired    atomic.Bool // its name is free, and it takes no more messages
	removed    atomic.Bool
}

func (u *usage) unused() bool { return u.users.Load() == 0 }

// release ends a use that [Engine.use] or [Engine.find] began.
func (u *usage) release() {
	u.idleRounds.Store(0)
	u.users.Add(-1)
}

// Destinations describes about limit destinations and subscriptions that a user sees, in order of creation. after
// is 0 for the first page and then the last page's next, which is 0 at the end.
func (e *Engine) Destinations(to *Access, after uint64, limit int) (page []codec.DestinationInfo, next uint64) {
	all, entries := e.everListed(), 0
	for _, d := range all[sort.Search(len(all), func(i int) bool { return all[i].number > after }):] {
		if entries >= limit {
			return page, d.number - 1
		}
		if !d.removed.Load() && to.Sees(d.name) {
			info := d.info()
			info.Subscriptions = to.shown(d.name, info.Subscriptions)
			page, entries = append(page, info), entries+1+len(info.Subscriptions)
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

// use keeps a destination until it is released. It creates one that is not temporary.
func (e *Engine) use(name codec.Destination) (*destination, error) {
	if name.Kind.IsTemporary() {
		return e.find(name)
	}
	e.naming.Lock()
	defer e.naming.Unlock()
	if err := e.checkRoomFor(name); err != nil {
		return nil, err
	}
	d := e.findOrCreate(name)
	d.users.Add(1)
	return d, nil
}

// checkRoomFor is called under the registry's lock.
func (e *Engine) checkRoomFor(name codec.Destination) error {
	switch {
	case e.byName[name] != nil:
		return nil
	case e.maxDestinations > 0 && len(e.byName) >= e.maxDestinations:
		return codec.Errorf(codec.CodeLimit, "cannot create %v: the broker is at its limit of %d destinations", name, e.maxDestinations)
	}
	return e.budget.checkFixed(destinationMemory)
}

// hold is use for the engine's own ends, which no limit stops.
func (e *Engine) hold(name codec.Destination) *destination {
	e.naming.Lock()
	defer e.naming.Unlock()
	d := e.findOrCreate(name)
	d.users.Add(1)
	return d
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

func (e *Engine) exists(name codec.Destination) bool {
	e.naming.RLock()
	defer e.naming.RUnlock()
	return e.byName[name] != nil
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
		e.introduce(d)
	}
	return d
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
		spent := func() bool { return d.unused() && d.held.Load() == 0 }
		if !d.name.Kind.IsTemporary() && !isVirtual(d.name) && d.policy().Destination != d.name && spent() && d.idleRounds.Add(1) > forgetRounds {
			e.deleteIf(d, spent)
		}
	}
	now := time.Now().UnixMicro()
	e.streams.forgetOld()
	e.durableKeys.forgetOld(now)
	e.volatileKeys.forgetOld(now)
	e.forgetter.Reset(forgetAfter / forgetRounds)
}
