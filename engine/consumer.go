package engine

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// ConsumerOptions says what a consumer takes.
type ConsumerOptions struct {
	From codec.Destination // it may have wildcards
	// Selector, with CoerceStrings, also compares strings with numbers.
	Selector      string
	CoerceStrings bool

	// Subscription names a topic's subscription that is Durable, Shared or both.
	Subscription    string
	Durable, Shared bool
	NoLocal         bool
	Exclusive       bool
	// Browse shows what a queue holds now, and takes nothing. Dispatch ends
	// with an error of [codec.CodeEnd].
	Browse bool
	// Holds says that it may wait for more messages before it acknowledges.
	Holds bool
	// MayHold is Holds for a protocol that does not say. It may only be slow, so
	// a lost connection then fails the oldest of its messages, and not all.
	MayHold     bool
	Transaction *Transaction
}

func (o *ConsumerOptions) validate(clientID string) error {
	var problem string
	switch topic := o.From.Kind.IsTopic(); {
	case (o.Durable || o.Shared) != (o.Subscription != ""):
		problem = "a durable or shared subscription needs a name, and no other has one"
	case !topic && (o.Subscription != "" || o.NoLocal):
		problem = "only a topic has subscriptions and no-local"
	case o.Durable && o.From.Kind.IsTemporary():
		problem = "a temporary topic has no durable subscriptions"
	case o.Shared && o.NoLocal:
		problem = "a shared subscription cannot be no-local"
	case o.Durable && o.NoLocal && clientID == "":
		problem = "a durable no-local subscription needs a client id, to know its own messages on a later connection"
	case o.Browse && (topic || o.From.IsPattern()):
		problem = "only a queue can be browsed, and one at a time"
	default:
		return cmp.Or(o.From.ValidatePattern(), checkLabel("subscription name", o.Subscription))
	}
	return codec.Errorf(codec.CodeDestination, "cannot consume %v: %s", o.From, problem)
}

// Consumer takes messages as far as its credit allows, and holds them until
// they are acknowledged.
type Consumer struct {
	engine *Engine
	client *Client
	wake   func()
	err    atomic.Pointer[codec.Error]
	memory int64

	from               codec.Destination
	filter             filter
	wildcard           bool // over queues, each of which gives it a feed
	exclusive, browser bool
	tx                 *Transaction

	mu       sync.Mutex
	feeds    []*feed
	stirred  []*feed // woken, and not yet in rota
	anyStirs atomic.Bool
	rota     []*feed // those that are not parked

	credit, creditBytes int64
	ledger
	gate
}

// NewConsumer opens a consumer with no credit. wake, which must not block, is
// called from any goroutine when [Consumer.Dispatch] has something to do. A new
// durable subscription takes messages once [Engine.Sync] has answered.
func (client *Client) NewConsumer(o ConsumerOptions, wake func()) (*Consumer, error) {
	e := client.engine
	if err := cmp.Or(o.validate(client.clientID), client.access.check(Receive, o.From)); err != nil {
		return nil, err
	}
	by, err := compileFilter(o.Selector, o.CoerceStrings)
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		engine: e, client: client, wake: wake, memory: consumerMemory + by.memory(), from: o.From, filter: by,
		wildcard: o.From.IsPattern() && o.From.Kind == codec.Queue, exclusive: o.Exclusive, browser: o.Browse,
	}
	c.holds, c.mayHold = o.Holds || o.MayHold || o.Transaction != nil, o.MayHold
	if err := e.budget.lend(c.memory); err != nil {
		return nil, err
	}
	if err := c.open(client, &o); err != nil {
		e.budget.takeBack(c.memory)
		return nil, err
	}
	c.tx = o.Transaction
	return c, nil
}

func (c *Consumer) open(client *Client, o *ConsumerOptions) error {
	e := c.engine
	if c.wildcard {
		return e.watch(c)
	}
	d, err := e.use(o.From)
	if err != nil {
		return err
	}
	defer e.releaseAndTidy(d)
	if err := client.checkOwns(d); err != nil {
		return err
	}
	t := terms{filter: c.filter, shared: o.Shared}
	if o.NoLocal {
		t.noLocal = client.sender
	}
	if o.Subscription != "" {
		return client.joinNamed(c, d, subscriptionName{client.user, client.clientID, o.Subscription, o.Durable}, t)
	}
	d.lock()
	var s *subscription
	by := c.filterOn(d)
	switch {
	case o.Browse:
		s = d.browse()
	case o.From.Kind.IsTopic():
		s, by = d.subscribe(false), filter{}
		s.terms, s.active = t, true
	default:
		s = d.subs[0]
	}
	d.unlock()
	c.follow(d, s, by)
	return nil
}

// follow gives c a feed from a subscription of d, which must be in use or
// under the registry's lock.
func (c *Consumer) follow(d *destination, s *subscription, by filter) {
	f := &feed{consumer: c}
	f.wake = func() {
		c.mu.Lock()
		c.stirred = append(c.stirred, f)
		c.anyStirs.Store(true)
		c.mu.Unlock()
		c.wake()
	}
	d.users.Add(1)
	c.engine.budget.addFixed(feedMemory)
	d.lock()
	s.attach(f, by)
	if s.ended { // it was dropped as slow before it had a consumer
		s.failFeeds(s.feeds, codec.Errorf(codec.CodeSlowConsumer, "the subscription to %v has ended", d.name))
	}
	d.unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.feeds, c.stirred = append(c.feeds, f), append(c.stirred, f)
	c.anyStirs.Store(true)
}

// Close gives the unacknowledged messages back. Those with a tag below seen
// may have reached the application, and count as failed.
func (c *Consumer) Close(seen uint64) {
	c.close(seen, setback{reason: "its consumer closed without acknowledging it"})
}

// Leave is Close for a consumer that may have seen all that it was sent, but has
// tried only those with a tag below tried. The rest are marked as repeats.
func (c *Consumer) Leave(tried uint64) {
	c.close(tried, setback{reason: "its consumer closed without acknowledging it", marksRest: true})
}

// Abandon is Close for a consumer whose connection is lost.
func (c *Consumer) Abandon() {
	tried, why := c.nextTag, setback{reason: "its consumer's connection was lost", lost: true}
	if why.innocent = !c.batching && (!c.alone || len(c.unacked) != 1); c.batching && c.mayHold && len(c.unacked) > 0 {
		tried, why.marksRest = c.unacked[0].first+1, true
	}
	c.close(tried, why)
}

func (c *Consumer) close(seen uint64, why setback) {
	e := c.engine
	if c.wildcard {
		e.unwatch(c)
	}
	c.closed = true
	c.stopTimer()
	// Nobody else may take a later message before the earlier ones are back.
	feeds := map[*subscription]*feed{}
	for _, f := range c.feeds {
		feeds[f.sub] = f
	}
	returns := c.takeAll(seen)
	blameless := c.err.Load() != nil || e.interrupted.Load()
	for s, f := range feeds {
		d := s.dest
		d.lock()
		s.rewind()
		for _, cursor := range s.cursors {
			returns[cursor].giveBack(cursor, why, blameless)
		}
		s.detach(f)
		if s.name.name == "" && (s.browser || d.name.Kind.IsTopic()) {
			d.unsubscribe(s)
		}
		d.unlock()
		if s.shared && !s.durable {
			e.retireIfIdle(s)
		}
		e.budget.addFixed(-feedMemory)
		e.releaseAndTidy(d)
	}
	c.charge()
	e.budget.takeBack(c.memory)
}
