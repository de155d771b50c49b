package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Policy sets the rules of some queues or topics. A zero field takes its default.
type Policy struct {
	// Destination is a pattern, or a name, which then always exists. A
	// destination follows one policy: its name's, or else the first that matches.
	Destination codec.Destination

	// MaxLength bounds a queue's unacknowledged messages. At the bound, senders
	// wait, or with RefuseWhenFull are refused.
	MaxLength      int64
	RefuseWhenFull bool
	// RateLimit bounds the deliveries a second to all the consumers of a queue,
	// or of one subscription, together.
	RateLimit float64
	// Exclusive gives every message to the oldest consumer.
	Exclusive bool

	// MaxDeliveries is how often a message may fail before it is dead: 7 by
	// default, and without limit if negative.
	MaxDeliveries int
	// RedeliveryDelay follows a message's second failure, and doubles with each
	// one more up to MaxRedeliveryDelay. The defaults are 250 ms and a minute;
	// a negative delay is none. The first retry is always immediate.
	RedeliveryDelay, MaxRedeliveryDelay time.Duration
	// DeadLetterQueue, "DLQ" by default, gets dead messages and persistent ones
	// that expire, unless DiscardDead or DiscardExpired says to drop them.
	DeadLetterQueue             string
	DiscardDead, DiscardExpired bool

	// DedupWindow is how long a message's dedup key is remembered: ten minutes by default.
	DedupWindow time.Duration
}

// DefaultDeadLetterQueue is the default of [Policy.DeadLetterQueue].
const DefaultDeadLetterQueue = "DLQ"

// Validate reports a setting that is out of range.
func (p Policy) Validate() error {
	if err := p.Destination.ValidatePattern(); err != nil {
		return err
	}
	var err error
	switch {
	case p.MaxLength < 0 || p.RateLimit < 0 || p.MaxRedeliveryDelay < 0 || p.DedupWindow < 0:
		err = errors.New("a maximum length, a rate limit, a maximum delay and a dedup window cannot be negative")
	case math.IsNaN(p.RateLimit) || math.IsInf(p.RateLimit, 0):
		err = errors.New("the rate limit is not a number")
	case p.MaxLength > 0 && p.Destination.Kind.IsTopic():
		err = errors.New("only a queue can have a maximum length")
	case p.RefuseWhenFull && p.MaxLength == 0:
		err = errors.New("it refuses when full, but has no maximum length")
	case p.Destination.Kind.IsTemporary():
		err = errors.New("a temporary destination has no policy")
	case p.DeadLetterQueue != "":
		err = codec.Destination{Name: p.DeadLetterQueue}.Validate()
	}
	if err != nil {
		return fmt.Errorf("the policy of %v: %w", p.Destination, err)
	}
	return nil
}

// policies finds a destination's policy, with its defaults filled in.
type policies struct {
	byName     map[codec.Destination]*Policy
	patterns   []*Policy
	standard   *Policy
	deadLetter map[string]bool // the queues that any of them sends dead messages to
}

func newPolicies(list []Policy) *policies {
	all := &policies{byName: map[codec.Destination]*Policy{}, standard: Policy{}.withDefaults(), deadLetter: map[string]bool{DefaultDeadLetterQueue: true}}
	for _, given := range list {
		p := given.withDefaults()
		if all.deadLetter[p.DeadLetterQueue] = true; p.Destination.IsPattern() {
			all.patterns = append(all.patterns, p)
		} else {
			all.byName[p.Destination] = p
		}
	}
	return all
}

func (p Policy) withDefaults() *Policy {
	p.MaxDeliveries = cmp.Or(p.MaxDeliveries, 7)
	p.RedeliveryDelay = cmp.Or(p.RedeliveryDelay, 250*time.Millisecond)
	p.MaxRedeliveryDelay = cmp.Or(p.MaxRedeliveryDelay, max(time.Minute, p.RedeliveryDelay))
	p.DeadLetterQueue = cmp.Or(p.DeadLetterQueue, DefaultDeadLetterQueue)
	p.DedupWindow = cmp.Or(p.DedupWindow, 10*time.Minute)
	return &p
}

func (all *policies) of(name codec.Destination) *Policy {
	p := all.byName[name]
	for i := 0; p == nil && i < len(all.patterns); i++ {
		if all.patterns[i].Destination.Matches(name) {
			p = all.patterns[i]
		}
	}
	p = cmp.Or(p, all.standard)
	// A dead letter has nowhere further to go, unless its queue is given a policy by name.
	if name.Kind == codec.Queue && all.deadLetter[name.Name] && (p.Destination != name || p.DeadLetterQueue == name.Name && !p.DiscardDead) {
		endless := *p
		endless.MaxDeliveries = -1
		return &endless
	}
	return p
}

// backOff returns how long a message rests after its n-th failure.
func (p *Policy) backOff(n int32) time.Duration {
	if n < 2 || p.RedeliveryDelay < 0 {
		return 0
	}
	return time.Duration(min(math.Ldexp(float64(p.RedeliveryDelay), int(n-2)), float64(p.MaxRedeliveryDelay)))
}

func (p *Policy) exhausted(failures int32) bool {
	return p.MaxDeliveries > 0 && int(failures) >= p.MaxDeliveries
}
