package loadgen

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// Overrides change a scenario. A nil field changes nothing.
type Overrides struct {
	Size       *int64
	Rate       *Rate          // the highest rate; the others, and the consumers', keep their proportion to it
	Duration   *time.Duration // of all the stages, which like the warm-up and the outage keep their share of it
	Messages   *int64
	Producers  *int
	Consumers  *int
	Durability *string
	Persistent *bool // short for a Durability
	Acked      *bool
	P99        *time.Duration
}

// With returns the scenario as changed by o.
func (s Scenario) With(o Overrides) (_ Scenario, err error) {
	s.Stages = slices.Clone(s.Stages)
	override(&s.Messages, o.Messages)
	override(&s.Producers, o.Producers)
	override(&s.Consumers, o.Consumers)
	override(&s.Acked, o.Acked)
	override(&s.Thresholds.P99, o.P99)
	switch {
	case o.Size != nil && s.Body != "":
		return s, errors.New("the scenario has a body, so its size cannot be set")
	case o.Rate != nil && *o.Rate == 0:
		return s, errors.New("the rate must be at least 1, or max")
	case o.Durability != nil && o.Persistent != nil:
		return s, errors.New("give --durability or --persistent, not both")
	case o.Persistent != nil:
		s.Durability = durabilityOf(*o.Persistent)
	case o.Durability != nil:
		if s.Durability, err = parseDurability(*o.Durability); err != nil {
			return s, err
		}
	}
	if o.Size != nil {
		s.Sizes = []Size{{*o.Size, 1}}
	}
	if o.Rate != nil {
		s.scaleRates(*o.Rate)
	}
	if o.Duration != nil {
		factor := float64(*o.Duration) / float64(s.duration())
		s.Warmup = scale(s.Warmup, factor)
		s.Outage = Outage{scale(s.Outage.At, factor), scale(s.Outage.Duration, factor)}
		for i := range s.Stages {
			s.Stages[i].Duration = scale(s.Stages[i].Duration, factor)
		}
	}
	return s, s.validate()
}

func durabilityOf(persistent bool) driver.Durability {
	if persistent {
		return driver.Synced
	}
	return driver.Transient
}

func (s *Scenario) scaleRates(peak Rate) {
	old := s.peak()
	proportional := peak != Max && old > 0
	factor := float64(peak) / float64(old)
	for i := range s.Stages {
		stage := &s.Stages[i]
		if proportional && stage.From != Max {
			stage.From, stage.To = scale(stage.From, factor), scale(stage.To, factor)
		} else {
			stage.From, stage.To = peak, peak
		}
	}
	if proportional && s.ConsumerRate != Max {
		s.ConsumerRate = max(scale(s.ConsumerRate, factor), 1)
	}
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func scale[T ~int64](value T, factor float64) T { return T(math.Round(float64(value) * factor)) }
