package netio

import "github.com/spillway-mq/spillway/codec"

// Bounds on output that a peer has not read. Held batches are in the engine's
// budget; these keep the buffers beside them small, however many peers stall.
const (
	// fullAt is the unsent output at which deliveries pause.
	fullAt = 256 << 10
	// ownBuffers is what a connection buffers without drawing on the server.
	// Once all together have drawn crowdedAt, deliveries pause there instead.
	ownBuffers = 4 << 10
	crowdedAt  = 4 << 20

	// Replies cannot pause, so a connection that piles them up is ended: past
	// maxUnread, or past safeUnread once all together have drawn sharedUnread.
	// safeUnread holds deliveries up to fullAt, and the largest reply.
	safeUnread   = 1 << 20
	maxUnread    = 8 << 20
	sharedUnread = 16 << 20
)

// Full reports that deliveries should pause. [Session.Flush] is called again
// when they may go on.
func (c *Conn) Full() bool {
	full := c.full()
	c.paused = c.paused || full
	return full
}

// full is never true of an empty output, so a call to sent will end the pause.
func (c *Conn) full() bool {
	return c.out.size >= fullAt || (c.out.buffered > ownBuffers && c.server.unread.Load() >= crowdedAt)
}

// CheckUnread returns an error if replies have piled up for a peer that does
// not read them. A session calls it after each reply that may be large.
func (c *Conn) CheckUnread() error {
	grown := c.account()
	if n := c.out.buffered; n > maxUnread || (grown && n > safeUnread && c.server.unread.Load() > sharedUnread) {
		return codec.Errorf(codec.CodeLimit, "the client keeps asking and does not read the answers")
	}
	return nil
}

// account brings the server's total up to date, and reports whether c's part grew.
func (c *Conn) account() (grown bool) {
	if held := int64(c.out.held); held != c.held.Load() {
		c.held.Store(held)
	}
	change := max(c.out.buffered+c.copied-ownBuffers, 0) - c.lent
	if change != 0 {
		c.lent += change
		c.server.unread.Add(int64(change))
	}
	return change > 0
}
