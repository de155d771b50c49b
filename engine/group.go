package engine

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// Message groups are hashed to buckets, so any number of them takes bounded
// memory. While few buckets are in use, each stays with its consumer. When many
// are, the groups are taken to be short-lived, and a bucket with nothing in
// flight may move to a consumer that has fewer.
const (
	groupBuckets = 1 << 13
	manyGroups   = 1 << 10
	groupMemory  = 64
)

var groupSeed = maphash.MakeSeed()

// group is a bucket's place. The destination's lock guards it.
type group struct {
	owner   *feed
	waiting int    // its messages that are assigned to the owner
	endTag  uint64 // the owner's tags from here on hold none of its messages
}

// route reports whether f takes message seq of a group, which it has found by
// sc. If not, it assigns the message to the group's owner.
func (f *feed) route(name []byte, sc *scan, seq uint64) bool {
	k, s := f.class, f.sub
	bucket := uint32(maphash.Bytes(groupSeed, name) % groupBuckets)
	g := k.groups[bucket]
	if g == nil {
		g = s.addGroup(k, bucket)
	}
	if !sc.shared {
		g.waiting--
	} else if g.owner == nil || k.mayMove(g) {
		g.moveTo(slices.MinFunc(k.feeds, func(a, b *feed) int { return cmp.Compare(a.groups, b.groups) }))
	}
	if g.owner == f {
		c := f.consumer
		g.endTag = c.nextTag + wordSize
		if c.settledBelow.Load() > c.nextTag { // it had nothing in flight until now
			c.settledBelow.Store(c.nextTag)
		}
		return true
	}
	own := g.owner.assignedIn(sc.cursor)
	if own == nil {
		own = sc.cursor.newScan(k, false)
		g.owner.assigned = append(g.owner.assigned, own)
	}
	own.unseen.addOne(seq)
	g.waiting++
	s.wakeOne(g.owner)
	return false
}

func (s *subscription) addGroup(k *class, bucket uint32) *group {
	if k.groups == nil {
		k.groups = map[uint32]*group{}
		s.updateShares()
	}
	s.dest.engine.budget.addFixed(groupMemory)
	k.groups[bucket] = new(group)
	return k.groups[bucket]
}

func (k *class) mayMove(g *group) bool {
	return len(k.groups) > manyGroups && g.waiting == 0 && g.owner.groups > len(k.groups)/len(k.feeds)+1 &&
		g.endTag <= g.owner.consumer.settledBelow.Load()
}

func (g *group) moveTo(f *feed) {
	if g.owner != nil {
		g.owner.groups--
	}
	*g = group{owner: f}
	f.groups++
}

// dissolveGroups frees the groups of one consumer, or with nil, of all. What
// was assigned to them is looked at again.
func (s *subscription) dissolveGroups(k *class, of *feed) {
	feeds := k.feeds
	if of != nil {
		feeds = []*feed{of}
	}
	for _, f := range feeds {
		for _, own := range f.assigned {
			if i := slices.Index(s.cursors, own.cursor); i >= 0 {
				k.scans[i].unseen.addAll(&own.unseen, everything)
			}
			own.end()
		}
		f.assigned, f.groups = nil, 0
	}
	for bucket, g := range k.groups {
		if of == nil || g.owner == of {
			delete(k.groups, bucket)
			s.dest.engine.budget.addFixed(-groupMemory)
		}
	}
}
