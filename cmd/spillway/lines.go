package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lineReader stands in for bufio.Scanner, which takes quadratic time over a
// long line, and passes off what precedes a read error as a whole line.
type lineReader struct {
	in      *bufio.Reader
	maxSize int
	line    []byte
	ended   bool // a terminal can be read again after its end
}

func newLineReader(in io.Reader, maxSize int) *lineReader {
	r := &lineReader{in: bufio.NewReaderSize(in, 64<<10), maxSize: maxSize}
	// The decoder waits for three bytes, which would hold back a short first
	// line, so it gets only input that may start with a byte order mark.
	first, err := r.in.Peek(1)
	if r.ended = err == io.EOF; err == nil && first[0] >= 0xef {
		r.in = bufio.NewReader(transform.NewReader(r.in, unicode.BOMOverride(transform.Nop)))
	}
	return r
}

// next returns a line without its ending, valid until the next call, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	for r.line = r.line[:0]; !r.ended; {
		part, err := r.in.ReadSlice('\n')
		if r.line = append(r.line, part...); len(r.line) > r.maxSize+len("\r\n") {
			return nil, fmt.Errorf("it is over the broker's limit of %d bytes", r.maxSize)
		}
		if r.ended = err == io.EOF; err == nil {
			break
		} else if !r.ended && err != bufio.ErrBufferFull { //nolint:errorlint // bufio does not wrap it
			return nil, err
		}
	}
	if len(r.line) == 0 {
		return nil, io.EOF
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(r.line, []byte("\n")), []byte("\r")), nil
}
