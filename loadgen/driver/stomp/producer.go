package stomp

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// writeSize ends a write, so that a batch of large messages is not copied whole.
const writeSize = 256 << 10

// sender writes SEND frames.
type sender struct {
	*connection
	starts [][]byte // of a frame to each destination
	out    []byte
}

func (b *broker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	c, err := b.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	s := &sender{connection: c}
	for i := range b.spec.Destinations {
		name, routingType := b.destination(i)
		s.starts = append(s.starts, appendHeaders(stomp.AppendCommand(nil, stomp.Send), stomp.V12,
			"destination", name, "destination-type", routingType, "persistent", strconv.FormatBool(b.persistent())))
	}
	switch {
	case b.spec.AwaitConfirm:
		return &driver.Batcher{Write: s.sendOne, Confirmed: confirmed, Await: true}, nil
	case b.transaction > 0:
		return &driver.Batcher{Write: s.commit, Confirmed: confirmed, Limit: b.transaction}, nil
	}
	p := &pipeline{sender: s, confirms: driver.NewConfirms(confirmed), window: uint64(b.window), each: b.persistent()}
	var fail context.CancelCauseFunc
	p.alive, fail = context.WithCancelCause(context.Background())
	b.readers.Go(func() {
		fail(p.readReceipts())
		c.Close() // which ends a write that the broker will never read
	})
	return p, nil
}

// add appends a frame. extra is whole header lines.
func (s *sender) add(m driver.Message, extra []byte) error {
	b := append(append(s.out, s.starts[m.Destination]...), extra...)
	b = stomp.AppendNumber(b, "content-length", int64(len(m.Body)))
	if m.Key != nil {
		b = stomp.AppendHeader(b, stomp.V12, "JMSXGroupID", m.Key)
	}
	for _, h := range m.Headers {
		switch h.Name {
		case "destination", "persistent", "content-length", "receipt", "transaction":
			return fmt.Errorf("a message cannot have the header %q, which STOMP uses", h.Name)
		}
		b = stomp.AppendHeader(b, stomp.V12, h.Name, h.Value)
	}
	s.out = stomp.AppendBody(b, m.Body)
	return nil
}

func (s *sender) write() error {
	_, err := s.Write(s.out)
	s.out = s.out[:0]
	return err
}

// roundTrip reads even if the write has failed, since the broker may have said why.
func (s *sender) roundTrip() error {
	_ = s.write()
	return s.await(stomp.Receipt, nil)
}

func (s *sender) sendOne(messages []driver.Message) (failed int, err error) {
	if err := s.add(messages[0], []byte("receipt:0\n")); err != nil {
		return 0, err
	}
	return 0, s.roundTrip()
}

func (s *sender) commit(messages []driver.Message) (failed int, err error) {
	s.out = appendFrame(s.out, stomp.Begin, stomp.V12, "transaction", "t")
	for _, m := range messages {
		if err := s.add(m, []byte("transaction:t\n")); err != nil {
			return 0, err
		}
	}
	s.out = appendFrame(s.out, stomp.Commit, stomp.V12, "transaction", "t", "receipt", "0")
	return 0, s.roundTrip()
}

// pipeline sends ahead of its receipts. A receipt says that earlier frames have
// arrived, and not that they are stored, so a persistent message has its own.
// Its id is FIRST, or FIRST+COUNT, in messages from 0.
type pipeline struct {
	*sender
	confirms *driver.Confirms
	alive    context.Context // until the reader has failed
	window   uint64
	each     bool

	sent, asked uint64 // asked: how many a receipt will answer for
	allowed     uint64 // how many may be sent without looking at the window
	receipt     []byte
}

func (p *pipeline) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	written := 0
	for i, body := range batch.Bodies {
		if p.sent == p.allowed {
			step := max(p.window/8, 1)
			if err := p.wait(ctx, max(p.sent+step, p.window)-p.window); err != nil {
				return i, err
			}
			p.allowed += step
		}
		p.sent++
		last := i == len(batch.Bodies)-1 || p.sent == p.allowed || len(p.out)+len(body) >= writeSize
		if p.receipt = p.receipt[:0]; p.each || last {
			p.askForReceipt()
		}
		if err := p.add(batch.Message(i), p.receipt); err != nil {
			return written, err
		}
		if !last {
			continue
		}
		if written = i + 1; p.write() != nil {
			<-p.alive.Done() // the reader has the broker's reason
			return written, context.Cause(p.alive)
		}
	}
	return len(batch.Bodies), nil
}

func (p *pipeline) askForReceipt() {
	p.receipt = strconv.AppendUint(append(p.receipt, "receipt:"...), p.asked, 10)
	if count := p.sent - p.asked; count > 1 {
		p.receipt = strconv.AppendUint(append(p.receipt, '+'), count, 10)
	}
	p.receipt, p.asked = append(p.receipt, '\n'), p.sent
}

func (p *pipeline) Flush(ctx context.Context) error { return p.wait(ctx, p.sent) }

func (p *pipeline) wait(ctx context.Context, answered uint64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.alive, func() { cancel(context.Cause(p.alive)) })()
	return p.confirms.Wait(ctx, answered)
}

// readReceipts reports each run of consecutive receipts in a read as one.
func (p *pipeline) readReceipts() error {
	var from, to uint64
	report := func() {
		if to > from {
			p.confirms.Answer(from, to-from, 0)
		}
		from = to
	}
	defer report()
	for {
		whole, err := p.next()
		if err == nil && !whole {
			report()
			err = p.fill()
		}
		if err != nil {
			return err
		}
		if !whole {
			continue
		}
		id := p.frame.Get("receipt-id")
		firstText, countText, several := bytes.Cut(id, []byte("+"))
		first, ok := stomp.ParseNumber(firstText)
		count := int64(1)
		if several && ok {
			count, ok = stomp.ParseNumber(countText)
		}
		if !ok {
			return fmt.Errorf("the broker sent a %v frame with the receipt-id %.40q, which was not asked for", p.frame.Command, id)
		}
		if uint64(first) != to {
			report()
			from = uint64(first)
		}
		to = uint64(first + count)
	}
}
