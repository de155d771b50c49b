package loadgen

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Scenario describes a load. docs/load.md explains each field under its YAML key.
type Scenario struct {
	Name        string
	Description string

	Topic      bool
	Size       int64
	Persistent bool

	Producers    int
	AwaitConfirm bool
	Stages       []Stage
	Messages     int64 // sending ends early at this count; 0 for no limit
	InFlight     int64 // bytes sent and not yet consumed, in a stage at Max

	Consumers    int
	ConsumerRate Rate // of all the consumers of a queue, or of each subscriber
	ConsumeAfter bool // consumers connect only when sending has ended

	MemoryLimit int64 // of a broker that the run starts; 0 for its default
	Warmup      time.Duration
	Patience    time.Duration // how long the run waits for a target that is behind or silent
	DrainLimit  time.Duration
	Thresholds  Thresholds
}

// Stage is a span of time over which the rate goes in a straight line from From
// to To. Either both are Max or neither is.
type Stage struct {
	Name     string
	Duration time.Duration
	From, To Rate
}

// Thresholds fail a run that exceeds them. Zero is no threshold.
type Thresholds struct {
	P99, P999  time.Duration // end to end
	ConfirmP99 time.Duration
	Drain      time.Duration
	Backlog    int64
}

const (
	maxSize     = 64 << 20
	maxClients  = 10_000
	maxPairs    = 1_000_000 // of a producer and a consumer, each of which the audit tracks
	maxPayloads = 4 << 30   // bytes, as every producer keeps a body
	maxRate     = 1_000_000_000
	maxDuration = 30 * 24 * time.Hour
)

func defaultScenario() Scenario {
	return Scenario{
		Size:         100,
		Persistent:   true,
		Producers:    1,
		InFlight:     32 << 20,
		Consumers:    1,
		ConsumerRate: Max,
		Patience:     5 * time.Second,
		DrainLimit:   10 * time.Minute,
	}
}

func (s *Scenario) duration() (total time.Duration) {
	for _, stage := range s.Stages {
		total += stage.Duration
	}
	return total
}

func (s *Scenario) validate() error {
	if len(s.Stages) == 0 {
		return errors.New("there are no stages: list at least one, with a duration and a rate")
	}
	for _, stage := range s.Stages {
		if err := stage.validate(); err != nil {
			return fmt.Errorf("stage %q: %w", stage.Name, err)
		}
	}
	switch {
	case s.Size < headerSize || s.Size > maxSize:
		return fmt.Errorf("size is %d bytes, and must be from %d (the audit's header) to 64MiB", s.Size, headerSize)
	case s.Producers < 1 || s.Producers > maxClients:
		return fmt.Errorf("producers must be from 1 to %d", maxClients)
	case s.Consumers < 0 || s.Consumers > maxClients:
		return fmt.Errorf("consumers must be from 0 to %d", maxClients)
	case s.Producers*s.Consumers > maxPairs:
		return fmt.Errorf("producers times consumers must be at most %d", maxPairs)
	case int64(s.Producers)*s.Size > maxPayloads:
		return errors.New("producers times size must be at most 4GiB")
	case s.Messages < 0:
		return errors.New("messages must not be negative")
	case s.ConsumerRate == 0:
		return errors.New("consumer_rate must be at least 1; for no consumption, set consumers to 0")
	case s.Topic && s.ConsumeAfter:
		return errors.New("consume_after_sending needs a queue: a topic keeps nothing for subscribers that come later")
	case s.duration() > maxDuration:
		return errors.New("the stages must last at most 720h together")
	case s.Warmup >= s.duration():
		return fmt.Errorf("warmup (%v) must be shorter than the stages (%v)", s.Warmup, s.duration())
	case s.Patience <= 0 || s.DrainLimit <= 0 || max(s.Patience, s.DrainLimit) > maxDuration:
		return errors.New("patience and drain_limit must be above zero and at most 720h")
	case s.Thresholds.P99 < 0:
		return errors.New("a threshold must not be negative")
	}
	return nil
}

func (s Stage) validate() error {
	switch {
	case s.Duration <= 0 || s.Duration > maxDuration:
		return errors.New("it needs a duration, above zero and at most 720h")
	case (s.From == Max) != (s.To == Max):
		return errors.New("a ramp needs a number at both ends, not max")
	case max(s.From, s.To) > maxRate:
		return fmt.Errorf("a rate must be at most %d, or max", maxRate)
	}
	return nil
}

// Overrides change a scenario. A nil field changes nothing.
type Overrides struct {
	Size       *int64
	Rate       *Rate          // the highest rate; the others, and the consumers', keep their proportion to it
	Duration   *time.Duration // of all the stages, which like the warm-up keep their share of it
	Messages   *int64
	Producers  *int
	Consumers  *int
	Persistent *bool
	P99        *time.Duration
}

// With returns the scenario as changed by o.
func (s Scenario) With(o Overrides) (Scenario, error) {
	s.Stages = slices.Clone(s.Stages)
	override(&s.Size, o.Size)
	override(&s.Messages, o.Messages)
	override(&s.Producers, o.Producers)
	override(&s.Consumers, o.Consumers)
	override(&s.Persistent, o.Persistent)
	override(&s.Thresholds.P99, o.P99)
	if o.Rate != nil {
		if *o.Rate == 0 {
			return s, errors.New("the rate must be at least 1, or max")
		}
		s.scaleRates(*o.Rate)
	}
	if o.Duration != nil {
		factor := float64(*o.Duration) / float64(s.duration())
		s.Warmup = scale(s.Warmup, factor)
		for i := range s.Stages {
			s.Stages[i].Duration = scale(s.Stages[i].Duration, factor)
		}
	}
	return s, s.validate()
}

func (s *Scenario) scaleRates(peak Rate) {
	var old Rate
	for _, stage := range s.Stages {
		old = max(old, stage.From, stage.To)
	}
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
