package loadgen

import (
	"context"
	"slices"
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
	composer *composer
	cohorts  []cohort // of the batch being sent

	sent, confirmed, failed atomic.Int64

	mu          sync.Mutex
	unconfirmed []cohort // oldest first, from head; the client's window bounds it
	head        int
}

func (p *producer) produce(ctx context.Context) error {
	for _, ph := range p.run.phases {
		play := p.follow
		if ph.floods() {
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
	return min(limit, cycleLength(p.run.design.mean, p.run.scenario.Producers))
}

// follow sends a share of a paced phase, and reports whether sending goes on.
func (p *producer) follow(ctx context.Context, ph *phase) (more bool, err error) {
	r := p.run
	limit := p.batchLimit(maxClaim)
	for !r.quotaSpent() {
		var now time.Duration
		p.cohorts, now, err = r.pacer.next(ctx, ph, limit, p.cohorts[:0])
		if err != nil || len(p.cohorts) == 0 {
			return true, err
		}
		if now > r.scheduleEnd+r.scenario.Patience {
			break
		}
		allowed := r.takeQuota(countOf(p.cohorts))
		for i := range p.cohorts {
			p.cohorts[i].count = min(p.cohorts[i].count, allowed)
			if allowed -= p.cohorts[i].count; allowed == 0 {
				p.cohorts = p.cohorts[:i+1]
				break
			}
		}
		r.sendLag.record(now, p.cohorts)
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
	limit := p.batchLimit(messagesPerReading(r.design.mean))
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

func countOf(cohorts []cohort) (count int64) {
	for _, c := range cohorts {
		count += c.count
	}
	return count
}

// send sends p.cohorts as one batch.
func (p *producer) send(ctx context.Context) error {
	count := countOf(p.cohorts)
	if count == 0 {
		return nil
	}
	batch := p.composer.compose(p.cohorts, count)
	if p.run.info.Confirms {
		p.mu.Lock()
		p.unconfirmed = append(p.unconfirmed, p.cohorts...)
		p.mu.Unlock()
	}
	sent, err := p.conn.Send(ctx, batch)
	p.sent.Add(int64(sent))
	if unsent := count - int64(sent); err != nil && unsent > 0 {
		p.composer.nextIDs[batch.Destination] -= messageID(unsent)
		if ctx.Err() == nil {
			p.run.refused.Add(1)
		}
	}
	return err
}

// confirm takes the target's answers so far, on the driver's goroutine.
func (p *producer) confirm(total, failed uint64) {
	now := p.run.clock.now()
	p.mu.Lock()
	defer p.mu.Unlock()

	confirmed := int64(total - failed)
	p.settle(confirmed-p.confirmed.Load(), now, &p.run.confirmLatency)
	p.confirmed.Store(confirmed)
	if refused := int64(failed) - p.failed.Load(); refused > 0 {
		p.settle(refused, now, nil)
		p.failed.Store(int64(failed))
		p.run.refused.Add(refused)
	}
}

// settle drops the n oldest unconfirmed messages, and times them unless h is nil.
func (p *producer) settle(n int64, now time.Duration, h *histogram) {
	end := p.head
	for ; end < len(p.unconfirmed) && p.unconfirmed[end].count <= n; end++ {
		n -= p.unconfirmed[end].count
	}
	if h != nil {
		h.record(now, p.unconfirmed[p.head:end])
	}
	if n > 0 && end < len(p.unconfirmed) {
		split := &p.unconfirmed[end]
		split.first, split.count = split.first+messageID(n), split.count-n
		if h != nil {
			h.record(now, []cohort{{count: n, due: split.due}})
		}
	}
	if p.head = end; p.head > len(p.unconfirmed)/2 {
		p.unconfirmed, p.head = append(p.unconfirmed[:0], p.unconfirmed[p.head:]...), 0
	}
}

// lost returns how many of the producer's accepted messages a ledger lacks, once
// it has stopped. A driver says how many failed and not which, so those are
// taken to be among the missing.
func (p *producer) lost(l *ledger) (missing int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ends := slices.Clone(p.composer.nextIDs)
	for _, c := range p.unconfirmed[p.head:] {
		end := &ends[c.first.stream()%len(ends)]
		*end = min(*end, c.first)
	}
	for _, end := range ends {
		missing += l.missing(end.stream(), end.sequence())
	}
	return max(missing-p.failed.Load(), 0)
}

// accepted is how many of the producer's messages the target must deliver.
func (p *producer) accepted() int64 {
	if p.run.info.Confirms {
		return p.confirmed.Load()
	}
	return p.sent.Load()
}
