package engine

import (
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// CreateTemporary makes a destination that only this client may consume, and
// that goes when it does. Making it again does nothing.
func (c *Client) CreateTemporary(name codec.Destination) error {
	e := c.engine
	if err := name.Validate(); err != nil {
		return err
	}
	if !name.Kind.IsTemporary() {
		return codec.Errorf(codec.CodeDestination, "%v is not temporary", name)
	}
	if err := e.budget.reserveFixed(destinationMemory); err != nil {
		return err
	}
	defer e.budget.addFixed(-destinationMemory) // it was only a test for room
	e.naming.Lock()
	defer e.naming.Unlock()
	if err := e.checkRoomFor(name); err != nil {
		return err
	}
	d := e.byName[name]
	if d == nil {
		d = e.findOrCreate(name)
		d.owner = c.identity
		if c.temporaries == nil {
			c.temporaries = map[*destination]struct{}{}
		}
		c.temporaries[d] = struct{}{}
		e.announce(name, true)
	}
	return c.checkOwns(d)
}

func (c *Client) checkOwns(d *destination) error {
	if d.owner != nil && d.owner != c.identity {
		return codec.Errorf(codec.CodeDestination, "%v belongs to another connection", d.name)
	}
	return nil
}

// TemporaryWatch tells which temporary destinations exist. It keeps only the
// difference from what its owner has been told, so one that is never read does
// not grow with those that come and go.
type TemporaryWatch struct {
	engine *Engine
	wake   func()
	any    atomic.Bool

	mu      sync.Mutex
	changes map[codec.Destination]bool // whether it exists now
}

// WatchTemporaries starts with those that exist. wake, which must not block, is
// called from any goroutine when [TemporaryWatch.Next] has news.
func (c *Client) WatchTemporaries(wake func()) *TemporaryWatch {
	e := c.engine
	w := &TemporaryWatch{engine: e, wake: wake}
	e.naming.Lock()
	defer e.naming.Unlock()
	e.temporaryWatches[w] = struct{}{}
	for name := range e.temporaryNames {
		w.note(name, true)
	}
	return w
}

// announce is called under the registry's lock.
func (e *Engine) announce(name codec.Destination, exists bool) {
	if exists {
		e.temporaryNames[name] = struct{}{}
	} else {
		delete(e.temporaryNames, name)
	}
	for w := range e.temporaryWatches {
		w.note(name, exists)
	}
}

func (w *TemporaryWatch) note(name codec.Destination, exists bool) {
	w.mu.Lock()
	if _, undone := w.changes[name]; undone {
		delete(w.changes, name)
	} else if w.changes == nil {
		w.changes = map[codec.Destination]bool{name: exists}
	} else {
		w.changes[name] = exists
	}
	first := !w.any.Swap(true)
	w.mu.Unlock()
	if first {
		w.wake()
	}
}

// Next returns one change, if there is any.
func (w *TemporaryWatch) Next() (name codec.Destination, exists, ok bool) {
	if !w.any.Load() {
		return name, false, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, exists := range w.changes {
		delete(w.changes, name)
		return name, exists, true
	}
	w.changes = nil
	w.any.Store(false)
	return name, false, false
}

// Close ends the watch.
func (w *TemporaryWatch) Close() {
	w.engine.naming.Lock()
	defer w.engine.naming.Unlock()
	delete(w.engine.temporaryWatches, w)
}
