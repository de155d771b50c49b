package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is a LIKE pattern, cut at each %. Taking the earliest match of each
// inner stretch leaves the most for the rest, so no choice is ever undone.
type pattern struct {
	first, last stretch
	inner       []stretch
	exact       bool // there is no %, and first is all
}

// stretch matches a fixed number of characters.
type stretch struct {
	pieces []piece
	size   int // in characters
}

// piece is literal text, then a number of _.
type piece struct {
	text string
	skip int
}

const noEscape rune = -1

func compilePattern(text string, escape rune) (*pattern, error) {
	stretches := splitPattern([]rune(text), escape)
	p := &pattern{first: stretches[0], exact: len(stretches) == 1}
	if p.exact {
		return p, nil
	}
	p.last = stretches[len(stretches)-1]
	p.inner = slices.DeleteFunc(stretches[1:len(stretches)-1], func(s stretch) bool { return s.size == 0 })
	for _, s := range p.inner {
		if s.size > MaxLikeStretch && s.pieces[0].skip > 0 {
			return nil, fmt.Errorf("%d characters with a _ between two %% are over the limit of %d", s.size, MaxLikeStretch)
		}
	}
	return p, nil
}

func splitPattern(text []rune, escape rune) []stretch {
	var (
		stretches []stretch
		current   stretch
		literal   []rune
		skip      int
	)
	endPiece := func() {
		if size := len(literal) + skip; size > 0 {
			current = stretch{append(current.pieces, piece{string(literal), skip}), current.size + size}
			literal, skip = literal[:0], 0
		}
	}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case escape:
			if i+1 < len(text) && (text[i+1] == '%' || text[i+1] == '_' || text[i+1] == escape) {
				i++
			}
		case '%':
			endPiece()
			stretches, current = append(stretches, current), stretch{}
			continue
		case '_':
			skip++
			continue
		}
		if skip > 0 {
			endPiece()
		}
		literal = append(literal, text[i])
	}
	endPiece()
	return append(stretches, current)
}

func (p *pattern) matches(text string) bool {
	text, ok := p.first.cutPrefix(text)
	if !ok || p.exact {
		return ok && text == ""
	}
	for _, s := range p.inner {
		if text, ok = s.cutThrough(text); !ok {
			return false
		}
	}
	start := len(text)
	for n := p.last.size; n > 0 && start > 0; n-- {
		_, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
	}
	_, ok = p.last.cutPrefix(text[start:])
	return ok
}

func (s stretch) cutPrefix(text string) (rest string, ok bool) {
	for _, p := range s.pieces {
		if text, ok = strings.CutPrefix(text, p.text); !ok {
			return "", false
		}
		for range p.skip {
			if text == "" {
				return "", false
			}
			text = dropCharacter(text)
		}
	}
	return text, true
}

// cutThrough returns what follows the earliest match in text.
func (s stretch) cutThrough(text string) (rest string, ok bool) {
	for len(text) >= s.size {
		at := strings.Index(text, s.pieces[0].text)
		if at < 0 {
			break
		}
		if rest, ok = s.cutPrefix(text[at:]); ok {
			return rest, true
		}
		text = dropCharacter(text[at:])
	}
	return "", false
}

func dropCharacter(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[size:]
}
