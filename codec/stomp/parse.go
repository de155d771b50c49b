package stomp

import (
	"bytes"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// longestCommandLine lets a stranger's protocol be told at once.
const longestCommandLine = len("UNSUBSCRIBE\r\n")

// Parser finds the frames of one stream. It keeps only offsets, and looks at
// each byte a bounded number of times however the stream is split.
type Parser struct {
	Version     Version
	MaxBodySize int

	// Of a frame that is incomplete:
	searched int // how much holds no end of the part that is awaited
	bodyAt   int // 0 until its head is complete
	size     int // 0 unless content-length has told it
}

// Size returns the size of the frame that is incomplete, or 0 if it is not known.
func (p *Parser) Size() int { return p.size }

// Parse reads the frame that starts data into f, and returns its size. If that
// is 0 the frame is incomplete, and the next call must be given the same bytes
// and more. It never changes data. After an error, f has the headers that could
// be read, and the stream is of no further use.
func (p *Parser) Parse(data []byte, f *Frame) (int, error) {
	f.Command, f.Headers, f.Body, f.Sized = Heartbeat, f.Headers[:0], nil, false
	if p.searched > 0 && !p.worthParsing(data) {
		p.searched = len(data)
		return 0, nil
	}
	n := 0
	for n < len(data) && (data[n] == '\n' || data[n] == '\r') {
		n++
	}
	if n > 0 || len(data) == 0 {
		return n, nil
	}
	var err error
	if p.bodyAt, err = p.parseHead(data[:min(len(data), MaxHeadSize)], f); err == nil && p.bodyAt > 0 {
		n, err = p.parseBody(data, f)
	}
	if n == 0 && err == nil {
		p.searched = len(data)
		return 0, nil
	}
	p.searched, p.bodyAt, p.size = 0, 0, 0
	return n, err
}

// worthParsing reports whether the new bytes may end the awaited part, or break a rule.
func (p *Parser) worthParsing(data []byte) bool {
	switch {
	case p.size > 0:
		return len(data) >= p.size
	case bytes.IndexByte(data[p.searched:], 0) >= 0:
		return true
	case p.bodyAt > 0:
		return len(data)-p.bodyAt > p.MaxBodySize
	case p.searched < longestCommandLine || len(data) >= MaxHeadSize:
		return true
	}
	fresh := data[p.searched-2:]
	return bytes.Contains(fresh, []byte("\n\n")) || bytes.Contains(fresh, []byte("\n\r\n"))
}

// parseHead returns where the body starts, or 0 if it has not yet.
func (p *Parser) parseHead(data []byte, f *Frame) (int, error) {
	at, err := parseCommand(data, f)
	if at == 0 {
		return 0, err
	}
	// 1.1 has no CRLF, so there a value may end with CR, unless the frame shows that its lines do.
	trimCR := p.Version != V11 || data[at-2] == '\r'
	for {
		end := bytes.IndexByte(data[at:], '\n')
		if end < 0 {
			return 0, checkIncompleteHead(data)
		}
		line := data[at : at+end]
		if at += end + 1; end > 0 && line[end-1] == '\r' && (trimCR || end == 1) {
			line = line[:end-1]
		}
		if len(line) == 0 {
			break
		}
		switch colon := bytes.IndexByte(line, ':'); {
		case len(f.Headers) == MaxHeaders:
			return 0, codec.Errorf(codec.CodeTooLarge, "a frame has more than %d headers", MaxHeaders)
		case colon > 0:
			f.Headers = append(f.Headers, Header{line[:colon], line[colon+1:]})
		case err == nil && (f.Command == Connect || f.Command == Stomp): // it may hold the passcode
			err = codec.Errorf(codec.CodeProtocol, "header line %d of the %v frame is not of the form name:value", len(f.Headers)+1, f.Command)
		case err == nil: // the rest may still say which frame it was
			err = codec.Errorf(codec.CodeProtocol, "the header line %.80q is not of the form name:value", line)
		}
	}
	if bytes.IndexByte(data[:at], 0) >= 0 {
		return 0, errNULInHead
	}
	if decodeErr := p.decodeHeaders(data[:at], f); err == nil {
		err = decodeErr
	}
	return at, err
}

var errNULInHead = codec.Errorf(codec.CodeProtocol, "a frame has a NUL before the blank line that ends its headers")

func checkIncompleteHead(data []byte) error {
	switch {
	case bytes.IndexByte(data, 0) >= 0:
		return errNULInHead
	case len(data) >= MaxHeadSize:
		return codec.Errorf(codec.CodeTooLarge, "a frame's headers are over the limit of %d bytes", MaxHeadSize)
	}
	return nil
}

// parseCommand returns the length of the first line, or 0 if it is incomplete or wrong.
func parseCommand(data []byte, f *Frame) (int, error) {
	line := data[:min(len(data), longestCommandLine)]
	if end := bytes.IndexByte(line, '\n'); end >= 0 {
		line = bytes.TrimSuffix(line[:end], []byte("\r"))
		for c := Send; c <= Error; c++ {
			if string(line) == commandNames[c] {
				f.Command = c
				return end + 1, nil
			}
		}
	} else if len(line) < longestCommandLine && bytes.IndexByte(line, 0) < 0 {
		return 0, nil
	}
	return 0, codec.Errorf(codec.CodeProtocol, "a frame starts with %q, which is not a STOMP command", line)
}

func (p *Parser) decodeHeaders(head []byte, f *Frame) (err error) {
	switch {
	case p.Version == V10: // its specification pads values, and so do its clients
		for i := range f.Headers {
			if h := &f.Headers[i]; len(h.Value) > 0 {
				if h.Value = bytes.Trim(h.Value, " \t"); h.Value == nil {
					h.Value = head[:0]
				}
			}
		}
	case p.Version == Unagreed || f.Command == Connect || f.Command == Stomp || f.Command == Connected:
	case bytes.IndexByte(head, '\\') >= 0:
		f.unescaped = slices.Grow(f.unescaped[:0], len(head))
		for i := range f.Headers {
			h := &f.Headers[i]
			h.Name, h.Value = p.unescape(h.Name, f, &err), p.unescape(h.Value, f, &err)
		}
	}
	return err
}

// unescape keeps the first failure in err.
func (p *Parser) unescape(text []byte, f *Frame, err *error) []byte {
	start := len(f.unescaped)
	for rest := text; ; {
		i := bytes.IndexByte(rest, '\\')
		switch {
		case i < 0 && len(rest) == len(text):
			return text
		case i < 0:
			f.unescaped = append(f.unescaped, rest...)
			return f.unescaped[start:]
		case i+1 == len(rest) || unescapes[p.Version][rest[i+1]] == 0:
			if *err == nil {
				*err = codec.Errorf(codec.CodeProtocol, `the header text %.80q has an escape that STOMP %v does not define; a backslash is written \\`, text, p.Version)
			}
			return text
		}
		f.unescaped = append(append(f.unescaped, rest[:i]...), unescapes[p.Version][rest[i+1]])
		rest = rest[i+2:]
	}
}

var unescapes = [...][256]byte{
	V11: {'n': '\n', 'c': ':', '\\': '\\'},
	V12: {'n': '\n', 'c': ':', '\\': '\\', 'r': '\r'},
}

// parseBody returns the frame's size, or 0 if it is incomplete.
func (p *Parser) parseBody(data []byte, f *Frame) (int, error) {
	body := data[p.bodyAt:]
	var length int
	if text := f.Get("content-length"); text != nil {
		n, ok := ParseNumber(text)
		if !ok {
			return 0, codec.Errorf(codec.CodeProtocol, "the content-length %.40q is not a number of bytes", text)
		}
		if err := codec.CheckBodySize(int(n), p.MaxBodySize); err != nil {
			return 0, err
		}
		length, f.Sized, p.size = int(n), true, p.bodyAt+int(n)+1
		if len(body) <= length {
			return 0, nil
		}
		if body[length] != 0 {
			return 0, codec.Errorf(codec.CodeProtocol, "no NUL follows the %d bytes of a frame's content-length, which counts bytes and not characters", length)
		}
	} else if length = bytes.IndexByte(body[:min(len(body), p.MaxBodySize+1)], 0); length < 0 {
		if len(body) > p.MaxBodySize {
			return 0, codec.Errorf(codec.CodeTooLarge, "a frame's body is over the limit of %d bytes", p.MaxBodySize)
		}
		return 0, nil
	}
	f.Body = body[:length:length]
	return p.bodyAt + length + 1, nil
}

// ParseNumber reads a header's decimal digits, which must fit an int64.
func ParseNumber(text []byte) (n int64, ok bool) {
	const most = 1<<63 - 1
	for _, c := range text {
		digit := int64(c - '0')
		if digit > 9 || n > most/10 || n*10 > most-digit {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(text) > 0
}
