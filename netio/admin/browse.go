package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/internal/jsonline"
)

const (
	maxShownBody = 16 << 10
	maxPageSize  = 1 << 20
)

// browser is the [engine.Sink] of a request.
type browser struct {
	from codec.Destination
	skip int
	// show borrows a message that hold keeps, and reports whether it wants another.
	show func(m *codec.Message, hold engine.Hold) bool
	full bool
	err  error
}

func (b *browser) Full() bool { return b.full }

func (b *browser) Deliver(d engine.Delivery) {
	defer d.Hold.Release()
	if b.skip >= d.Count {
		b.skip -= d.Count
		return
	}
	var decoder codec.Decoder
	decoder.Reset(&d.Delivery, b.from)
	for i := 0; i < d.Count && !b.full; i++ {
		var m codec.Message
		if b.err = decoder.Next(&m); b.err != nil {
			b.full = true
		} else if i >= b.skip {
			b.full = !b.show(&m, d.Hold)
		}
	}
	b.skip = 0
}

var errEnd = &codec.Error{Code: codec.CodeEnd}

// scan runs b over the queue that the request names.
func (q *request) scan(selector string, b *browser) (err error) {
	if b.from, err = q.name(); err != nil {
		return err
	}
	if _, err := q.engine.Describe(q.access, b.from); err != nil { // a consumer would create it
		return err
	}
	return q.asClient(func(c *engine.Client) error {
		consumer, err := c.NewConsumer(engine.ConsumerOptions{From: b.from, Selector: selector, Browse: true}, q.wake)
		if err != nil {
			return err
		}
		defer consumer.Close(0)
		consumer.Grant(math.MaxInt64/2, math.MaxInt64/2)
		return q.await(c, "the queue to be read", func() (bool, error) {
			err := consumer.Dispatch(b)
			if b.full || errors.Is(err, errEnd) {
				return true, b.err
			}
			return false, err
		})
	})
}

type shownMessage struct {
	Size    int             `json:"size"`
	Cut     bool            `json:"cut"`
	Message json.RawMessage `json:"message"`
}

func (q *request) browse() (any, error) {
	offset, limit, err := q.page()
	if err != nil {
		return nil, err
	}
	var encoder jsonline.Encoder
	var size int
	var more bool
	var noMemory error
	page := []shownMessage{}
	err = q.scan(q.query.Get("selector"), &browser{skip: offset, show: func(m *codec.Message, _ engine.Hold) bool {
		if more = len(page) == limit || size >= maxPageSize; more {
			return false
		}
		whole := len(m.Body)
		m.Body = cut(m.Body)
		line := encoder.Encode(m)
		if noMemory = q.reserve(2 * int64(len(line))); noMemory != nil { // the answer is a second copy
			more = true
			return false
		}
		page, size = append(page, shownMessage{whole, len(m.Body) < whole, bytes.Clone(line)}), size+len(line)
		return true
	}})
	if err == nil && len(page) == 0 {
		err = noMemory
	}
	return map[string]any{"more": more, "messages": page}, err
}

// cut shortens a long body, between characters if it is text.
func cut(body []byte) []byte {
	if len(body) <= maxShownBody {
		return body
	}
	end := maxShownBody
	for end > maxShownBody-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end--
	}
	return body[:end]
}

func (q *request) body() (any, error) {
	id := q.query.Get("id")
	var body []byte
	var kept engine.Hold
	defer func() { kept.Release() }()
	b := &browser{show: func(m *codec.Message, hold engine.Hold) bool {
		body, kept = m.Body, hold.Another()
		return false
	}}
	if err := q.scan("JMSMessageID = '"+strings.ReplaceAll(id, "'", "''")+"'", b); err != nil {
		return nil, err
	}
	if !b.full {
		return nil, codec.Errorf(codec.CodeNotFound, "%v has no message with the id %.80q", b.from, id)
	}
	h := q.w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", "attachment")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = q.w.Write(body) // the client has left
	return nil, nil
}
