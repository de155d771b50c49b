package engine

import (
	"slices"
	"sort"
)

// span is the numbers from first up to, and without, end.
type span struct{ first, end uint64 }

func (s span) len() uint64 { return s.end - s.first }

// clip returns the part of s within another span, which it must overlap.
func (s span) clip(within span) span {
	return span{max(s.first, within.first), min(s.end, within.end)}
}

// extent is a span and what is known of it.
type extent[T any] struct {
	span
	value T
}

// extents is sorted, and no two of its spans overlap. It mostly grows at the
// back and shrinks near the front.
type extents[T any] []extent[T]

// search returns the index of the first extent that ends after n.
func (es extents[T]) search(n uint64) int {
	if len(es) == 0 || es[0].end > n {
		return 0
	}
	if last := len(es) - 1; es[last].end <= n {
		return len(es)
	} else if es[last].first <= n {
		return last
	}
	return sort.Search(len(es), func(i int) bool { return es[i].end > n })
}

// find returns the extent that holds n, or nil.
func (es extents[T]) find(n uint64) *extent[T] {
	if i := es.search(n); i < len(es) && es[i].first <= n {
		return &es[i]
	}
	return nil
}

// cut removes es[i:j] by moving the shorter side.
func (es *extents[T]) cut(i, j int) {
	switch list := *es; {
	case i == j:
	case j-i == len(list) && cap(list) > 64:
		*es = nil // a drained backlog gives its memory back
	case i < len(list)-j && len(list) > 16: // a short list keeps its capacity
		copy(list[j-i:], list[:i])
		clear(list[:j-i])
		*es = list[j-i:]
	default:
		*es = slices.Delete(list, i, j)
	}
}

// dropWithin removes the extents that overlap s and for which drop returns true.
func (es *extents[T]) dropWithin(s span, drop func(extent[T]) bool) {
	list := *es
	kept := list.search(s.first)
	j := kept
	for ; j < len(list) && list[j].first < s.end; j++ {
		if !drop(list[j]) {
			list[kept] = list[j]
			kept++
		}
	}
	es.cut(kept, j)
}

// remove takes the numbers of s out of es, splitting an extent if need be, and
// passes each piece to removed.
func (es *extents[T]) remove(s span, removed func(span, T)) {
	list := *es
	i := list.search(s.first)
	j := i
	for ; j < len(list) && list[j].first < s.end; j++ {
		removed(list[j].clip(s), list[j].value)
	}
	if i == j {
		return
	}
	before, after := list[i], list[j-1]
	before.end, after.first = s.first, s.end
	if before.first < before.end {
		list[i] = before
		i++
	}
	if after.first < after.end {
		if i == j {
			*es = slices.Insert(list, i, after)
			return
		}
		j--
		list[j] = after
	}
	es.cut(i, j)
}

// merge adds e, which must overlap nothing, and joins it with neighbours of
// equal value.
func merge[T comparable](es *extents[T], e extent[T]) {
	list := *es
	i := list.search(e.first)
	joinsBefore := i > 0 && list[i-1].end == e.first && list[i-1].value == e.value
	joinsAfter := i < len(list) && list[i].first == e.end && list[i].value == e.value
	switch {
	case joinsBefore && joinsAfter:
		list[i-1].end = list[i].end
		es.cut(i, i+1)
	case joinsBefore:
		list[i-1].end = e.end
	case joinsAfter:
		list[i].first = e.first
	default:
		*es = slices.Insert(list, i, e)
	}
}

// assign gives the numbers of s a value. The zero value is not stored.
func assign[T comparable](es *extents[T], s span, value T) {
	es.remove(s, func(span, T) {})
	if value != *new(T) {
		merge(es, extent[T]{s, value})
	}
}

// at returns the value of n, and the end of the numbers that share it.
func (es extents[T]) at(n uint64) (value T, end uint64) {
	switch i := es.search(n); {
	case i == len(es):
		return value, everything.end
	case es[i].first > n:
		return value, es[i].first
	default:
		return es[i].value, es[i].end
	}
}
