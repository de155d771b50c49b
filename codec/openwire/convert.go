package openwire

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
)

// Converter turns Java's messages into native ones. Its zero value is ready, and
// connections may share it.
type Converter struct {
	out  []byte // all that a view cannot alias from the frame, end to end
	text []byte // one string on its way there
	lost standIns

	compressed bytes.Reader
	inflater   io.ReadCloser
	inflated   bytes.Buffer
}

// Convert sets all of v from m, but for ReplyTo. v aliases m's frame, the decoder
// and the converter, until their next use. An error is a [*codec.Error] of code
// invalid_message or too_large, and costs only this message.
func (c *Converter) Convert(v *codec.View, m *Message, maxBodySize int) error {
	c.out, c.lost = c.out[:0], standIns{units: c.lost.units[:0]}
	*v = codec.View{Expiry: microseconds(m.Expiration)}
	v.Origin.Timestamp, v.Origin.Timed = microseconds(m.Timestamp), true
	if m.ID.Present {
		v.Origin.ID = c.keep(m.ID.appendText(c.out))
		if !utf8.Valid(v.Origin.ID) {
			return codec.Errorf(codec.CodeInvalidMessage, "message id %.80q is not UTF-8", v.Origin.ID)
		}
	}
	e := extra{groupSequence: m.GroupSequence, userID: m.UserID, blobURL: m.BlobURL, blobMIMEType: m.BlobMIMEType}
	e.set(isBlob, m.Type == TypeBlobMessage)
	e.set(blobDeletedByBroker, m.BlobDeletedByBroker)

	// Text is taken in the order of the wire, in which stand-ins are restored.
	v.Group = c.header(m.Group, &e, emptyGroup)
	v.CorrelationID = c.header(m.CorrelationID, &e, emptyCorrelationID)
	v.Type = c.header(m.JMSType, &e, emptyType)
	if err := c.body(v, m, &e, maxBodySize); err != nil {
		return refusal(fmt.Sprintf("%v body", m.Type), err)
	}
	if err := c.properties(v, m.Properties); err != nil {
		return refusal("properties", err)
	}
	e.standIns = c.lost.units[:c.lost.needed]
	v.Origin.Extra = c.keep(e.append(c.out))
	return v.CheckLimits()
}

// Release lets go of the memory that a large message took. Call it once v is done with.
func (c *Converter) Release() {
	const worthKeeping = 1 << 20
	if c.compressed.Reset(nil); cap(c.out)+cap(c.text)+cap(c.lost.units)+c.inflated.Cap() > worthKeeping {
		c.out, c.text, c.lost, c.inflated = nil, nil, standIns{}, bytes.Buffer{}
	}
}

func refusal(part string, err error) error {
	if e := codec.AsError(err); e.Code == codec.CodeTooLarge {
		return e
	}
	return codec.Errorf(codec.CodeInvalidMessage, "bad %s: %v", part, err)
}

// microseconds holds a far time at the end of the range, lest it wrap into the past.
func microseconds(ms int64) int64 { return min(max(ms, math.MinInt64/1000), math.MaxInt64/1000) * 1000 }

// keep takes c.out extended, and returns the extension, or nil for none.
func (c *Converter) keep(extended []byte) []byte {
	start := len(c.out)
	if c.out = extended; start == len(extended) {
		return nil
	}
	return extended[start:len(extended):len(extended)]
}

// native returns Java's s as UTF-8.
func (c *Converter) native(s []byte) ([]byte, error) {
	if isNative(s) {
		return s, nil
	}
	b, err := appendFromJava(c.out, s, &c.lost)
	return c.keep(b), err
}

func (c *Converter) header(s []byte, e *extra, empty extraFlags) []byte {
	if len(s) == 0 {
		e.set(empty, s != nil)
		return nil
	}
	s, _ = c.native(s) // the decoder has checked it
	return s
}

