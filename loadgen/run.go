// Package loadgen sends a scenario's load to a broker, times every message from
// the moment it was due, and audits every message for loss, repeats and order.
package loadgen

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/results"
)

const (
	// connectTimeout bounds starting a broker, and opening each connection.
	connectTimeout = 10 * time.Second

	// destinationTimeout is the further time allowed for making each destination.
	destinationTimeout = 200 * time.Millisecond
)

// run is the state that one run's producers, consumers and monitor share.
type run struct {
	scenario     Scenario
	target       Target
	design       *design
	destinations []string
	broker       driver.Broker
	info         driver.Info

	clock       clock
	pacer       *pacer
	phases      []*phase
	scheduleEnd time.Duration

	producers []*producer
	consumers []*consumer
	ledgers   []*ledger // one for a queue, one per subscriber for a topic

	taken         atomic.Int64 // messages that producers have set out to send
	inFlightLimit int64        // in messages; 0 while nothing consumes
	heldBack      atomic.Bool  // whether a producer has waited at that limit

	brokerBacklog brokerBacklog

	refused, corrupt, foreign        atomic.Int64
	latency, confirmLatency, sendLag histogram

	workers sync.WaitGroup
	abort   context.CancelCauseFunc
}

// Run plays a scenario against a target, telling progress, unless it is nil,
// how things stand many times a second. The error is for a run that could not
// start. One that is interrupted or fails midway still has a result, which says so.
func Run(ctx context.Context, s Scenario, t Target, progress func(results.Progress)) (results.Run, error) {
	r, err := newRun(s, t)
	if err != nil {
		return results.Run{}, err
	}
	defer r.pacer.timer.close()
	if err := r.connect(ctx); err != nil {
		return results.Run{}, fmt.Errorf("%s: %s", t.Name, t.redact(err))
	}

	playing, abort := context.WithCancelCause(ctx)
	r.abort = abort
	m := newMonitor(r, progress)
	m.watch(playing, r.start(playing))
	abort(nil)
	if m.ending == failed && ctx.Err() != nil {
		m.ending = interrupted
	}

	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	spilled, spillKnown := r.broker.Spilled(asking)
	closeErr := r.broker.Close()
	r.workers.Wait()

	result := m.result()
	if spillKnown {
		result.SpilledBytes = &spilled
	}
	if m.ending == failed {
		result.Error = t.redact(context.Cause(playing))
	}
	if closeErr != nil {
		result.Warnings = append(result.Warnings, "while cleaning up: "+t.redact(closeErr))
	}
	return result, nil
}

func newRun(s Scenario, t Target) (r *run, err error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	r = &run{
		scenario:     s,
		target:       t,
		destinations: destinationNames(&s),
		phases:       newPhases(s.Stages, s.Poisson),
		scheduleEnd:  s.duration(),
	}
	if r.design, err = newDesign(&s); err != nil {
		return nil, err
	}
	ledgers := min(s.Consumers, 1)
	if s.Topic {
		ledgers = s.Consumers
	}
	for range ledgers {
		r.ledgers = append(r.ledgers, newLedger(s.streams(), maxGaps/ledgers))
	}
	if s.Consumers > 0 && !s.ConsumeAfter {
		r.inFlightLimit = max(s.InFlight/(r.design.mean+messageOverhead), 2)
	}
	r.pacer, err = newPacer(&r.clock)
	return r, err
}

func destinationNames(s *Scenario) []string {
	if s.usesExisting() {
		return s.Existing.Destinations
	}
	prefix := "load." + strings.ToLower(rand.Text()[:8])
	if s.Destinations == 1 {
		return []string{prefix}
	}
	names := make([]string, s.Destinations)
	for i := range names {
		names[i] = fmt.Sprint(prefix, "-", i+1)
	}
	return names
}

func (r *run) open(ctx context.Context, dryRun bool) (err error) {
	s := &r.scenario
	opening, cancel := context.WithTimeout(ctx, connectTimeout+time.Duration(s.Destinations)*destinationTimeout)
	defer cancel()
	r.broker, err = r.target.open(opening, driver.Spec{
		Destinations: r.destinations,
		Partitions:   s.Partitions,
		Existing:     s.usesExisting(),
		Exchange:     s.Existing.Exchange,
		Group:        s.Existing.Group,
		Topic:        s.Topic,
		DryRun:       dryRun,
		Size:         r.design.largest,
		Durability:   s.Durability,
		Acked:        s.Acked,
		AwaitConfirm: s.AwaitConfirm,
		Keyed:        s.keyed(),
		Producers:    s.Producers,
		Consumers:    s.Consumers,
		MemoryLimit:  s.MemoryLimit,
	})
	if err == nil {
		r.info = r.broker.Info()
	}
	return err
}

