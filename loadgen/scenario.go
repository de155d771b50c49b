package loadgen

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// Scenario describes a load. docs/load.md explains each field under its YAML key.
type Scenario struct {
	Name        string
	Description string
	Files       []string // that it was read from
	Notes       []string // about how its file was read, for the report

	Topic        bool
	Destinations int
	Partitions   int     // 0 leaves it to the target
	Skew         float64 // the Zipf exponent of destinations and random keys
	Existing     Existing
	Durability   driver.Durability
	Acked        bool

	Sizes    []Size // unused with a Body
	Keys     Keys
	KeyCount int
	Body     string // a template, as are Key and the headers' values
	Key      string
	Headers  []driver.Header

	Producers    int
	AwaitConfirm bool
	Stages       []Stage
	Poisson      bool
	Messages     int64 // sending ends early at this count; 0 for no limit
	InFlight     int64 // bytes sent and not yet consumed, in a stage at Max

	Consumers    int
	ConsumerRate Rate          // of all the consumers of a queue, or of each subscriber
	ConsumerWork time.Duration // that a consumer spends on each message
	Outage       Outage
	ConsumeAfter bool // consumers connect only when sending has ended

	MemoryLimit int64 // of a broker that the run starts; 0 for its default
	Warmup      time.Duration
	Patience    time.Duration // how long the run waits for a target that is behind or silent
	DrainLimit  time.Duration
	Thresholds  Thresholds
	Limits      Limits
}

// Existing names what the user's broker already has.
type Existing struct {
	Destinations    []string // none if the run makes its own
	Exchange, Group string
	Consume         bool // the run may take messages, other senders' too
}

// Size is a length of body, and how often it is sent relative to the others.
type Size struct {
	Bytes  int64
	Weight float64
}

// Keys is how messages get a key from a fixed set.
type Keys int

// The ways of choosing keys.
const (
	NoKeys Keys = iota
	RoundRobinKeys
	RandomKeys
)

func (k Keys) String() string { return [...]string{"none", "round-robin", "random"}[k] }

// Outage is a span of the run in which consumers handle nothing.
type Outage struct{ At, Duration time.Duration }

// left returns how much remains of an outage that is under way.
func (o Outage) left(now time.Duration) time.Duration {
	if now < o.At {
		return 0
	}
	return max(o.At+o.Duration-now, 0)
}

// Thresholds fail a run that exceeds them. Zero is no threshold, but allows no
// loss and no refusal.
type Thresholds struct {
	P99, P999     time.Duration // end to end
	ConfirmP99    time.Duration
	Drain         time.Duration
	Backlog       int64
	Loss, Refused Allowance
}

// Limits end a run as soon as it reaches one. Zero is no limit.
type Limits struct{ Backlog, Errors int64 }

const (
	maxSize     = 64 << 20
	maxSizes    = 100
	maxClients  = 10_000
	maxKeys     = 1_000_000
	maxTracked  = 1 << streamBits // triples of a producer, a destination and a consumer, for the audit
	maxPayloads = 4 << 30         // bytes, as every producer keeps a body of each size
	maxStages   = 1_000_000
	maxRate     = 1_000_000_000
	maxDuration = 30 * 24 * time.Hour
)

func defaultScenario() Scenario {
	return Scenario{
		Destinations: 1,
		Durability:   driver.Synced,
		Acked:        true,
		Sizes:        []Size{{100, 1}},
		KeyCount:     10_000,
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
		total = min(total+stage.Duration, 2*maxDuration) // which cannot overflow
	}
	return total
}

// peak is the highest rate that is a number.
func (s *Scenario) peak() (peak Rate) {
	for _, stage := range s.Stages {
		peak = max(peak, stage.From, stage.To)
	}
	return peak
}

func (s *Scenario) usesExisting() bool { return len(s.Existing.Destinations) > 0 }

// streams is how many pairs of a producer and a destination there are.
func (s *Scenario) streams() int { return s.Producers * s.Destinations }

