package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// findToManage is [Engine.find] for a client that must have the right.
func (c *Client) findToManage(name codec.Destination) (*destination, error) {
	if err := c.access.check(Manage, name); err != nil {
		return nil, err
	}
	d, err := c.engine.find(name)
	if err != nil {
		return nil, err
	}
	if err := c.checkOwns(d); err != nil {
		d.release()
		return nil, err
	}
	return d, nil
}

func (c *Client) findToDiscard(name codec.Destination) (*destination, error) {
	if err := cmp.Or(c.access.check(Manage, name), c.access.checkDiscard(name)); err != nil {
		return nil, err
	}
	return c.findToManage(name)
}

// Purge drops a destination's messages, but for those that consumers and
// transactions hold, and returns their number. [Engine.Sync] tells when that is final.
func (c *Client) Purge(name codec.Destination) (purged int64, err error) {
	d, err := c.findToDiscard(name)
	if err != nil {
		return 0, err
	}
	defer d.release()
	d.lock()
	defer d.unlock()
	all := setOf(everything)
	for _, s := range d.subs {
		s.rewind()
		for _, cursor := range s.cursors {
			if s.browser {
				continue
			}
			if waiting := cursor.takeWaiting(&all); !waiting.empty() {
				purged += waiting.count(everything)
				cursor.ack(&waiting)
			}
		}
	}
	return purged, nil
}

// Delete removes a destination and its messages, unless it has a consumer, a
// durable subscription or, if it is not temporary, a producer. One that a policy
// names, or that a virtual pattern needs, comes back empty. [Engine.Sync] tells
// when that is final.
func (c *Client) Delete(name codec.Destination) error {
	e := c.engine
	d, err := c.findToDiscard(name)
	if err != nil {
		return err
	}
	d.release()
	if !e.deleteIf(d, func() bool { return d.unused() || d.owner != nil && d.info().Consumers == 0 }) {
		info := d.info()
		return codec.Errorf(codec.CodeInUse, "%v is in use, by %d producers, %d consumers and %d durable subscriptions",
			name, info.Producers, info.Consumers, d.durableSubs.Load())
	}
	if d.policy().Destination == name && !name.IsPattern() {
		e.destination(name)
	}
	e.restoreVirtual(name)
	return nil
}

// deleteIf tests may under the registry's lock.
func (e *Engine) deleteIf(d *destination, may func() bool) bool {
	e.naming.Lock()
	if retired := d.retired.Load(); retired || !may() {
		e.naming.Unlock()
		return retired
	}
	e.unlist(d)
	// Under the lock, so that it precedes the records of a namesake.
	journalled := d.journalled.Load()
	if journalled {
		e.store.append(Record{op: &deleteOp{d}})
	}
	e.naming.Unlock()
	if !journalled {
		e.remove(d)
	}
	return true
}

// unlist frees d's name. No record may refer to d afterwards but the one that
// deletes it. The caller holds the registry's lock.
func (e *Engine) unlist(d *destination) {
	if d.retired.Swap(true) {
		return
	}
	delete(e.byName, d.name)
	if d.source.Name != "" {
		e.removeRouter(d)
	}
	if i := slices.Index(e.virtualPatterns, d); i >= 0 {
		e.virtualPatterns = slices.Delete(e.virtualPatterns, i, i+1)
	}
	if d.owner != nil {
		delete(d.owner.temporaries, d)
		e.announce(d, false)
	}
	d.lock()
	subs := slices.Clone(d.subs)
	d.unlock()
	for _, s := range subs {
		e.unname(s)
	}
}

// remove frees all that d holds.
func (e *Engine) remove(d *destination) {
	e.naming.Lock()
	defer e.naming.Unlock()
	e.unlist(d)
	d.lock()
	for len(d.subs) > 0 {
		d.unsubscribe(d.subs[0])
	}
	d.stopAlarm()
	d.wakeBlocked(len(d.blocked)) // those of its virtual topic
	d.removed.Store(true)
	e.departed.Add(d.allCounts())
	e.budget.addFixed(-destinationMemory - int64(len(d.name.Name)+len(d.lanes)*laneMemory))
	d.unlock()

	if e.tombstones++; 2*e.tombstones > len(e.byNumber) {
		// Fresh copies, since neither a slice nor a map gives memory back.
		e.byNumber = slices.Clone(slices.DeleteFunc(slices.Clone(e.byNumber), func(d *destination) bool { return d.removed.Load() }))
		e.byName, e.tombstones = maps.Collect(maps.All(e.byName)), 0
	}
}
