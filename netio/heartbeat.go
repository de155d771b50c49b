package netio

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// heartbeat counts intervals and not time, so that a pause of the broker itself
// does not look like the peer's silence. A limit of 0 is none.
type heartbeat struct {
	interval                   time.Duration
	silentBeats, silentLimit   int
	stalledBeats, stalledLimit int
}

// HeartbeatInterval returns how often [Session.Heartbeat] is called. A peer
// that sends nothing, or reads nothing, for [codec.MissedHeartbeats] of them is dropped.
func (c *Conn) HeartbeatInterval() time.Duration { return c.interval }

// SetHeartbeat is for a protocol that negotiates its own. [Session.Heartbeat] is
// then called at least every interval, and a peer is dropped only for being
// silent longer than silence. Either may be 0, for none.
func (c *Conn) SetHeartbeat(interval, silence time.Duration) {
	const shortest = 10 * time.Millisecond
	c.heartbeat = heartbeat{interval: c.server.heartbeat}
	for _, d := range [...]time.Duration{interval, silence / 2} {
		if d > 0 {
			c.interval = min(c.interval, max(d, shortest))
		}
	}
	if silence > 0 {
		c.silentLimit = int((silence-1)/c.interval) + 1
	}
	c.timer.Reset(c.interval)
}

func (c *Conn) beat() error {
	c.timer.Reset(c.interval)
	if c.wantsInput() {
		c.silentBeats++
	}
	if c.out.size > 0 {
		c.stalledBeats++
	}
	switch {
	case c.silentLimit > 0 && c.silentBeats > c.silentLimit:
		return codec.Errorf(codec.CodeTimeout, "the client sent nothing for %v", time.Duration(c.silentLimit)*c.interval)
	case c.stalledLimit > 0 && c.stalledBeats > c.stalledLimit:
		return codec.Errorf(codec.CodeTimeout, "the client read nothing for %v", time.Duration(c.stalledLimit)*c.interval)
	}
	return c.session.Heartbeat()
}
