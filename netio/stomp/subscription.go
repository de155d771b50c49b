package stomp

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

const (
	// The default prefetches are ActiveMQ's.
	queuePrefetch = 1000
	topicPrefetch = 1<<15 - 1
	maxPrefetch   = 1<<16 - 1
	// step is the most messages in a delivery. Their frames are far larger than
	// tiny messages, so this bounds how far the output overshoots.
	step = 256
	// maxIDSize bounds a subscription's or a transaction's id.
	maxIDSize = 1 << 10
	// ownMemory is what either takes from the budget, beside its id and its lists.
	ownMemory = 512
)

type ackMode uint8

const (
	auto ackMode = iota
	cumulative
	individual
)

var ackModes = [...]string{auto: "auto", cumulative: "client", individual: "client-individual"}

type subscription struct {
	netio.Wakeable[*subscription]
	session  *session
	id       string // in 1.0 it may be the destination
	named    string // its destination header
	number   uint64
	mode     ackMode
	prefetch int64
	start    []byte // of each of its frames
	ackStem  []byte // its ack header, up to the message's number

	feeds    []*feed // one for each destination, until it is closed or has been browsed
	receipts uint64  // how many must have gone before its first message
	numbered uint64  // how many messages it has been sent
	unacked  unacked
	charged  int64
}

// feed is one of a subscription's consumers.
type feed struct {
	subscription *subscription
	from         codec.Destination
	consumer     *engine.Consumer // nil once it is closed
	repeated     bool             // its last delivery had been made before
}

func (s *session) subscribe(f *stomp.Frame) (durable bool, err error) {
	sub := &subscription{session: s, number: s.subscribed + 1}
	sub.Value = sub
	from, err := sub.readHeaders(f)
	if err != nil {
		return false, err
	}
	o, err := consumerOptions(f)
	if err != nil {
		return false, err
	} else if len(from) > 1 && (o.Durable || o.Browse) {
		return false, codec.Errorf(codec.CodeDestination, "a durable subscription or a browser takes one destination, not %d", len(from))
	}
	if s.subscriptions == nil {
		s.subscriptions, s.byNumber = map[string]*subscription{}, map[uint64]*subscription{}
	}
	// From here on, a failure leaves it to close with the connection.
	s.subscriptions[sub.id], s.byNumber[sub.number], s.subscribed = sub, sub, sub.number
	noLocal := o.NoLocal
	for _, o.From = range from {
		o.MayHold, o.NoLocal = sub.mode != auto, noLocal && o.From.Kind.IsTopic()
		consumer, err := s.conn.Client.NewConsumer(o, sub.wake)
		if err != nil {
			return false, err
		}
		sub.feeds = append(sub.feeds, &feed{subscription: sub, from: o.From, consumer: consumer})
	}
	if f.Get("receipt") != nil {
		sub.receipts = s.receipts.next() + 1
	}
	sub.touch()
	return o.Durable, sub.charge()
}

func (sub *subscription) readHeaders(f *stomp.Frame) (from []codec.Destination, err error) {
	s := sub.session
	named, err := required(f, "destination")
	if err != nil {
		return nil, err
	}
	id, err := required(f, "id")
	if sub.start = stomp.AppendCommand(nil, stomp.Message); err == nil {
		sub.start = stomp.AppendHeader(sub.start, s.version, "subscription", id)
	} else if id = named; s.version > stomp.V10 {
		return nil, err
	}
	if len(id) > maxIDSize {
		return nil, codec.Errorf(codec.CodeTooLarge, "a subscription's id is longer than %d bytes", maxIDSize)
	} else if s.subscriptions[string(id)] != nil {
		return nil, codec.Errorf(codec.CodeInUse, "the connection has a subscription %.80q already", id)
	}
	sub.id, sub.named = string(id), string(named)
	sub.ackStem = append(strconv.AppendUint([]byte("ack:"), sub.number, 10), '-')

	if text := f.Get("ack"); text != nil {
		mode := slices.Index(ackModes[:], string(text))
		if mode < 0 {
			return nil, badHeader("ack", text, "auto, client or client-individual")
		}
		sub.mode = ackMode(mode)
	}
	if from, err = s.resolve(named); err != nil {
		return nil, err
	}
	if sub.prefetch = queuePrefetch; from[0].Kind.IsTopic() {
		sub.prefetch = topicPrefetch
	}
	if text := f.Get("activemq.prefetchSize"); text != nil {
		n, ok := stomp.ParseNumber(text)
		if !ok || n == 0 {
			return nil, badHeader("activemq.prefetchSize", text, "a number above zero")
		}
		sub.prefetch = min(n, maxPrefetch)
	}
	return from, nil
}

func consumerOptions(f *stomp.Frame) (engine.ConsumerOptions, error) {
	o := engine.ConsumerOptions{
		Selector: string(f.Get("selector")), CoerceStrings: true, Subscription: string(f.Get("activemq.subscriptionName")),
	}
	var errs [3]error
	o.Durable = o.Subscription != ""
	o.NoLocal, errs[0] = parseBool("activemq.noLocal", f.Get("activemq.noLocal"))
	o.Exclusive, errs[1] = parseBool("activemq.exclusive", f.Get("activemq.exclusive"))
	o.Browse, errs[2] = parseBool("browser", f.Get("browser"))
	return o, cmp.Or(errs[:]...)
}

