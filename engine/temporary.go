package engine

import (
	"cmp"
	"slices"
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
	e.naming.Lock()
	defer e.naming.Unlock()
	if err := e.checkRoomFor(name); err != nil {
		return err
	}
	d := e.byName[name]
	if d == nil {
		d = e.findOrCreate(name)
		d.owner, d.maker = c.identity, c.access
		if c.temporaries == nil {
			c.temporaries = map[*destination]struct{}{}
		}
		c.temporaries[d] = struct{}{}
		e.announce(d, true)
	}
	return c.checkOwns(d)
}

func (c *Client) checkOwns(d *destination) error {
	if d.owner != nil && d.owner != c.identity {
		return codec.Errorf(codec.CodeDestination, "%v belongs to another connection", d.name)
	}
	return nil
}

// mayAnswer reports whether u could get a request of asker's, and so may know of
// asker's temporary destinations and send to them. nil is the embedding program.
func (u *User) mayAnswer(asker *User) bool {
	switch {
	case u == nil || u.Admin || asker != nil && u.Name == asker.Name:
		return true
	case asker == nil || asker.Admin:
		return len(u.Receive) > 0
	}
	return slices.ContainsFunc(u.Receive, func(d codec.Destination) bool { return slices.ContainsFunc(asker.Send, d.Overlaps) })
}

func (c *Client) checkReply(to *destination) error {
	if to.owner == nil || c.access.rights().mayAnswer(to.maker.rights()) {
		return nil
	}
	return codec.Errorf(codec.CodeDenied, "the user %q may not send to %v, since they may receive nothing that its owner may send", c.access.User(), to.name)
}

// TemporaryWatch tells which temporary destinations its client may send to. It
// keeps only the difference from what that has been told, so one that is never
// read does not grow with those that come and go.
type TemporaryWatch struct {
	engine *Engine
	access *Access
	wake   func()
	any    atomic.Bool

	mu      sync.Mutex
	changes map[codec.Destination]bool // whether it exists now
}

// WatchTemporaries starts with those that exist. wake, which must not block, is
// called from any goroutine when [TemporaryWatch.Next] has news.
func (c *Client) WatchTemporaries(wake func()) *TemporaryWatch {
	e := c.engine
	w := &TemporaryWatch{engine: e, access: c.access, wake: wake}
	e.naming.Lock()
	defer e.naming.Unlock()
	e.temporaryWatches[w] = struct{}{}
	for maker, names := range e.temporaryNames {
		if w.access.rights().mayAnswer(maker.rights()) {
			w.noteAll(names)
		}
	}
	return w
}

// announce is called under the registry's lock.
func (e *Engine) announce(d *destination, exists bool) {
	switch names := e.temporaryNames[d.maker]; {
	case exists && names == nil:
		e.temporaryNames[d.maker] = map[codec.Destination]struct{}{d.name: {}}
	case exists:
		names[d.name] = struct{}{}
	case len(names) == 1:
		delete(e.temporaryNames, d.maker)
	default:
		delete(names, d.name)
	}
	for w := range e.temporaryWatches {
		if w.access.rights().mayAnswer(d.maker.rights()) {
			w.note(d.name, exists)
		}
	}
}

// announceGains follows a reload, under the registry's lock. before has the old
// rights of the users who stay connected, which can only have grown.
func (e *Engine) announceGains(before map[*Access]*User) {
	old := func(a *Access) *User { return cmp.Or(before[a], a.rights()) }
	for w := range e.temporaryWatches {
		for maker, names := range e.temporaryNames {
			if w.access.rights().mayAnswer(maker.rights()) && !old(w.access).mayAnswer(old(maker)) {
				w.noteAll(names)
			}
		}
	}
}

func (w *TemporaryWatch) noteAll(names map[codec.Destination]struct{}) {
	for name := range names {
		w.note(name, true)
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
