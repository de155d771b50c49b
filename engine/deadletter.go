package engine

import (
	"strings"

	"github.com/spillway-mq/spillway/codec"
)

// Every destination without a policy shares one dead-letter queue, so a right on
// it must not reach what came from the others. Its batches have where they died
// as their origin, which no sender can set. Any other dead-letter queue is the
// operator's choice, and has the rights of any queue.
var sharedDeadLetters = codec.Destination{Name: DefaultDeadLetterQueue}

// A temporary destination has no rights to go by, so its origin is this and its maker.
const temporaryOrigin = "user:"

// mayEverywhere reports whether u has a right on every queue and topic.
func (u *User) mayEverywhere(right Right) bool {
	return u.may(right, codec.Destination{Kind: codec.Queue, Name: ">"}) && u.may(right, codec.Destination{Kind: codec.Topic, Name: ">"})
}

// filterOn returns what c takes of the queue d.
func (c *Consumer) filterOn(d *destination) filter {
	by := c.filter
	if a := c.client.access; a != nil && d.name == sharedDeadLetters {
		if u := a.user.Load(); !u.mayEverywhere(Receive) {
			by.source.reader = u
		}
	}
	return by
}

// mayRead passes a batch that was sent to the dead-letter queue itself.
func (u *User) mayRead(dead *batch) bool {
	if dead.origin == "" {
		return true
	}
	if maker, ok := strings.CutPrefix(dead.origin, temporaryOrigin); ok {
		return maker == u.Name
	}
	origin, err := codec.ParseDestination(dead.origin)
	return err == nil && u.mayReceive(origin)
}

// mayRequeue keeps a selector from searching what a may neither read nor manage.
func (a *Access) mayRequeue(from codec.Destination, dead *batch) bool {
	u := a.rights()
	if from != sharedDeadLetters || u == nil || u.mayRead(dead) {
		return true
	}
	origin, err := codec.ParseDestination(dead.origin)
	return err == nil && u.may(Manage, origin)
}

// originInShared returns the origin that a message of b gets when it moves from d
// to the shared dead-letter queue.
func (d *destination) originInShared(b *batch) string {
	switch {
	case d.name == sharedDeadLetters:
		return b.origin
	case d.name.Kind.IsTemporary():
		return temporaryOrigin + d.maker.User()
	}
	return d.sourceOf(b).String()
}

// sourceOf returns d's name, or if that is a wildcard, the topic that b was sent to.
func (d *destination) sourceOf(b *batch) codec.Destination {
	if d.isPattern {
		return codec.Destination{Kind: d.name.Kind, Name: b.origin}
	}
	return d.name
}

// checkDiscard is for a purge or a deletion, which does not look at messages.
func (a *Access) checkDiscard(name codec.Destination) error {
	if name != sharedDeadLetters || a == nil || a.user.Load().mayEverywhere(Manage) {
		return nil
	}
	return codec.Errorf(codec.CodeDenied, "the user %q may not empty %v, which has the dead letters of queues and topics that they may not manage", a.User(), name)
}

// keepsDead is false for a temporary destination that would be a way to send without the right.
func (d *destination) keepsDead() bool {
	p := d.policy()
	return !p.DiscardDead && (d.owner == nil || d.maker.May(Send, codec.Destination{Name: p.DeadLetterQueue}))
}
