package admin

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"mime"
	"time"
	"unicode/utf8"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/internal/jsonline"
)

const (
	maxBatchSize = 64 << 10
	// What a byte of a request takes from the memory budget, of which one request
	// may have a quarter.
	rawCost  = 2
	jsonCost = 16
)

// send publishes in a transaction, so that a request that fails can be repeated.
func (q *request) send() (any, error) {
	name, err := q.name()
	if err != nil {
		return nil, err
	}
	// Whoever may not send must not take memory for a body either.
	if err := q.asClient(func(c *engine.Client) error { return c.CheckSend(name) }); err != nil {
		return nil, err
	}
	mediaType, _, _ := mime.ParseMediaType(q.http.Header.Get("Content-Type"))
	isJSON := mediaType == "application/x-ndjson"
	data, err := q.readBody(isJSON)
	if err != nil {
		return nil, err
	}
	s := &sender{request: q}
	rand.Read(s.envelope.First.Stream[:])
	err = q.asClient(func(c *engine.Client) (err error) {
		tx := c.NewTransaction()
		s.client = c
		if s.producer, err = c.NewProducer(name, tx, q.wake); err != nil {
			return err
		}
		defer s.producer.Close()
		defer tx.Rollback()
		switch {
		case isJSON:
			err = s.addLines(data)
		case mediaType != "application/octet-stream" && utf8.Valid(data):
			err = s.add(&codec.Message{Body: data, Kind: codec.TextBody})
		default:
			err = s.add(codec.Bytes(data))
		}
		if err != nil {
			return err
		}
		return s.commit(tx)
	})
	return map[string]uint64{"sent": s.envelope.First.Seq}, err
}

func (q *request) readBody(isJSON bool) ([]byte, error) {
	body := &upload{request: q, cost: rawCost, limit: min(q.engine.MemoryLimit()/4/rawCost, int64(q.engine.MaxBodySize()))}
	if isJSON {
		body.cost, body.limit = jsonCost, q.engine.MemoryLimit()/4/jsonCost
	}
	if q.http.ContentLength > body.limit {
		return nil, body.tooLarge()
	}
	return io.ReadAll(body)
}

// upload reads a request's body, and pays for it as it comes.
type upload struct {
	*request
	cost, limit, size int64
}

func (u *upload) tooLarge() error {
	return codec.Errorf(codec.CodeTooLarge, "the body of such a request may be at most %d bytes", u.limit)
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.http.Body.Read(p)
	if u.size += int64(n); u.size > u.limit {
		return 0, u.tooLarge()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, codec.Errorf(codec.CodeProtocol, "cannot read the request's body: %v", err)
	}
	return n, cmp.Or(u.reserve(int64(n)*u.cost), err)
}

// sender gathers a request's messages into batches.
type sender struct {
	*request
	client   *engine.Client
	producer *engine.Producer
	envelope codec.Envelope
	batch    *codec.Buffer // nil if none is open

	confirmed uint64
}

func (s *sender) addLines(data []byte) error {
	var decoder jsonline.Decoder
	number := 0
	for line := range bytes.Lines(data) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var m codec.Message
		if err := decoder.Decode(line, &m); err != nil {
			return codec.Errorf(codec.CodeInvalidMessage, "line %d: %v", number, err)
		}
		if err := s.add(&m); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) add(m *codec.Message) error {
	headers, err := codec.EncodeHeaders(nil, m)
	if err = cmp.Or(err, codec.CheckBodySize(len(m.Body), s.engine.MaxBodySize())); err != nil {
		return err
	}
	e, size := &s.envelope, codec.MessageSize(m.Body, headers)
	if s.batch != nil && (e.Priority != m.Priority || e.Persistent == m.NonPersistent || len(s.batch.B)+size > maxBatchSize) {
		if err := s.publish(); err != nil {
			return err
		}
	}
	if s.batch == nil {
		s.batch, e.Timestamp, e.Priority, e.Persistent = codec.GetBuffer(size), time.Now().UnixMicro(), m.Priority, !m.NonPersistent
	}
	s.batch.B = codec.AppendMessage(s.batch.B, m.Body, headers)
	e.Count++
	return nil
}

func (s *sender) publish() error {
	if s.batch == nil {
		return nil
	}
	if cost := len(s.batch.B) + codec.BatchOverhead; s.producer.Credit() < cost {
		if err := s.producer.Want(int64(cost), 0); err != nil {
			return err
		}
		if err := s.awaitRoom(func() bool { return s.producer.Credit() >= cost }); err != nil {
			return err
		}
	}
	e, batch := s.envelope, s.batch
	s.batch, s.envelope.First.Seq, s.envelope.Count = nil, e.First.Seq+uint64(e.Count), 0
	return s.producer.Publish(&e, batch.B, batch)
}

func (s *sender) awaitRoom(enough func() bool) error {
	return s.await(s.client, "room; nothing was sent", func() (bool, error) {
		progress := s.producer.Poll()
		if refusal := cmp.Or(progress.Rejection, progress.Refusal); refusal != nil {
			return false, refusal
		}
		s.confirmed = progress.Confirmed
		return enough(), nil
	})
}

func (s *sender) commit(tx *engine.Transaction) error {
	if err := s.publish(); err != nil {
		return err
	}
	// A queue at its maximum length may hold batches back, or refuse them.
	if err := s.awaitRoom(func() bool { return s.confirmed == s.envelope.First.Seq }); err != nil {
		return err
	}
	return s.awaitFinal(func(done func(error)) { tx.Commit(engine.Mark{}, done) })
}
