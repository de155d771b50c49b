package spillway

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

type producer struct {
	lanes   []*lane // by destination
	await   bool
	next    uint64 // the number of the next message, over all lanes
	message client.Message
	headers []driver.Header // what the message's properties hold
}

// lane sends to one destination, and turns its confirms into the producer's.
type lane struct {
	*client.Producer
	confirms *driver.Confirms
	sent     uint64

	mu                sync.Mutex
	confirmed, failed uint64
	unanswered        []span // oldest first
}

// span is messages that follow each other in the producer's numbering.
type span struct{ first, count uint64 }

func (b *broker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{await: b.spec.AwaitConfirm, message: client.Message{NonPersistent: b.spec.Durability == driver.Transient}}
	session, confirms := conn.Session(), driver.NewConfirms(confirmed)
	for _, to := range b.destinations {
		l := &lane{confirms: confirms}
		if l.Producer, err = session.Producer(ctx, to, client.OnConfirm(l.confirm)); err != nil {
			return nil, err
		}
		p.lanes = append(p.lanes, l)
	}
	return p, nil
}

func (p *producer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	l, bodies := p.lanes[batch.Destination], batch.Bodies
	l.expect(span{p.next, uint64(len(bodies))})
	p.next += uint64(len(bodies))
	plain := batch.Keys == nil && batch.Headers == nil
	if plain {
		p.message.Group, p.message.Properties, p.headers = "", client.Properties{}, p.headers[:0]
	}
	for i := 0; i < len(bodies); i++ {
		if p.message.Body = bodies[i]; !plain {
			p.label(batch, i)
		}
		var err error
		if p.await {
			err = l.Send(ctx, &p.message)
		} else {
			err = l.SendAsync(ctx, &p.message)
		}
		switch {
		case err == nil:
			l.sent++
		case p.await && errors.Is(err, client.ErrUnconfirmed):
			return i + 1, err
		case !refusal(err):
			return i, err
		default:
			if earlier, err := l.flush(ctx); err != nil {
				return i, err
			} else if earlier > 0 {
				i-- // the refusal was of those, and this one has yet to be tried
			} else {
				l.sent++
				l.failRest()
			}
		}
	}
	return len(bodies), nil
}

func (p *producer) label(batch *driver.Batch, i int) {
	if batch.Keys != nil {
		p.message.Group = string(batch.Keys[i])
	}
	if batch.Headers != nil && !slices.Equal(p.headers, batch.Headers[i]) {
		p.headers, p.message.Properties = append(p.headers[:0], batch.Headers[i]...), client.Properties{}
		for _, h := range p.headers {
			p.message.Properties.Set(h.Name, h.Value)
		}
	}
}

func (p *producer) Flush(ctx context.Context) error {
	for _, l := range p.lanes {
		if _, err := l.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// refusal reports whether the broker turned messages down and the producer can go on.
func refusal(err error) bool {
	return (errors.Is(err, client.ErrFull) || errors.Is(err, client.ErrStorage)) && !errors.Is(err, client.ErrUnconfirmed)
}

// flush waits for the broker's answers, and returns how many were refusals.
func (l *lane) flush(ctx context.Context) (uint64, error) {
	if err := l.Flush(ctx); err != nil && !refusal(err) {
		return 0, err
	}
	return l.failRest(), nil
}

func (l *lane) expect(s span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.unanswered) - 1; n >= 0 && l.unanswered[n].first+l.unanswered[n].count == s.first {
		l.unanswered[n].count += s.count
	} else if s.count > 0 {
		l.unanswered = append(l.unanswered, s)
	}
}

func (l *lane) confirm(total uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answer(total-l.confirmed, 0)
	l.confirmed = total
}

// failRest fails what is sent and not confirmed, and returns how many that is.
func (l *lane) failRest() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := l.sent - l.confirmed - l.failed
	l.answer(rest, rest)
	l.failed += rest
	return rest
}

// answer settles the oldest messages, of which all or none have failed. The caller holds mu.
func (l *lane) answer(count, failed uint64) {
	done := 0
	for count > 0 {
		s := &l.unanswered[done]
		n := min(count, s.count)
		l.confirms.Answer(s.first, n, min(n, failed))
		if s.first, s.count, count = s.first+n, s.count-n, count-n; s.count == 0 {
			done++
		}
	}
	l.unanswered = slices.Delete(l.unanswered, 0, done)
}
