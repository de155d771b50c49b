package engine

import (
	"slices"
	"sort"
)

// span is the numbers from first up to, and without, end.
type span struct{ first, end uint64 }

func (s span) len() uint64 { return s.end - s.first }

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
	case i < len(list)-j:
		copy(list[j-i:], list[:i])
		clear(list[:j-i])
		*es = list[j-i:]
	default:
		*es = slices.Delete(list, i, j)
	}
}

// dropWithin removes the extents that lie wholly in s, and passes each to dropped.
func (es *extents[T]) dropWithin(s span, dropped func(T)) {
	list := *es
	i := list.search(s.first)
	if i < len(list) && list[i].first < s.first {
		i++
	}
	j := i
	for ; j < len(list) && list[j].end <= s.end; j++ {
		dropped(list[j].value)
	}
	es.cut(i, j)
}

// remove takes the numbers of s out of es, splitting an extent if need be, and
// passes each piece to removed.
func (es *extents[T]) remove(s span, removed func(span, T)) {
	list := *es
	i := list.search(s.first)
	j := i
	for ; j < len(list) && list[j].first < s.end; j++ {
		removed(span{max(list[j].first, s.first), min(list[j].end, s.end)}, list[j].value)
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

// merge adds e to es, joins it with the extents of equal value that it touches
// or overlaps, and returns the joined span. It must not overlap any other.
func merge[T comparable](es *extents[T], e extent[T]) span {
	list := *es
	i := list.search(e.first)
	if i > 0 && list[i-1].end == e.first && list[i-1].value == e.value {
		i--
	}
	j := i
	for ; j < len(list) && list[j].first <= e.end && list[j].value == e.value; j++ {
		e.span = span{min(e.first, list[j].first), max(e.end, list[j].end)}
	}
	if i == j {
		*es = slices.Insert(list, i, e)
	} else {
		list[i] = e
		es.cut(i+1, j)
	}
	return e.span
}

// spanSet is a set of numbers.
type spanSet = extents[struct{}]

// gaps returns the numbers below end that es lacks.
func (es extents[T]) gaps(end uint64) []span {
	var gaps []span
	var next uint64
	for _, e := range es {
		if next < min(e.first, end) {
			gaps = append(gaps, span{next, min(e.first, end)})
		}
		next = e.end
	}
	if next < end {
		gaps = append(gaps, span{next, end})
	}
	return gaps
}
