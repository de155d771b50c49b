package loadgen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	// grain is how far apart the due times of a paced cohort may lie. All its
	// messages carry the earliest, which can only overstate latency.
	grain = 4 * time.Microsecond

	// maxClaim is the most messages that a producer takes in one turn.
	maxClaim = 256

	// inFlightPoll is how often a producer at the in-flight bound looks again.
	// It is short beside the time that consumers need to empty the bound.
	inFlightPoll = time.Millisecond

	// messageOverhead stands for a broker's framing in the in-flight bound.
	messageOverhead = 64
)

// messagesPerReading is how many messages may share one reading of the clock:
// as many as can be copied in a few microseconds.
func messagesPerReading(size int64) int64 { return min(max(64<<10/size, 1), 64) }

// producer sends on one connection, from one goroutine.
type producer struct {
	run      *run
	conn     driver.Producer
	payloads payloads
	batch    driver.Batch
	nextID   messageID
	cohorts  []cohort // of the batch being sent

	sent, confirmed atomic.Int64

	mu          sync.Mutex
	unconfirmed []cohort // oldest first, from head; the client's window bounds it
	head        int
}

func (p *producer) produce(ctx context.Context) error {
	for _, ph := range p.run.phases {
		play := p.follow
		if ph.From == Max {
			play = p.flood
		}
		if more, err := play(ctx, ph); err != nil {
			return err
		} else if !more {
			break
		}
	}
	return p.conn.Flush(ctx)
}

func (p *producer) batchLimit(limit int64) int64 {
	if p.run.scenario.AwaitConfirm {
		return 1
	}
	return min(limit, int64(len(p.payloads.bodies)))
}

// follow sends a share of a paced phase, and reports whether sending goes on.
func (p *producer) follow(ctx context.Context, ph *phase) (more bool, err error) {
	r := p.run
	limit := p.batchLimit(maxClaim)
	for !r.quotaSpent() {
		c, err := r.pacer.next(ctx, ph, limit)
		if err != nil || c.count == 0 {
			return true, err
		}
		if c.at > r.scheduleEnd+r.scenario.Patience {
			break
		}
		p.cohorts = p.cohorts[:0]
		for k, end := c.first, c.first+r.takeQuota(c.count); k < end; {
			due := ph.schedule.dueAt(k)
			count := min(max(ph.schedule.dueBy(due+grain), k+1), end) - k
			p.cohorts = append(p.cohorts, cohort{count: count, due: due})
			k += count
		}
		r.sendLag.record(c.at, p.cohorts)
		if err := p.send(ctx); err != nil {
			return false, err
		}
	}
	return false, nil
}

// flood sends as fast as the target takes messages, and reports whether sending
// goes on. A batch is due when the producer is ready to send its first message.
func (p *producer) flood(ctx context.Context, ph *phase) (more bool, err error) {
	r := p.run
	limit := p.batchLimit(messagesPerReading(r.scenario.Size))
	for !r.quotaSpent() {
		now := r.clock.now()
		if err := ctx.Err(); err != nil || now >= ph.end {
			return true, err
		}
		if r.tooMuchInFlight() {
			r.heldBack.Store(true)
			time.Sleep(inFlightPoll)
			continue
		}
		p.cohorts = append(p.cohorts[:0], cohort{count: r.takeQuota(limit), due: now})
		if err := p.send(ctx); err != nil {
			return false, err
		}
	}
	return false, nil
}

// send sends p.cohorts as one batch.
func (p *producer) send(ctx context.Context) error {
	var count int64
	for _, c := range p.cohorts {
		count += c.count
	}
	if count == 0 {
		return nil
	}
	bodies := p.payloads.take(count)
	id, rest := p.nextID, bodies
	for _, c := range p.cohorts {
		for _, body := range rest[:c.count] {
			putHeader(body, id, c.due)
			id++
		}
		rest = rest[c.count:]
	}
	p.nextID = id

	if p.run.info.Confirms {
		p.mu.Lock()
		p.unconfirmed = append(p.unconfirmed, p.cohorts...)
		p.mu.Unlock()
	}
	p.batch.Bodies = bodies
	sent, err := p.conn.Send(ctx, &p.batch)
	p.sent.Add(int64(sent))
	if err != nil && sent < len(bodies) && ctx.Err() == nil {
		p.run.refused.Add(1)
	}
	return err
}

// confirm takes the total that the target has confirmed, on the driver's goroutine.
func (p *producer) confirm(total, _ uint64) {
	now := p.run.clock.now()
	p.mu.Lock()
	defer p.mu.Unlock()

	left, end := int64(total)-p.confirmed.Load(), p.head
	for ; end < len(p.unconfirmed) && p.unconfirmed[end].count <= left; end++ {
		left -= p.unconfirmed[end].count
	}
	p.run.confirmLatency.record(now, p.unconfirmed[p.head:end])
	if left > 0 && end < len(p.unconfirmed) {
		split := &p.unconfirmed[end]
		split.count -= left
		p.run.confirmLatency.record(now, []cohort{{count: left, due: split.due}})
	}
	if p.head = end; p.head > len(p.unconfirmed)/2 {
		p.unconfirmed, p.head = append(p.unconfirmed[:0], p.unconfirmed[p.head:]...), 0
	}
	p.confirmed.Store(int64(total))
}

// accepted is how many of the producer's messages the target must deliver.
func (p *producer) accepted() int64 {
	if p.run.info.Confirms {
		return p.confirmed.Load()
	}
	return p.sent.Load()
}
