package stomp

import "strconv"

// A frame is written as AppendCommand, any headers, and AppendBody.

// AppendCommand starts a frame.
func AppendCommand(b []byte, c Command) []byte { return append(append(b, commandNames[c]...), '\n') }

// replacement stands for a byte that a version cannot carry. Written as it is,
// that would end the header, or to most clients the frame.
const replacement = "\uFFFD"

// The spellings of a byte that is not written as itself.
const (
	_ = iota
	unwritable
	newline
	carriageReturn
	colon
	backslash
)

var (
	spellings = [...]string{unwritable: replacement, newline: `\n`, carriageReturn: `\r`, colon: `\c`, backslash: `\\`}
	escapes   = [...][256]uint8{
		Unagreed: {0: unwritable, '\n': unwritable, '\r': unwritable},
		V10:      {0: unwritable, '\n': unwritable, '\r': unwritable},
		V11:      {0: unwritable, '\n': newline, ':': colon, '\\': backslash},
		V12:      {0: unwritable, '\n': newline, ':': colon, '\\': backslash, '\r': carriageReturn},
	}
)

// AppendHeader appends a header that may hold any bytes. One with no name is
// left out. CONNECT and CONNECTED frames are written as [Unagreed].
func AppendHeader[N, V string | []byte](b []byte, v Version, name N, value V) []byte {
	if len(name) == 0 {
		return b
	}
	return append(AppendEscaped(AppendName(b, v, name), v, value), '\n')
}

// AppendName appends a header's name, which is not empty, and its colon.
func AppendName[T string | []byte](b []byte, v Version, name T) []byte {
	if v >= V11 {
		return append(AppendEscaped(b, v, name), ':')
	}
	for i := range len(name) {
		// Clients of 1.0 trim a name, which would make it another.
		if c := name[i]; c == ':' || escapes[v][c] != 0 || c <= ' ' && (i == 0 || i == len(name)-1) {
			b = append(b, replacement...)
		} else {
			b = append(b, c)
		}
	}
	return append(b, ':')
}

// AppendEscaped appends a header's value, or part of it.
func AppendEscaped[T string | []byte](b []byte, v Version, text T) []byte {
	table, plainFrom := &escapes[v], 0
	for i := range len(text) {
		if e := table[text[i]]; e != 0 {
			b = append(append(b, text[plainFrom:i]...), spellings[e]...)
			plainFrom = i + 1
		}
	}
	return append(b, text[plainFrom:]...)
}

// AppendNumber appends a header whose name needs no escapes.
func AppendNumber(b []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(append(b, name...), ':'), n, 10), '\n')
}

// AppendBody ends a frame. A body that holds a NUL needs a content-length header.
func AppendBody(b, body []byte) []byte { return append(append(append(b, '\n'), body...), 0) }
