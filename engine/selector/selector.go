// Package selector compiles and evaluates the message selectors of Jakarta
// Messaging 3.1, section 3.8. docs/selectors.md describes the language.
//
// A selector becomes a tree in which each property name is a slot number.
// Matching notes in one pass where each slot's value lies in the encoded
// properties, then walks the tree and decodes only the values that it reaches.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits on one selector.
const (
	// MaxLength bounds the text, in bytes.
	MaxLength = 64 << 10
	// MaxNesting bounds parentheses, NOTs and signs within one another.
	MaxNesting = 1000
	// MaxLikeStretch bounds the characters between two % of a LIKE pattern if
	// one of them is _, since searching costs that much per character of a value.
	MaxLikeStretch = 256
)

// Selector is a compiled selector. A nil Selector matches every message.
type Selector struct {
	text   string
	root   *node
	names  nameTable
	coerce bool
}

// Option changes how [Compile] reads a selector.
type Option func(*Selector)

// CoerceStrings converts a string, if it can be, wherever a number or a boolean
// is called for. It is for STOMP, whose headers are all strings.
func CoerceStrings() Option { return func(s *Selector) { s.coerce = true } }

// SyntaxError says where and why a selector was refused.
type SyntaxError struct {
	// Position counts characters from 1. It is one past the last character if
	// the text ends too soon.
	Position int
	Reason   string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("bad selector at character %d: %s", e.Position, e.Reason)
}

func errorAt(text string, offset int, format string, args ...any) error {
	return &SyntaxError{Position: utf8.RuneCountInString(text[:offset]) + 1, Reason: fmt.Sprintf(format, args...)}
}

// Compile returns the selector for text, or nil if text is blank. Every error
// is a [*SyntaxError].
func Compile(text string, options ...Option) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, errorAt(text, MaxLength, "its %d bytes are over the limit of %d", len(text), MaxLength)
	}
	if strings.Trim(text, whitespace) == "" {
		return nil, nil
	}
	s := &Selector{text: text}
	for _, option := range options {
		option(s)
	}
	var err error
	if s.root, err = parse(text, &s.names, s.coerce); err != nil {
		return nil, err
	}
	return s, nil
}

// String returns the text as given.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// Slots live on the stack, in three sizes so that a small selector clears few.
const (
	fewSlots  = 8
	manySlots = 512
	// All but the ASCII one-letter names take three bytes with their separator.
	mostSlots = MaxLength/3 + utf8.RuneSelf
)

// Matches reports whether the selector is true of m, rather than false or
// unknown. It is safe for concurrent use, keeps nothing of m and allocates nothing.
func (s *Selector) Matches(m *Message) bool {
	switch {
	case s == nil:
		return true
	case len(s.names.list) <= fewSlots:
		var slots [fewSlots]uint32
		return s.matches(m, slots[:])
	case len(s.names.list) <= manySlots:
		return s.matchesMany(m)
	}
	return s.matchesMost(m)
}

//go:noinline
func (s *Selector) matchesMany(m *Message) bool {
	var slots [manySlots]uint32
	return s.matches(m, slots[:])
}

//go:noinline
func (s *Selector) matchesMost(m *Message) bool {
	var slots [mostSlots]uint32
	return s.matches(m, slots[:])
}

func (s *Selector) matches(m *Message, slots []uint32) bool {
	if len(s.names.list) > 0 && !s.names.locate(m.Properties, slots) {
		return false
	}
	var e evaluation
	e.message, e.slots, e.coerce = m, slots, s.coerce
	return e.test(s.root) == yes
}