func (s *Scenario) validate() error {
	for _, check := range []func() error{s.validateTimes, s.validateClients, s.validateExisting, s.validateMessages} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scenario) validateTimes() error {
	for _, stage := range s.Stages {
		if err := stage.validate(); err != nil {
			return fmt.Errorf("stage %q: %w", stage.Name, err)
		}
	}
	switch {
	case len(s.Stages) == 0:
		return errors.New("there are no stages: list at least one, with a duration and a rate, or give replay")
	case s.duration() > maxDuration:
		return errors.New("the stages must last at most 720h together")
	case s.Warmup >= s.duration():
		return fmt.Errorf("warmup (%v) must be shorter than the stages (%v)", s.Warmup, s.duration())
	case s.Patience <= 0 || s.DrainLimit <= 0 || max(s.Patience, s.DrainLimit) > maxDuration:
		return errors.New("patience and drain_limit must be above zero and at most 720h")
	case s.Outage != Outage{} && (s.Outage.Duration <= 0 || s.Outage.Duration > maxDuration || s.Outage.At > maxDuration):
		return errors.New("consumer_outage needs a duration above zero, and its times must be at most 720h")
	case s.ConsumerWork > time.Hour:
		return errors.New("consumer_work must be at most 1h")
	case s.Thresholds.P99 < 0:
		return errors.New("a threshold must not be negative")
	}
	return nil
}

func (s *Scenario) validateClients() error {
	switch {
	case s.Producers < 1 || s.Producers > maxClients:
		return fmt.Errorf("producers must be from 1 to %d", maxClients)
	case s.Consumers < 0 || s.Consumers > maxClients:
		return fmt.Errorf("consumers must be from 0 to %d", maxClients)
	case s.Destinations < 1 || s.Destinations > maxClients || s.Partitions > maxClients:
		return fmt.Errorf("destinations and partitions must be from 1 to %d", maxClients)
	case s.streams()*max(s.Consumers, 1) > maxTracked:
		return fmt.Errorf("producers times destinations times consumers must be at most %d", maxTracked)
	case s.Skew > 0 && s.Destinations == 1 && s.Keys != RandomKeys:
		return errors.New("skew needs several destinations, or keys: random")
	case s.Messages < 0:
		return errors.New("messages must not be negative")
	case s.ConsumerRate == 0:
		return errors.New("consumer_rate must be at least 1; for no consumption, set consumers to 0")
	case s.Topic && s.ConsumeAfter:
		return errors.New("consume_after_sending needs a queue: a topic keeps nothing for subscribers that come later")
	}
	return nil
}

func (s *Scenario) validateExisting() error {
	e := s.Existing
	switch {
	case !s.usesExisting() && (e.Exchange != "" || e.Group != "" || e.Consume):
		return errors.New("existing needs destinations: the names of the queues or topics")
	case !s.usesExisting():
		return nil
	case len(slices.Compact(slices.Sorted(slices.Values(e.Destinations)))) < len(e.Destinations) || slices.Contains(e.Destinations, ""):
		return errors.New("existing destinations must each have a name, and be listed once")
	case s.Destinations != len(e.Destinations) || s.Partitions != 0:
		return errors.New("destinations and partitions are for what a run makes itself: leave them out with existing")
	case s.Consumers > 0 && !e.Consume:
		return errors.New("consumers would take and discard whatever is in the existing destinations, other senders' messages too: " +
			"set consume: true under existing if you mean that, or consumers to 0")
	}
	return nil
}

func (s *Scenario) validateMessages() error {
	least, header := int64(headerSize), "the audit's header"
	if s.usesExisting() {
		least, header = stampSize, "the stamp that tells the run's messages from others"
	}
	var sum int64
	for _, size := range s.Sizes {
		if size.Bytes < least || size.Bytes > maxSize {
			return fmt.Errorf("size is %d bytes, and must be from %d (%s) to 64MiB", size.Bytes, least, header)
		}
		sum += size.Bytes
	}
	switch {
	case len(s.Sizes) == 0 || len(s.Sizes) > maxSizes:
		return fmt.Errorf("sizes must have from 1 to %d entries", maxSizes)
	case int64(s.Producers)*sum > maxPayloads:
		return errors.New("producers times size must be at most 4GiB")
	case s.KeyCount < 1 || s.KeyCount > maxKeys:
		return fmt.Errorf("key_count must be from 1 to %d", maxKeys)
	case s.Key != "" && s.Keys != NoKeys:
		return errors.New("give key or keys, not both")
	}
	_, err := newDesign(s)
	return err
}
