package codec

import (
	"cmp"
	"encoding/binary"
	"io"
)

// Frame is one frame of the native protocol.
type Frame struct {
	Type    FrameType
	Payload []byte
}

// Splitter cuts a byte stream into frames, however the stream is divided. It
// copies a payload only when that arrives in parts or is kept, and then once.
// The zero value needs only its Admit.
type Splitter struct {
	// Admit sees each frame's type and payload size before anything is
	// allocated for it. An error ends the stream.
	Admit func(t FrameType, size int) error

	header     [FrameHeaderSize]byte
	headerSize int     // how much of header has arrived
	size       int     // of the payload, once the header is whole
	gathered   *Buffer // the payload so far, if it came in parts
	refusal    error   // from Admit
}

// Feed calls handle for each frame that data completes. A payload is valid
// only during that call, unless the handler calls [Splitter.Keep].
func (s *Splitter) Feed(data []byte, handle func(Frame) error) error {
	if s.refusal != nil {
		return s.refusal
	}
	for len(data) > 0 {
		if s.headerSize < FrameHeaderSize {
			n := copy(s.header[s.headerSize:], data)
			data = data[n:]
			if s.headerSize += n; s.headerSize < FrameHeaderSize {
				return nil
			}
			s.size = int(binary.BigEndian.Uint32(s.header[:]))
			if err := s.Admit(FrameType(s.header[4]), s.size); err != nil {
				s.refusal = err
				return err
			}
		}
		var payload []byte
		if s.gathered == nil && len(data) >= s.size {
			payload, data = data[:s.size], data[s.size:]
		} else {
			if s.gathered == nil {
				s.gathered = GetBuffer(s.size)
			}
			n := min(len(data), len(s.missing()))
			s.gathered.B, data = append(s.gathered.B, data[:n]...), data[n:]
			if payload = s.gathered.B; len(payload) < s.size {
				return nil
			}
		}
		if err := s.finish(payload, handle); err != nil {
			return err
		}
	}
	return nil
}

// missing returns the part of the gathered payload that has yet to arrive.
func (s *Splitter) missing() []byte {
	if s.gathered == nil {
		return nil
	}
	return s.gathered.B[len(s.gathered.B):s.size]
}

func (s *Splitter) finish(payload []byte, handle func(Frame) error) error {
	err := handle(Frame{FrameType(s.header[4]), payload})
	s.Reset()
	return err
}

// ReadOnce reads r once, and calls handle as [Splitter.Feed] does. The rest of
// a large payload goes straight to its own buffer, not through scratch.
func (s *Splitter) ReadOnce(r io.Reader, scratch []byte, handle func(Frame) error) error {
	missing := s.missing()
	if len(missing) < len(scratch) {
		n, err := r.Read(scratch)
		return cmp.Or(s.Feed(scratch[:n], handle), err)
	}
	n, err := r.Read(missing)
	s.gathered.B = s.gathered.B[:len(s.gathered.B)+n]
	if n == len(missing) {
		return cmp.Or(s.finish(s.gathered.B, handle), err)
	}
	return err
}

// Keep makes tail, the end of the payload being handled, outlive the handler.
// It returns those bytes and the buffer that holds them, which the caller owns.
func (s *Splitter) Keep(tail []byte) ([]byte, *Buffer) {
	if buf := s.gathered; buf != nil {
		s.gathered = nil
		return tail, buf
	}
	buf := GetBuffer(len(tail))
	buf.B = append(buf.B, tail...)
	return buf.B, buf
}

// Reset drops any partial frame, and starts a new stream.
func (s *Splitter) Reset() {
	if s.gathered != nil {
		PutBuffer(s.gathered)
	}
	s.gathered, s.headerSize, s.refusal = nil, 0, nil
}
