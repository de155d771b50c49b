package client

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spillway-mq/spillway/codec"
)

const maxReasonSize = 1 << 10

// ledger is what a consumer knows of the fate of the messages that it has
// given to the program, by tag. The consumer's lock guards it.
type ledger struct {
	held    held
	settled uint64 // the program has been told the fate of those below it
	dropped error  // why the broker has closed the consumer, if it has

	lostBelow uint64 // those below it came on a wire that was lost
	loss      error

	// Skipping void messages counts as progress, but gives the program nothing.
	skippedTo, givenBeforeSkip uint64
}

// Ack acknowledges one message of an [IndividualAck] session. Once it returns
// nil, m does not come back. Concurrent calls share syncs.
func (c *Consumer) Ack(ctx context.Context, m *Message) error {
	if err := c.owner.allows(ctx, "Ack", c.owner.mode == individualAck); err != nil {
		return err
	}
	return c.end(ctx, m, "the acknowledgement", func(tag uint64) *codec.Request {
		c.acks.ackOne(tag)
		return &codec.Request{Op: codec.OpSync}
	})
}

// Reject gives back a message that is not yet acknowledged, as failed. It comes
// again after its queue's back-off, or goes to the dead-letter queue with this
// reason once it has failed too often. No transaction undoes that.
func (c *Consumer) Reject(ctx context.Context, m *Message, reason string) error {
	return c.end(ctx, m, "the rejection", func(tag uint64) *codec.Request { return c.rejection(tag, codec.OutcomeRetry, reason) })
}

// DeadLetter is [Consumer.Reject] with no further attempt.
func (c *Consumer) DeadLetter(ctx context.Context, m *Message, reason string) error {
	return c.end(ctx, m, "the rejection", func(tag uint64) *codec.Request { return c.rejection(tag, codec.OutcomeDead, reason) })
}

// end settles m with the request for its tag, and waits until that is final.
func (c *Consumer) end(ctx context.Context, m *Message, what string, request func(tag uint64) *codec.Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	sync, err := c.beginEnd(m, what, request)
	c.mu.Unlock()
	if sync == nil {
		return err
	}
	_, err = sync.wait(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err = cmp.Or(err, c.dropped); err != nil {
		return unconfirmed(what, err)
	}
	return nil
}

func (c *Consumer) beginEnd(m *Message, what string, request func(tag uint64) *codec.Request) (*call, error) {
	tag, ok := c.release(heldKey{m.ID, m.Destination})
	switch {
	case !ok && c.lostBelow > c.settled:
		return nil, unconfirmed(what, fmt.Errorf("%w: %w", ErrNotHeld, c.loss))
	case !ok:
		return nil, ErrNotHeld
	case tag < c.acks.base: // it has outlived its wire, and the broker has forgotten it
		return nil, nil
	}
	if sync := c.ask(request(tag), nil); sync != nil {
		return sync, nil
	}
	return nil, unconfirmed(what, cmp.Or(c.err, ErrConnectionLost))
}

// release returns the tag of a message that the program holds, once.
func (c *Consumer) release(key heldKey) (tag uint64, ok bool) {
	c.held.forgetBelow(c.acks.acknowledged())
	return c.held.take(key, c.acks.seen())
}

// rejectLast rejects the message that the inbox has just given out, unless its
// handler has settled it or the broker has taken it back.
func (c *Consumer) rejectLast(outcome codec.Outcome, reason string) {
	last := c.inbox.tag - 1
	c.acks.begin(last)
	if tag, ok := c.release(c.inbox.run.key(last)); ok && tag >= c.acks.base && !c.opening.Browse {
		c.acks.queue(codec.AppendControl(nil, c.rejection(tag, outcome, reason)), false)
	}
}

func (c *Consumer) rejection(tag uint64, outcome codec.Outcome, reason string) *codec.Request {
	return &codec.Request{
		Op: codec.OpReject, Link: c.id, Tag: c.acks.onWire(tag), Count: 1, Outcome: outcome,
		Reason: strings.ToValidUTF8(reason[:min(len(reason), maxReasonSize)], "\uFFFD"),
	}
}

// ask sends a request behind the consumer's acks and credit, or returns nil if
// it is not attached. The caller holds mu, which keeps the wire from changing.
func (c *Consumer) ask(req *codec.Request, onReply func(*codec.Reply)) *call {
	w := c.owner.conn.wireOf(&c.endpoint)
	if w == nil {
		return nil
	}
	req.Link = c.id
	pending, frame := w.prepare(req, onReply)
	c.acks.queue(frame, req.Revoke)
	return pending
}

// recover gives back all that is not acknowledged. It returns nil if the broker
// has it already.
func (c *Consumer) recover() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner.mode != autoAck {
		c.settled = max(c.settled, c.given())
	}
	if c.dropped != nil {
		return nil
	}
	recovery := c.ask(&codec.Request{Op: codec.OpRecover, Seen: c.acks.onWire(c.acks.seen())}, func(reply *codec.Reply) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.recovering--; reply.Error == nil {
			c.void()
		}
		c.acks.report()
		signal(c.ready)
	})
	if recovery != nil {
		c.recovering++
		c.interrupted.Store(true)
	}
	return recovery
}

// given returns the tag after that of the last message given to the program.
func (c *Consumer) given() uint64 {
	if seen := c.acks.seen(); seen != c.skippedTo {
		return seen
	}
	return c.givenBeforeSkip
}

// cover acknowledges all that the program has been given. It returns how far
// that reaches, and whether the consumer is still open.
func (c *Consumer) cover() (n uint64, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n = c.given()
	c.acks.requested.Store(n)
	return n, c.acks.report()
}

// doubtBelow returns why one of the first n messages may come back, whatever
// the program now says of it.
func (c *Consumer) doubtBelow(n uint64) error {
	switch {
	case n <= c.settled || !c.redelivers():
		return nil
	case c.dropped != nil: // the broker ignores acks for a consumer that it has dropped
		return c.dropped
	case c.settled < c.lostBelow:
		return c.loss
	}
	return nil
}

func (c *Consumer) doubt() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.doubtBelow(c.given())
}

func (c *Consumer) unsettled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.given() > c.settled
}

// acknowledged follows a sync of what cover has sent. It tells of a lost wire once.
func (c *Consumer) acknowledged(n uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.doubtBelow(n)
	if c.dropped == nil {
		c.settled = max(c.settled, n)
	}
	return c.inDoubt(err)
}

func (c *Consumer) committed(n uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settled = max(c.settled, n)
}

// leaveToTransaction makes what a closing consumer has given part of the open
// transaction.
func (c *Consumer) leaveToTransaction() {
	if n := c.given(); n > c.settled {
		c.owner.tx.touched.Store(true)
		if err := c.doubtBelow(n); err != nil {
			c.owner.tx.doom(err)
		}
		c.acks.requested.Store(n)
	}
}

// closed takes the outcome of the sync that ended the consumer, which had
// acknowledged n messages. Those of earlier wires have come again by then.
func (c *Consumer) closed(n uint64, syncErr error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n <= c.settled || !c.redelivers() || c.owner.tx != nil {
		return nil
	}
	return c.inDoubt(cmp.Or(c.dropped, syncErr))
}

func (c *Consumer) inDoubt(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the last acknowledgements to %v are %w: %w", c.from, ErrUnconfirmed, cause)
}