// connect opens the broker and the connections that the run begins with.
func (r *run) connect(ctx context.Context) (err error) {
	s := &r.scenario
	if err := r.open(ctx, false); err != nil {
		return err
	}
	if s.Consumers == 0 && !r.askBacklog(ctx) && s.Limits.Backlog > 0 {
		return errors.Join(errBlind, r.broker.Close())
	}
	if err = r.connectProducers(ctx); err == nil && !s.ConsumeAfter {
		err = r.connectConsumers(ctx)
	}
	if err != nil {
		return errors.Join(err, r.broker.Close())
	}
	return nil
}

func (r *run) connectProducers(ctx context.Context) (err error) {
	for i := range r.scenario.Producers {
		p := &producer{run: r, composer: newComposer(&r.scenario, r.design, i, &r.clock)}
		opening, cancel := context.WithTimeout(ctx, connectTimeout)
		p.conn, err = r.broker.Producer(opening, p.confirm)
		cancel()
		if err != nil {
			return fmt.Errorf("connecting producer %d: %w", i+1, err)
		}
		r.producers = append(r.producers, p)
	}
	return nil
}

func (r *run) connectConsumers(ctx context.Context) error {
	var limiter *rate.Limiter
	for i := range r.scenario.Consumers {
		opening, cancel := context.WithTimeout(ctx, connectTimeout)
		conn, err := r.broker.Consumer(opening)
		cancel()
		if err != nil {
			return fmt.Errorf("connecting consumer %d: %w", i+1, err)
		}
		if i < len(r.ledgers) {
			limiter = newLimiter(r.scenario.ConsumerRate)
		}
		r.consumers = append(r.consumers, newConsumer(r, conn, r.ledgers[i%len(r.ledgers)], limiter))
	}
	return nil
}

// start starts the clock and the load. The channel gives the time at which the
// producers finished.
func (r *run) start(ctx context.Context) <-chan time.Duration {
	r.clock.start = time.Now()
	r.startConsumers(ctx)
	if r.scenario.Consumers == 0 {
		r.workers.Go(func() { r.pollBacklog(ctx) })
	}
	var producing sync.WaitGroup
	for _, p := range r.producers {
		producing.Go(func() { r.check("sending", p.produce(ctx)) })
	}
	finished := make(chan time.Duration, 1)
	r.workers.Go(func() {
		producing.Wait()
		finished <- r.clock.now()
		if r.scenario.ConsumeAfter && ctx.Err() == nil {
			r.check("receiving", r.connectConsumers(ctx))
			r.startConsumers(ctx)
		}
	})
	return finished
}

func (r *run) startConsumers(ctx context.Context) {
	for _, c := range r.consumers {
		r.workers.Go(func() { r.check("receiving", c.consume(ctx)) })
	}
}

// check ends the run at its first error. Once it is over, errors mean nothing.
func (r *run) check(doing string, err error) {
	if err != nil {
		r.abort(fmt.Errorf("%s: %w", doing, err))
	}
}

// takeQuota returns how many of n messages the scenario's count still allows.
func (r *run) takeQuota(n int64) int64 {
	taken := r.taken.Add(n)
	if limit := r.scenario.Messages; limit > 0 && taken > limit {
		return max(n-(taken-limit), 0)
	}
	return n
}

// scheduled is how many messages the paced stages are to send.
func (r *run) scheduled() (count int64) {
	for _, ph := range r.phases {
		count += ph.schedule.total
	}
	if limit := r.scenario.Messages; limit > 0 {
		return min(count, limit)
	}
	return count
}

func (r *run) quotaSpent() bool {
	return r.scenario.Messages > 0 && r.taken.Load() >= r.scenario.Messages
}

// tooMuchInFlight holds producers at Max to the pace of the slowest consumer.
// Otherwise one broker would drop the excess and another would store it, and
// their figures would measure different things.
func (r *run) tooMuchInFlight() bool {
	return r.inFlightLimit > 0 && r.taken.Load()-r.refused.Load()-r.consumedByAll() >= r.inFlightLimit
}

// consumedByAll is how many messages the slowest ledger has.
func (r *run) consumedByAll() (least int64) {
	for i, l := range r.ledgers {
		if n := l.distinct.Load(); i == 0 || n < least {
			least = n
		}
	}
	return least
}
