package spillway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/route"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// lookAgain is how often a send looks whether the master that it waits for is back.
const lookAgain = 10 * time.Millisecond

type producer struct {
	lanes   [][]*lane       // by destination, then by master
	routers []*route.Router // by destination
	await   bool
	next    uint64 // the number of the next message, over all lanes
	message client.Message
	headers []driver.Header // what the message's properties hold
}

// lane sends to one destination of one master, and turns its confirms into the producer's.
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
	return newProducer(ctx, masters{b}, confirmed)
}

func newProducer(ctx context.Context, all masters, confirmed func(total, failed uint64)) (driver.Producer, error) {
	spec, confirms := &all[0].spec, driver.NewConfirms(confirmed)
	p := &producer{await: spec.AwaitConfirm, message: client.Message{NonPersistent: spec.Durability == driver.Transient}}
	p.lanes = make([][]*lane, len(spec.Destinations))
	var names []string
	for _, b := range all {
		conn, err := b.connect(ctx)
		if err != nil {
			return nil, err
		}
		for i, to := range b.destinations {
			l := &lane{confirms: confirms}
			options := []client.ProducerOption{client.OnConfirm(l.confirm)}
			if len(all) > 1 {
				options = append(options, client.FailFast())
			}
			if l.Producer, err = conn.Session().Producer(ctx, to, options...); err != nil {
				return nil, err
			}
			p.lanes[i] = append(p.lanes[i], l)
		}
		names = append(names, b.name)
	}
	for range p.lanes {
		p.routers = append(p.routers, route.New(names))
	}
	return p, nil
}

// Send goes through the batch in order, so that what it has sent is always a prefix.
func (p *producer) Send(ctx context.Context, batch *driver.Batch) (sent int, err error) {
	lanes, router := p.lanes[batch.Destination], p.routers[batch.Destination]
	for down := 0; sent < len(batch.Bodies) && err == nil; {
		master, end, keyed := p.place(batch, sent)
		l := lanes[master]
		l.expect(span{p.next, uint64(end - sent)})
		var reached int
		if reached, err = p.sendTo(ctx, l, batch, sent, end); reached < end {
			l.withdraw(uint64(end - reached))
		}
		p.next, sent = p.next+uint64(reached-sent), reached
		if errors.Is(err, client.ErrUnreachable) && !errors.Is(err, client.ErrUnconfirmed) {
			router.Skip(master)
			if down++; keyed || down%len(lanes) == 0 {
				time.Sleep(lookAgain)
			}
			err = ctx.Err()
		}
	}
	return sent, err
}

// place returns the master for a batch's messages from first up to end.
func (p *producer) place(batch *driver.Batch, first int) (master, end int, keyed bool) {
	router := p.routers[batch.Destination]
	switch {
	case len(p.lanes[batch.Destination]) == 1:
		return 0, len(batch.Bodies), false
	case batch.Keys != nil && len(batch.Keys[first]) > 0:
		return router.Home(string(batch.Keys[first])), first + 1, true
	case batch.Keys != nil:
		end = first + 1
	default:
		end = len(batch.Bodies)
	}
	if p.await {
		return router.Next(route.Run), end, false
	}
	return router.Next((end - first) * (len(batch.Bodies[first]) + route.Overhead)), end, false
}

// sendTo sends a batch's messages from first up to end, and returns how far it got.
func (p *producer) sendTo(ctx context.Context, l *lane, batch *driver.Batch, first, end int) (int, error) {
	bodies, plain := batch.Bodies[:end], batch.Keys == nil && batch.Headers == nil
	if plain {
		p.message.Group, p.message.Properties, p.headers = "", client.Properties{}, p.headers[:0]
	}
	for i := first; i < len(bodies); i++ {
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
	for _, l := range slices.Concat(p.lanes...) {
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

// withdraw takes back the last messages of expect, which were not sent.
func (l *lane) withdraw(count uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.unanswered) - 1
	if l.unanswered[last].count -= count; l.unanswered[last].count == 0 {
		l.unanswered = l.unanswered[:last]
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
