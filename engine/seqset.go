package engine

import (
	"iter"
	"math"
	"math/bits"
	"slices"
)

const (
	wordSize = 64
	fullWord = math.MaxUint64
)

// everything is a span that holds any message's number.
var everything = span{0, 1 << 62}

// seqSet is a set of message numbers: a bitmap in which a run of equal words
// is stored once. So a stretch of any length costs three entries at most, and
// the holes that a selector leaves cost a few bits a message.
type seqSet struct{ words extents[uint64] }

// piece is the same bits in each of a span of words.
type piece = extent[uint64]

// cut returns the first piece of s, which must not be empty, and the rest. A
// span has three at most.
func (s span) cut() (first piece, rest span) {
	word, offset := s.first/wordSize, s.first%wordSize
	first = piece{span{word, s.end / wordSize}, fullWord}
	if n := min(s.len(), wordSize-offset); n < wordSize {
		first = wordOf(word, (1<<n-1)<<offset)
	}
	return first, span{first.end * wordSize, s.end}
}

func setOf(numbers span) (s seqSet) {
	s.add(numbers)
	return s
}

func wordOf(word, bits uint64) piece { return piece{span{word, word + 1}, bits} }

func (s *seqSet) word(word uint64) uint64 {
	bits, _ := s.words.at(word)
	return bits
}

func (s *seqSet) has(n uint64) bool { return s.word(n/wordSize)>>(n%wordSize)&1 != 0 }

// addOne is quickest in ascending order.
func (s *seqSet) addOne(n uint64) {
	word, bit := n/wordSize, uint64(1)<<(n%wordSize)
	if i := len(s.words) - 1; i >= 0 && s.words[i].first == word && s.words[i].end == word+1 && s.words[i].value|bit != fullWord {
		s.words[i].value |= bit
	} else {
		s.update(wordOf(word, bit), bit)
	}
}

// intersect takes time by the entries of other, and by those of s within them.
func (s *seqSet) intersect(other *seqSet) (both seqSet) {
	for _, p := range other.words {
		s.each(span{p.first * wordSize, p.end * wordSize}, func(q piece) {
			if q.value &= p.value; q.value != 0 {
				merge(&both.words, q)
			}
		})
	}
	return both
}

func (s *seqSet) empty() bool { return len(s.words) == 0 }

func (s *seqSet) clone() seqSet { return seqSet{slices.Clone(s.words)} }

// reset empties s, and keeps its memory.
func (s *seqSet) reset() { s.words = s.words[:0] }

// each visits the part of s that lies within a span. s must not change meanwhile.
func (s *seqSet) each(within span, visit func(piece)) {
	for within.first < within.end {
		var edge piece
		edge, within = within.cut()
		for i := s.words.search(edge.first); i < len(s.words) && s.words[i].first < edge.end; i++ {
			if p := (piece{s.words[i].clip(edge.span), s.words[i].value & edge.value}); p.value != 0 {
				visit(p)
			}
		}
	}
}

// count returns how many numbers of a span are in s.
func (s *seqSet) count(within span) (n int64) {
	s.each(within, func(p piece) { n += int64(p.len()) * int64(bits.OnesCount64(p.value)) })
	return n
}

// next returns the least number in s that is at least from.
func (s *seqSet) next(from uint64) (uint64, bool) {
	word, wanted := from/wordSize, uint64(fullWord)<<(from%wordSize)
	for i := s.words.search(word); i < len(s.words); i++ {
		p := s.words[i]
		if p.first <= word && p.value&wanted != 0 {
			return word*wordSize + uint64(bits.TrailingZeros64(p.value&wanted)), true
		}
		if later := max(p.first, word+1); later < p.end {
			return later*wordSize + uint64(bits.TrailingZeros64(p.value)), true
		}
	}
	return 0, false
}

// first returns the least number in s, which must not be empty.
func (s *seqSet) first() uint64 {
	return s.words[0].first*wordSize + uint64(bits.TrailingZeros64(s.words[0].value))
}

// end returns one more than the greatest number in s, or 0.
func (s *seqSet) end() uint64 {
	if s.empty() {
		return 0
	}
	last := s.words[len(s.words)-1]
	return last.end*wordSize - uint64(bits.LeadingZeros64(last.value))
}

// runEnd returns the first number, from seq on, that s lacks; or limit, if that is less.
func (s *seqSet) runEnd(seq, limit uint64) uint64 {
	for seq < limit {
		p := s.words.find(seq / wordSize)
		if p == nil {
			break
		}
		if p.value == fullWord {
			seq = p.end * wordSize
			continue
		}
		n := uint64(bits.TrailingZeros64(^(p.value >> (seq % wordSize))))
		if seq += n; n == 0 || seq%wordSize != 0 {
			break
		}
	}
	return min(seq, limit)
}

// runs yields the stretches of consecutive numbers within a span.
func (s *seqSet) runs(within span) iter.Seq[span] {
	return func(yield func(span) bool) {
		for first, ok := s.next(within.first); ok && first < within.end; first, ok = s.next(first) {
			run := span{first, s.runEnd(first, within.end)}
			if !yield(run) {
				return
			}
			first = run.end
		}
	}
}

func (s *seqSet) add(numbers span)    { s.fill(numbers, fullWord) }
func (s *seqSet) remove(numbers span) { s.fill(numbers, 0) }

func (s *seqSet) fill(numbers span, with uint64) {
	for numbers.first < numbers.end {
		var p piece
		p, numbers = numbers.cut()
		s.update(p, p.value&with)
	}
}

// addAll adds what other has within a span, and returns how much was new.
func (s *seqSet) addAll(other *seqSet, within span) (added int64) {
	other.each(within, func(p piece) { added += s.update(p, p.value) })
	return added
}

// addShifted adds each number of other, plus by.
func (s *seqSet) addShifted(other *seqSet, by uint64) {
	for _, p := range other.words {
		for word := p.first + by/wordSize; word < p.end+by/wordSize; word++ {
			low, high := p.value<<(by%wordSize), p.value>>(wordSize-by%wordSize)
			s.update(wordOf(word, low), low)
			s.update(wordOf(word+1, high), high)
		}
	}
}

// removeAll removes what other has within a span, and returns how much s had.
func (s *seqSet) removeAll(other *seqSet, within span) (removed int64) {
	if !s.empty() {
		other.each(within, func(p piece) { removed += s.update(p, 0) })
	}
	return removed
}

// update sets the bits of p to those of to, and returns how many it changed.
func (s *seqSet) update(p piece, to uint64) (changed int64) {
	for word := p.first; word < p.end; {
		same := piece{span{word, p.end}, 0}
		i := s.words.search(word)
		switch {
		case i == len(s.words):
		case s.words[i].first <= word:
			same = piece{s.words[i].clip(same.span), s.words[i].value}
		default:
			same.end = min(p.end, s.words[i].first)
		}
		word = same.end

		value := same.value&^p.value | to
		changed += int64(same.len()) * int64(bits.OnesCount64(value^same.value))
		switch {
		case value == same.value:
		case same.value != 0 && value != 0 && value != fullWord && s.words[i].span == same.span:
			s.words[i].value = value // in place, since only full words need joining
		default:
			assign(&s.words, same.span, value)
		}
	}
	return changed
}
