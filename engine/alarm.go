package engine

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// schedule is what a destination has to do at certain times, which are in
// microseconds since 1970, or 0 for never. The destination's lock guards it.
//
// Nothing is kept for a single message. A batch or a chunk has the earliest
// time of any message in it, and is looked at again then.
type schedule struct {
	alarm   *time.Timer
	alarmAt int64

	nextDue, nextExpiry int64 // the earliest among the tallies

	// Looking again at messages that are not yet due, or not yet expired, is
	// held to a small part of the time.
	lastRelease int64
	waste       time.Duration // since then
	sweepAfter  int64
	reaping     bool // whether it is in the reaper's line
}

const (
	minReleaseGap = 2 * time.Millisecond
	wasteRatio    = 8
)

func (d *destination) setAlarm(at int64) {
	if at == 0 || d.alarmAt != 0 && d.alarmAt <= at || !d.engine.running.Load() || d.removed.Load() {
		return
	}
	d.alarmAt = at
	// The cap bounds the harm of a clock that is set forward.
	now := time.Now().UnixMicro()
	wait := time.Duration(min(max(at, now)-now, time.Minute.Microseconds())) * time.Microsecond
	if d.alarm == nil {
		d.alarm = time.AfterFunc(wait, d.onAlarm)
	} else {
		d.alarm.Reset(wait)
	}
}

func (d *destination) stopAlarm() {
	if d.alarm != nil {
		d.alarm.Stop()
	}
}

func (d *destination) onAlarm() {
	d.lock()
	defer d.unlock()
	d.alarmAt = 0
	now := time.Now().UnixMicro()
	for _, s := range d.subs {
		d.endRests(s, now)
	}
	if d.nextDue != 0 && d.releaseAt() <= now {
		d.releaseDue(now)
	}
	if d.nextDue != 0 {
		d.setAlarm(d.releaseAt())
	}
	if d.expiryIsDue(now) || len(d.moves) > 0 {
		d.engine.reaper.add(d)
	} else if d.nextExpiry != 0 {
		d.setAlarm(max(d.nextExpiry, d.sweepAfter))
	}
}

// horizon returns the latest delivery time that may go out now. It stays below
// every delayed message's, so that one which is due later cannot overtake it.
func (d *destination) horizon(now int64) int64 {
	if d.nextDue != 0 {
		return min(now, d.nextDue-1)
	}
	return now
}

// delay notes that a message under t is delayed until due.
func (d *destination) delay(t *tally, due int64) {
	t.due, d.nextDue = codec.Earlier(t.due, due), codec.Earlier(d.nextDue, due)
	d.setAlarm(d.releaseAt())
}

// noteWaste counts the time that it took to find a message not yet due.
func (d *destination) noteWaste(size int) { d.waste += time.Duration(40 + size/2) }

func (d *destination) releaseAt() int64 {
	return max(d.nextDue, d.lastRelease+max(minReleaseGap, wasteRatio*d.waste).Microseconds())
}

// releaseDue offers all that is delayed in the batches and chunks whose time
// has come. Consumers delay again what is not yet due.
func (d *destination) releaseDue(now int64) {
	d.nextDue, d.lastRelease, d.waste = 0, now, 0
	for _, l := range d.lanes {
		var due seqSet
		for holds, t := range l.tallies(0) {
			if d.waste += 3; t.due != 0 && t.due <= now {
				t.due = 0
				due.add(holds)
			}
			d.nextDue = codec.Earlier(d.nextDue, t.due)
		}
		for _, c := range l.cursors {
			released := c.delayed.intersect(&due)
			c.delayed.removeAll(&released, everything)
			released.removeAll(&l.uncommitted, everything)
			c.offerNow(&released)
		}
	}
}

func (d *destination) noteExpiry(at int64) {
	if at != 0 {
		d.nextExpiry = codec.Earlier(d.nextExpiry, at)
		d.setAlarm(max(at, d.sweepAfter))
	}
}

func (d *destination) expiryIsDue(now int64) bool {
	return d.nextExpiry != 0 && max(d.nextExpiry, d.sweepAfter) <= now
}
