package engine

import (
	"time"

	"golang.org/x/time/rate"
)

// paceBurst is how much of a rate limit may go out at once. It only has to
// cover a timer's lateness.
const paceBurst = 20 * time.Millisecond

// pace holds a subscription to its rate limit. A nil one allows everything. The
// destination's lock guards it.
type pace struct {
	limiter *rate.Limiter
	timer   *time.Timer
	waiting bool
}

func newPace(s *subscription, perSecond float64) *pace {
	// Two at least, or every late timer would cost part of the rate.
	burst := int(min(perSecond*paceBurst.Seconds(), 1<<30))
	if perSecond >= 10 {
		burst = max(burst, 2)
	}
	p := &pace{limiter: rate.NewLimiter(rate.Limit(perSecond), max(burst, 1))}
	p.timer = time.AfterFunc(time.Hour, func() {
		s.dest.lock()
		defer s.dest.unlock()
		p.waiting = false
		if len(s.classes) > 1 { // they take turns at going first
			s.classes = append(s.classes[1:], s.classes[0])
		}
		for _, k := range s.classes {
			if k.groups != nil { // any of them may have been assigned something
				s.wake(k, len(k.idle))
			}
			s.wake(k, 1)
		}
	})
	p.timer.Stop()
	return p
}

// allow returns how many of n messages may go now. If none, consumers are woken later.
func (p *pace) allow(now time.Time, n int64) int64 {
	if p == nil {
		return n
	}
	tokens := p.limiter.TokensAt(now)
	if tokens < 1 && !p.waiting {
		p.waiting = true
		wanted := max(float64(p.limiter.Burst())/4, 1)
		p.timer.Reset(time.Duration(min((wanted-tokens)/float64(p.limiter.Limit()), 3600)*float64(time.Second)) + time.Microsecond)
	}
	return min(n, int64(max(tokens, 0)))
}

func (p *pace) spend(now time.Time, n int) {
	if p != nil {
		p.limiter.ReserveN(now, n)
	}
}