func (c *Converter) properties(v *codec.View, marshalled []byte) error {
	if len(marshalled) == 0 {
		return nil
	}
	if len(marshalled) > codec.MaxHeaderSize {
		return codec.Errorf(codec.CodeTooLarge, "properties of %d bytes are over the limit of %d", len(marshalled), codec.MaxHeaderSize)
	}
	b, err := c.appendMap(c.out, marshalled)
	if err != nil {
		return err
	}
	encoded := c.keep(b)
	if codec.EncodedProperties(encoded).Len() > 0 {
		v.Properties = encoded
	}
	return nil
}

// textLengthSize is what a text's content has beyond the text.
const textLengthSize = 4

func (c *Converter) body(v *codec.View, m *Message, e *extra, limit int) (err error) {
	if m.Type == TypeBlobMessage && len(m.BlobURL) > 0 && isNative(m.BlobURL) {
		// Other protocols have no blobs, and can only be told where it is.
		v.Kind, v.Body = codec.TextBody, m.BlobURL
		return codec.CheckBodySize(len(v.Body), limit)
	}
	if m.Type == TypeMessage || m.Type == TypeBlobMessage {
		v.Kind = codec.NoBody
		return nil
	}
	content := m.Content
	if m.Compressed && len(content) > 0 {
		if content, err = c.inflate(m, limit); err != nil {
			return err
		}
	}
	var b []byte
	switch m.Type {
	case TypeTextMessage:
		v.Kind = codec.TextBody
		v.Body, err = c.textBody(content, e)
	case TypeMapMessage:
		b, err = c.appendMap(c.out, content)
		v.Kind, v.Body = codec.MapBody, c.keep(b)
	case TypeStreamMessage:
		b, err = c.appendStream(c.out, content)
		v.Kind, v.Body = codec.StreamBody, c.keep(b)
	case TypeObjectMessage:
		v.Kind, v.Body = codec.JavaObjectBody, content
	default:
		v.Body = content
	}
	if err != nil {
		return err
	}
	return codec.CheckBodySize(len(v.Body), limit)
}

func (c *Converter) textBody(content []byte, e *extra) ([]byte, error) {
	r := reader{rest: content}
	switch size := int(r.int32()); {
	case len(content) == 0 || size < 0 && len(r.rest) == 0:
		e.set(nullText, true)
		return nil, nil
	case r.err != nil:
		return nil, r.err
	case size != len(r.rest):
		return nil, fmt.Errorf("it gives a length of %d where %d bytes remain", size, len(r.rest))
	}
	return c.native(r.rest)
}

// inflate takes memory as bytes come out, not by what the sender claims.
func (c *Converter) inflate(m *Message, limit int) (content []byte, err error) {
	r := reader{rest: m.Content}
	most, exact := limit+textLengthSize+1, m.Type == TypeBytesMessage
	if exact {
		// Java may have compressed the rest of its buffer too, and reads only this much.
		if most = int(r.int32()); most < 0 || r.err != nil {
			return nil, errors.New("it does not start with its inflated size")
		}
		if err := codec.CheckBodySize(most, limit); err != nil {
			return nil, err
		}
	}
	// A large body is measured first, so that its buffer is made once, or not at all.
	const small = 256 << 10
	c.inflated.Reset()
	size, err := c.inflateTo(&c.inflated, r.rest, min(most, small))
	if err == nil && size == small {
		if size, err = c.inflateTo(io.Discard, r.rest, most); err == nil && exact == (size == most) {
			c.inflated.Reset()
			c.inflated.Grow(size + bytes.MinRead)
			_, err = c.inflateTo(&c.inflated, r.rest, most)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("it does not inflate: %w", err)
	case exact && size < most:
		return nil, fmt.Errorf("it inflates to %d bytes, not the %d that it claims", size, most)
	case !exact && size == most:
		return nil, codec.Errorf(codec.CodeTooLarge, "a compressed message body inflates past the broker's limit of %d bytes", limit)
	}
	return c.inflated.Bytes(), nil
}

func (c *Converter) inflateTo(w io.Writer, compressed []byte, most int) (size int, err error) {
	if c.compressed.Reset(compressed); c.inflater == nil {
		c.inflater, err = zlib.NewReader(&c.compressed)
	} else {
		err = c.inflater.(zlib.Resetter).Reset(&c.compressed, nil)
	}
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(w, io.LimitReader(c.inflater, int64(most)))
	return int(n), err
}
