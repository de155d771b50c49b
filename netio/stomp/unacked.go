package stomp

import (
	"cmp"
	"slices"
	"unsafe"
)

// sent is consecutive messages of one feed that a subscription has been sent.
type sent struct {
	number, count uint64 // the subscription numbers its messages over all its feeds
	feed          *feed
	tag           uint64
	// key is a hash of the message's id, by which 1.0 and 1.1 acknowledge. In
	// those versions count is 1.
	key uint64
}

func memoryOf(list []sent) int64 { return int64(cap(list)) * int64(unsafe.Sizeof(sent{})) }

// cut splits off the first n messages.
func (s sent) cut(n uint64) (front, back sent) {
	front, back = s, s
	front.count = n
	back.number, back.tag, back.count = s.number+n, s.tag+n, s.count-n
	return front, back
}

// appendSent extends the last of list if next follows on from it.
func appendSent(list []sent, next sent) []sent {
	if n := len(list); n > 0 && next.key == 0 {
		if last := &list[n-1]; last.feed == next.feed && last.number+last.count == next.number && last.tag+last.count == next.tag {
			last.count += next.count
			return list
		}
	}
	return append(list, next)
}

// unacked is what a client may still acknowledge. It only translates the
// client's names for messages; the engine's ledger holds them.
type unacked struct {
	runs     []sent // from head on, in order
	head     int
	messages int64
}

func (u *unacked) live() []sent { return u.runs[u.head:] }

func (u *unacked) add(s sent) {
	if u.head > 0 && u.head >= len(u.live()) {
		u.runs, u.head = u.runs[:copy(u.runs, u.live())], 0
	}
	u.runs = appendSent(u.runs, s)
	u.messages += int64(s.count)
}

// numberOf finds the oldest message with that key.
func (u *unacked) numberOf(key uint64) (number uint64, found bool) {
	for i := u.head; i < len(u.runs); i++ {
		if u.runs[i].key == key {
			return u.runs[i].number, true
		}
	}
	return 0, false
}

// take removes a message, and if cumulative those before it, and appends them
// to taken. It takes nothing unless it has that message.
func (u *unacked) take(taken []sent, number uint64, cumulative bool) []sent {
	i := u.head
	if live := u.live(); len(live) == 0 || number-live[0].number >= live[0].count {
		at, found := slices.BinarySearchFunc(live, number, func(s sent, number uint64) int {
			if number-s.number < s.count {
				return 0
			}
			return cmp.Compare(s.number, number)
		})
		if i += at; !found {
			return taken
		}
	}
	through, after := u.runs[i].cut(number - u.runs[i].number + 1)
	var before sent
	if cumulative {
		for ; u.head < i; u.head++ {
			u.messages -= int64(u.runs[u.head].count)
			taken = append(taken, u.runs[u.head])
		}
	} else {
		before, through = through.cut(through.count - 1)
	}
	switch u.messages -= int64(through.count); {
	case before.count > 0 && after.count > 0:
		u.runs[i] = before
		u.runs = slices.Insert(u.runs, i+1, after)
	case before.count > 0:
		u.runs[i] = before
	case after.count > 0:
		u.runs[i] = after
	default:
		copy(u.runs[u.head+1:], u.runs[u.head:i]) // acks are mostly of the oldest
		u.head++
	}
	return append(taken, through)
}

// restore undoes take.
func (u *unacked) restore(taken []sent) {
	for _, s := range taken {
		u.messages += int64(s.count)
	}
	u.runs = append(u.runs, taken...)
	slices.SortFunc(u.live(), func(a, b sent) int { return cmp.Compare(a.number, b.number) })
}
