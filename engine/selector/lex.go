package selector

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const whitespace = " \t\f\r\n"

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenName
	tokenString
	tokenNumber
	tokenFixed // a keyword or a symbol
)

type token struct {
	kind   tokenKind
	offset int
	text   string // a keyword is in upper case, and a string is unquoted
}

var (
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE", "NULL", "TRUE", "FALSE"}
	symbols  = []string{"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-", "*", "/", "%"}

	// mistakes are habits from other languages.
	mistakes = []struct{ prefix, reason string }{
		{"--", "comments are not supported"},
		{"/*", "comments are not supported"},
		{"!=", "write <> for !="},
		{"==", "write = for =="},
		{"&&", "write AND for &&"},
		{"||", "write OR for ||"},
		{`"`, "strings go in single quotes"},
	}
)

// scan returns the first token from offset on, and the offset after it.
func scan(text string, offset int) (token, int, error) {
	rest := strings.TrimLeft(text[offset:], whitespace)
	offset = len(text) - len(rest)
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return token{tokenEnd, offset, ""}, offset, nil
	case first == '\'':
		return scanString(text, offset)
	case isDigit(rest[0]) || first == '.' && len(rest) > 1 && isDigit(rest[1]):
		size := numberSize(rest)
		return token{tokenNumber, offset, rest[:size]}, offset + size, nil
	case isNameStart(first):
		word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]
		for _, keyword := range keywords {
			if isWord(word, keyword) {
				return token{tokenFixed, offset, keyword}, offset + len(word), nil
			}
		}
		return token{tokenName, offset, word}, offset + len(word), nil
	}
	for _, mistake := range mistakes {
		if strings.HasPrefix(rest, mistake.prefix) {
			return token{}, 0, errorAt(text, offset, "%s", mistake.reason)
		}
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			return token{tokenFixed, offset, symbol}, offset + len(symbol), nil
		}
	}
	return token{}, 0, errorAt(text, offset, "unexpected character %q", first)
}

func scanString(text string, offset int) (token, int, error) {
	for end := offset + 1; ; end++ {
		quote := strings.IndexByte(text[end:], '\'')
		if quote < 0 {
			return token{}, 0, errorAt(text, offset, "this string has no closing quote")
		}
		end += quote + 1
		if !strings.HasPrefix(text[end:], "'") {
			return token{tokenString, offset, strings.ReplaceAll(text[offset+1:end-1], "''", "'")}, end, nil
		}
	}
}

// numberSize takes in any letters that follow, so that 12ab is one bad number.
func numberSize(text string) int {
	exponent := byte('e')
	if len(text) > 1 && lower(text[1]) == 'x' {
		exponent = 'p'
	}
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case isDigit(c), c == '.', c == '_', 'a' <= lower(c) && lower(c) <= 'z':
		case (c == '+' || c == '-') && lower(text[i-1]) == exponent:
		default:
			return i
		}
	}
	return len(text)
}

func lower(letter byte) byte { return letter | 0x20 }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isWord ignores case in ASCII only: the other letters that fold to it are longer.
func isWord(text, word string) bool { return len(text) == len(word) && strings.EqualFold(text, word) }

// isNameStart is Java's Character.isJavaIdentifierStart.
func isNameStart(r rune) bool {
	return unicode.IsLetter(r) || unicode.In(r, unicode.Nl, unicode.Sc, unicode.Pc)
}

// isNamePart is Java's Character.isJavaIdentifierPart.
func isNamePart(r rune) bool {
	ignorable := r <= 0x08 || 0x0e <= r && r <= 0x1b || 0x7f <= r && r <= 0x9f
	return ignorable || isNameStart(r) || unicode.In(r, unicode.Nd, unicode.Mc, unicode.Mn, unicode.Cf)
}

// invalidUTF8 returns the offset of the first byte that is not UTF-8, or -1.
func invalidUTF8(text string) int {
	for offset, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)) {
			return offset
		}
	}
	return -1
}