// unsubscribe also removes a durable subscription that the frame names, open or not.
func (s *session) unsubscribe(f *stomp.Frame) error {
	durable := f.Get("activemq.subscriptionName")
	id, err := required(f, "id")
	sub := s.subscriptions[string(id)]
	if named := f.Get("destination"); err != nil && named != nil && s.version == stomp.V10 {
		id, err = named, nil
		for _, other := range s.subscriptions {
			if other.named == string(named) && (sub == nil || other.number < sub.number) {
				sub = other
			}
		}
	}
	if sub != nil {
		sub.close((*feed).leave)
	}
	switch {
	case len(durable) > 0:
		return s.conn.Client.Unsubscribe(string(durable))
	case sub == nil && err == nil:
		return codec.Errorf(codec.CodeNotFound, "the connection has no subscription %.80q", id)
	}
	return err
}

func (sub *subscription) close(end func(*feed)) {
	s := sub.session
	for _, f := range sub.feeds {
		end(f)
		f.consumer = nil
	}
	sub.feeds, sub.unacked = nil, unacked{}
	_ = s.charge(&sub.charged, 0) // giving back cannot fail
	delete(s.subscriptions, sub.id)
	delete(s.byNumber, sub.number)
}

// leave closes f in good order. STOMP does not say how far a client has got,
// so it is taken to have stopped at the oldest message that it holds.
func (f *feed) leave() {
	var tried uint64
	live := f.subscription.unacked.live()
	if i := slices.IndexFunc(live, func(s sent) bool { return s.feed == f }); i >= 0 {
		tried = live[i].tag + 1
	}
	f.consumer.Leave(tried)
}

func (sub *subscription) charge() error {
	return sub.session.charge(&sub.charged, ownMemory+int64(len(sub.start)+len(sub.id)+len(sub.named))+memoryOf(sub.unacked.runs))
}

func (sub *subscription) wake() {
	if sub.session.woken.Add(&sub.Wakeable) {
		sub.session.conn.Wake()
	}
}

// touch is wake from within Handle, which a Flush follows anyway.
func (sub *subscription) touch() { sub.session.woken.Add(&sub.Wakeable) }

func (sub *subscription) note(s sent) {
	if sub.mode != auto {
		sub.unacked.add(s)
	}
}

func (sub *subscription) dispatch() {
	s := sub.session
	if len(sub.feeds) == 0 || s.failure != nil {
		return
	}
	var err error
	for _, f := range sub.feeds {
		err = cmp.Or(err, f.dispatch())
	}
	if errors.Is(err, netio.ErrDone) { // a browser's end has the same code
		err = nil
		sub.endBrowse()
	} else if len(sub.feeds) > 1 { // the next goes first next time
		first := sub.feeds[0]
		sub.feeds = append(slices.Delete(sub.feeds, 0, 1), first)
	}
	if err = cmp.Or(err, sub.charge()); err != nil {
		s.fail(err, nil)
	} else if !sub.Paused() && (sub.awaitsReceipt() || s.conn.Full()) {
		s.paused.Add(&sub.Wakeable)
	}
}

func (sub *subscription) awaitsReceipt() bool { return sub.session.receipts.sent < sub.receipts }

// room returns how many messages the next delivery may have.
func (sub *subscription) room() int64 {
	if sub.awaitsReceipt() {
		return 0
	}
	return min(max(sub.prefetch-sub.unacked.messages, 0), step)
}

// dispatch calls the engine even with no room, so that it passes a wake on to another consumer.
func (f *feed) dispatch() (err error) {
	sub, c := f.subscription, f.consumer
	first := c.NextTag()
	for more := true; more && err == nil; {
		room, before := sub.room(), c.NextTag()
		c.Revoke()
		c.Grant(room, codec.MaxBodySize)
		err = c.Dispatch(f)
		more = room > 0 && c.NextTag()-before == uint64(room)
	}
	if sub.mode == auto && c.NextTag() > first {
		if f.repeated { // it may have been delivered on its own, with others behind it
			sub.wake()
		}
		return cmp.Or(c.Ack(first, c.NextTag()-first), err)
	}
	return err
}

// Full is part of [engine.Sink].
func (f *feed) Full() bool { return f.subscription.session.conn.Full() }

// endBrowse sends ActiveMQ's closing frame. The subscription stays until the client ends it.
func (sub *subscription) endBrowse() {
	s, f := sub.session, sub.feeds[0]
	b := s.appendDestination(slices.Clone(sub.start), "destination", f.from)
	s.conn.Write(stomp.AppendBody(append(b, "message-id:0\nbrowser:end\n"...), nil))
	f.consumer.Close(0)
	f.consumer, sub.feeds = nil, nil
}
