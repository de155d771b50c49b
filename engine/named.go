package engine

import (
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/selector"
)

const namedSubscriptionMemory = 1 << 10

// subscriptionName is the zero value for a queue's subscription, and for that
// of a topic's plain consumer.
type subscriptionName struct {
	user, clientID, name string
	durable              bool
}

// stored returns what names a durable subscription on disk.
func (n subscriptionName) stored() string {
	if n.name == "" {
		return ""
	}
	if n.user == "" {
		return n.clientID + "\x00" + n.name
	}
	return n.clientID + "\x00" + n.name + "\x00" + n.user
}

func storedName(text []byte) subscriptionName {
	clientID, name, _ := strings.Cut(string(text), "\x00")
	name, user, _ := strings.Cut(name, "\x00")
	return subscriptionName{user, clientID, name, name != ""}
}

// terms is what a topic's subscription takes. A message that fails them is
// never owed to it.
type terms struct {
	filter  filter
	noLocal uint64 // the sender to leave out, if not 0
	shared  bool
}

// filter is a selector, with what tells it from another.
type filter struct {
	source filterSource
	*selector.Selector
}

type filterSource struct {
	text   string
	coerce bool
	reader *User // of the shared dead-letter queue, who may not see all of it
}

func compileFilter(text string, coerce bool) (f filter, err error) {
	var options []selector.Option
	if coerce {
		options = append(options, selector.CoerceStrings())
	}
	if f.Selector, err = selector.Compile(text, options...); err != nil {
		return f, codec.Errorf(codec.CodeSelector, "%v", err)
	}
	if f.Selector != nil {
		f.source = filterSource{text: text, coerce: coerce}
	}
	return f, nil
}

// memory is generous, since a compiled selector is many times its text.
func (f filter) memory() int64 { return 32 * int64(len(f.source.text)) }

func (f filter) passesAll() bool { return f.Selector == nil && f.source.reader == nil }

// matches tests message index of b, which v shows.
func (f filter) matches(b *batch, index int, v *codec.View, redeliveries int32) bool {
	if u := f.source.reader; u != nil && !u.mayRead(b) {
		return false
	}
	return f.Selector == nil || f.Matches(&selector.Message{
		Properties: v.Properties, CorrelationID: v.CorrelationID, Type: v.Type, Group: v.Group,
		Stream: b.First.Stream, Seq: b.First.Seq + uint64(index), MessageID: v.Origin.ID,
		TimestampMicros: v.Time(&b.Envelope), ExpiryMicros: v.Expiry, DeliveryTimeMicros: v.DeliveryTime,
		Priority: b.Priority.Level(), Persistent: b.Persistent, Redeliveries: int(redeliveries),
	})
}

// joinNamed attaches a consumer to a durable or shared subscription of d, which
// it makes if there is none. As JMS says, other terms replace an idle one.
func (client *Client) joinNamed(c *Consumer, d *destination, name subscriptionName, t terms) error {
	e := client.engine
	e.naming.Lock()
	s, err := client.ownSubscription(name)
	var replaced *subscription
	if s != nil {
		same := s.dest == d && s.filter.source == t.filter.source && (s.leftOut() != 0) == (t.noLocal != 0)
		switch active := s.consumerCount() > 0; {
		case !client.mayEnd(s):
			err = errForeign(name.name)
		case s.shared != t.shared:
			err = codec.Errorf(codec.CodeInUse, "a shared and an unshared subscription cannot both be named %q", name.name)
		case active && !s.shared:
			err = codec.Errorf(codec.CodeInUse, "the subscription %q already has a consumer; a shared one may have several", name.name)
		case active && !same:
			err = codec.Errorf(codec.CodeInUse, "the subscription %q is in use with another topic or selector", name.name)
		case !same:
			e.log.Warn("a durable subscription was opened on other terms, so its backlog is dropped", "subscription", name.name)
			replaced, s = s, nil
			e.retire(replaced)
		default:
			e.adopt(s, client.user, t.noLocal)
		}
	} else if err == nil {
		err = e.budget.checkFixed(namedSubscriptionMemory)
	}
	if err != nil {
		e.naming.Unlock()
		return err
	}
	if s == nil {
		s = e.addNamed(d, name, t)
		if o := (&subscribeOp{s}); s.journalled() {
			e.store.append(Record{op: o})
		} else {
			o.apply()
		}
	}
	c.follow(d, s, filter{})
	e.naming.Unlock()
	if replaced != nil {
		e.dropIfSpentPattern(replaced.dest)
	}
	return nil
}

func (client *Client) mayEnd(s *subscription) bool {
	return client.access.check(Receive, s.dest.name) == nil || client.access.May(Manage, s.dest.name)
}

func errForeign(subscription string) error {
	return codec.Errorf(codec.CodeDenied, "the subscription %q is to a topic that this user may neither receive from nor manage", subscription)
}

