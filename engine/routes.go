package engine

import (
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// A wildcard over topics is a topic of its own, a router, which is handed each
// batch that matches. So its subscribers see one order across topics, and the
// batch is in memory once. A virtual topic's queue is a router too. A wildcard
// over queues is a consumer with a feed from each. The registry's lock guards both lists.

// routes is the routers that match one topic.
type routes struct {
	list    []*destination
	version uint64
}

// of is called under the registry's lock.
func (r *routes) of(topic *destination) []*destination {
	if e := topic.engine; r.version != e.routersVersion {
		r.list, r.version = slices.Clone(e.virtualQueues[topic.name]), e.routersVersion
		for _, router := range e.wildcards {
			if router.source.Matches(topic.name) {
				r.list = append(r.list, router)
			}
		}
	}
	return r.list
}

func (e *Engine) addRouter(d *destination) {
	if d.source.IsPattern() {
		e.wildcards = append(e.wildcards, d)
	} else {
		e.virtualQueues[d.source] = append(e.virtualQueues[d.source], d)
	}
	e.routersChanged()
}

func (e *Engine) removeRouter(d *destination) {
	isD := func(other *destination) bool { return other == d }
	if d.source.IsPattern() {
		e.wildcards = slices.DeleteFunc(e.wildcards, isD)
	} else if rest := slices.DeleteFunc(e.virtualQueues[d.source], isD); len(rest) > 0 {
		e.virtualQueues[d.source] = rest
	} else {
		delete(e.virtualQueues, d.source)
	}
	e.routersChanged()
}

func (e *Engine) routersChanged() {
	e.routersVersion++
	e.anyRouters.Store(len(e.wildcards)+len(e.virtualQueues) > 0)
}

// introduce tells wildcards of a new destination.
func (e *Engine) introduce(d *destination) {
	if d.source.Name != "" {
		e.addRouter(d)
	}
	e.introduceVirtual(d)
	for _, c := range e.watchers {
		if c.takesFrom(d.name) {
			c.follow(d, d.subs[0], c.filterOn(d))
			c.wake()
		}
	}
}

// takesFrom is for a wildcard over queues.
func (c *Consumer) takesFrom(name codec.Destination) bool {
	return c.from.Matches(name) && c.client.access.checkCollect(name) == nil
}

func (e *Engine) watch(c *Consumer) error {
	e.naming.Lock()
	defer e.naming.Unlock()
	if isVirtual(c.from) {
		if err := e.checkRoomFor(c.from); err != nil {
			return err
		}
		e.findOrCreate(c.from)
	}
	e.watchers = append(e.watchers, c)
	for name, d := range e.byName {
		if c.takesFrom(name) {
			c.follow(d, d.subs[0], c.filterOn(d))
		}
	}
	return nil
}

func (e *Engine) unwatch(c *Consumer) {
	e.naming.Lock()
	defer e.naming.Unlock()
	e.watchers = slices.DeleteFunc(e.watchers, func(other *Consumer) bool { return other == c })
}

func (e *Engine) releaseAndTidy(d *destination) {
	d.release()
	e.dropIfSpentPattern(d)
}

// dropIfSpentPattern spares publishers a router that has no subscription.
func (e *Engine) dropIfSpentPattern(d *destination) {
	if d.isPattern {
		e.deleteIf(d, d.unused)
	}
}
