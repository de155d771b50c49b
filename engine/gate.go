package engine

import "time"

// aloneGrace is how long a consumer that holds messages may keep a suspect
// waiting. After that it is taken to work in batches, and gets suspects with
// the rest.
const aloneGrace = time.Second

// gate holds a consumer's deliveries back for reasons of its own.
type gate struct {
	holds, mayHold bool
	batching       bool

	alone       bool      // a suspect is its only message
	waiting     bool      // a suspect is next, and it has others
	since       time.Time // of either
	pausedUntil time.Time // by a back-off
	timer       *time.Timer
	yielded     bool // in the last dispatch, with more to take
}

// leaseRetry is how often a consumer looks whether a leader has heard from its majority again.
const leaseRetry = 10 * time.Millisecond

func (c *Consumer) gateIsOpen() bool {
	if cluster := c.engine.cluster; cluster != nil && !cluster.Leased() {
		c.wakeIn(leaseRetry)
		return false
	}
	if !c.pausedUntil.IsZero() {
		if wait := time.Until(c.pausedUntil); wait > 0 {
			c.wakeIn(wait)
			return false
		}
		c.pausedUntil = time.Time{}
	}
	switch {
	case !c.alone && !c.waiting:
		return true
	case len(c.unacked) == 0:
	case !c.holds:
		return false
	case time.Since(c.since) < aloneGrace:
		c.wakeIn(aloneGrace - time.Since(c.since))
		return false
	default:
		c.batching = true
	}
	c.alone, c.waiting = false, false
	return true
}

// goAlone reports whether the consumer may have a suspect now.
func (c *Consumer) goAlone() bool {
	c.alone, c.waiting, c.since = len(c.unacked) == 0, len(c.unacked) > 0, time.Now()
	if c.waiting && c.holds {
		c.wakeIn(aloneGrace)
	}
	return c.alone
}

func (c *Consumer) wakeIn(wait time.Duration) {
	if c.timer == nil {
		c.timer = time.AfterFunc(wait, c.wake)
	} else {
		c.timer.Reset(wait)
	}
}

func (g *gate) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
	}
}