// addNamed makes a subscription that is not yet active. The caller holds the registry's lock.
func (e *Engine) addNamed(d *destination, name subscriptionName, t terms) *subscription {
	d.lock()
	defer d.unlock()
	s := d.subscribe(name.durable)
	s.name, s.owner, s.terms = name, name.user, t
	e.subscriptions[name], e.subscribers[name.user] = s, true
	e.budget.addFixed(namedSubscriptionMemory + t.filter.memory())
	d.users.Add(1)
	if name.durable {
		d.durableSubs.Add(1)
		d.journalled.Store(e.store != nil)
	}
	return s
}

// unname frees a subscription's name, after which no record may refer to it
// but the one that ends it. The caller holds the registry's lock.
func (e *Engine) unname(s *subscription) {
	d := s.dest
	d.lock()
	defer d.unlock()
	if !s.retired && s.name.name != "" {
		delete(e.subscriptions, s.name)
		e.budget.addFixed(-namedSubscriptionMemory - s.filter.memory())
		d.release()
		if s.name.durable {
			d.durableSubs.Add(-1)
		}
	}
	s.retired = true
}

// retire ends a named subscription. The caller holds the registry's lock.
func (e *Engine) retire(s *subscription) {
	e.unname(s)
	if o := (&unsubscribeOp{s}); s.journalled() {
		e.store.append(Record{op: o})
	} else {
		o.apply()
	}
}

func (s *subscription) consumerCount() int {
	s.dest.lock()
	defer s.dest.unlock()
	return len(s.feeds)
}

func (s *subscription) leftOut() (sender uint64) {
	s.dest.lock()
	defer s.dest.unlock()
	return s.noLocal
}

// Unsubscribe removes a durable subscription that has no consumer, with its
// backlog. [Engine.Sync] tells when that is final.
func (client *Client) Unsubscribe(name string) error {
	return client.UnsubscribeFor("", client.clientID, name)
}

// UnsubscribeFor is Unsubscribe for a subscription under any client id. user may be empty.
func (client *Client) UnsubscribeFor(user, clientID, name string) error {
	e := client.engine
	e.naming.Lock()
	s, err := client.subscriptionToEnd(user, clientID, name)
	switch {
	case err != nil:
	case s.consumerCount() > 0:
		err = codec.Errorf(codec.CodeInUse, "the subscription %q has a consumer", name)
	default:
		e.retire(s)
	}
	e.naming.Unlock()
	if err == nil {
		e.dropIfSpentPattern(s.dest)
	}
	return err
}

// retireIfIdle ends a shared subscription that is not durable, once its last consumer has gone.
func (e *Engine) retireIfIdle(s *subscription) {
	e.naming.Lock()
	defer e.naming.Unlock()
	if e.subscriptions[s.name] == s && s.consumerCount() == 0 {
		e.retire(s)
	}
}

// describeNamed lists d's named subscriptions. The caller holds d's lock.
func (d *destination) describeNamed() (list []codec.SubscriptionInfo) {
	const most = 100
	for _, s := range d.subs {
		if s.name.name != "" && !s.retired {
			list = append(list, codec.SubscriptionInfo{
				Name: s.name.name, ClientID: s.name.clientID, User: s.owner, Durable: s.name.durable, Backlog: s.backlog, Consumers: len(s.feeds),
			})
		}
	}
	slices.SortStableFunc(list, func(a, b codec.SubscriptionInfo) int { return int(b.Backlog - a.Backlog) })
	return list[:min(len(list), most)]
}

// subscribeOp makes a subscription active: it is owed what is published from here on.
type subscribeOp struct{ sub *subscription }

func (o *subscribeOp) encode(w *opWriter) {
	s := o.sub
	w.begin(opSubscribe).key(appendDestination(nil, s.dest.name)).text(s.name.stored())
	w.text(s.filter.source.text).flag(s.filter.source.coerce).uints(s.noLocal).flag(s.shared).end()
}

func readSubscribeOp(r *opReader) (op, error) {
	d, name := r.destination(), storedName(r.Bytes())
	f, err := compileFilter(string(r.Bytes()), r.Bool())
	t := terms{f, r.Uint(), r.Bool()}
	if r.fail(err); r.err() != nil {
		return nil, r.err()
	}
	if old := r.engine.subscriptions[name]; old != nil { // only in a damaged journal
		r.engine.unname(old)
	}
	return &subscribeOp{r.engine.addNamed(d, name, t)}, nil
}

func (o *subscribeOp) apply() {
	defer o.sub.dest.lockToChange(o.sub.journalled()).unlock()
	o.sub.active = true
}

// unsubscribeOp ends a subscription, with all that it is owed.
type unsubscribeOp struct{ sub *subscription }

func (o *unsubscribeOp) encode(w *opWriter) { w.begin(opUnsubscribe).text(o.sub.name.stored()).end() }

func readUnsubscribeOp(r *opReader) (op, error) {
	s := r.subscription(r.Bytes())
	if s != nil {
		r.engine.unname(s)
	}
	return &unsubscribeOp{s}, nil
}

func (o *unsubscribeOp) apply() {
	d := o.sub.dest.lockToChange(o.sub.journalled())
	defer d.unlock()
	d.unsubscribe(o.sub)
}
