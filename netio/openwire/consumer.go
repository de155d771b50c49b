package openwire

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

const (
	// maxGrant keeps a batch of tiny messages from overrunning the output, where
	// each has its own headers.
	maxGrant = 256
	// referenceSize is the size from which a body is not copied.
	referenceSize = 4 << 10
	// pullInterval is how often a pull that waits for the disk is looked at.
	pullInterval = 2 * time.Millisecond
	// lostTrack stands for the last delivered message when the client cannot say.
	lostTrack = -2
	// unsaid stands for it when the client may have delivered any.
	unsaid = math.MaxInt64
)

type consumer struct {
	netio.Wakeable[*consumer]
	session *session
	id      wire.ConsumerID
	sources []*source // one, unless it is composite; none once it is closed
	turn    int
	window

	prefetch         int
	browser, browsed bool

	pulling   bool
	pullUntil time.Time // zero for ever
	pullTimer *time.Timer
}

// source is one engine consumer.
type source struct {
	*engine.Consumer
	owner *consumer
	index uint16
	from  wire.Destination
	ended bool // its browse has
}

func (s *session) consumer(id wire.ConsumerID) *consumer {
	return s.consumers[linkID{id.Session, id.Value}]
}

func (s *session) addConsumer(info *wire.ConsumerInfo, r request) error {
	all, err := s.names.resolve(info.Destination)
	id := wire.ConsumerID{Connection: slices.Clone(info.ID.Connection), Session: info.ID.Session, Value: info.ID.Value}
	durable := len(info.SubscriptionName) > 0
	switch {
	case err != nil:
		return err
	case len(id.Connection) > codec.MaxNameSize:
		return codec.Errorf(codec.CodeProtocol, "a connection id must be at most %d bytes", codec.MaxNameSize)
	case s.consumer(id) != nil: // failover has replayed it
		return nil
	case durable && len(all) > 1:
		return codec.Errorf(codec.CodeDestination, "a durable subscription is to one topic or wildcard, not to a composite")
	case !slices.ContainsFunc(all, isNoTemporaryAdvisory):
		return s.addAdvisory(id, all)
	}
	k := &consumer{session: s, id: id, prefetch: int(info.Prefetch), browser: info.Browser}
	k.Value = k
	for i, d := range all {
		topic := d.Kind.IsTopic()
		c, err := s.conn.Client.NewConsumer(engine.ConsumerOptions{
			From: d, Selector: string(info.Selector), Subscription: string(info.SubscriptionName), Durable: durable,
			NoLocal: info.NoLocal && topic, Exclusive: info.Exclusive && !topic, Browse: info.Browser,
			MayHold: true, // a client does not say how it acknowledges
		}, k.wake)
		if err != nil {
			k.close(0, true)
			return err
		}
		k.sources = append(k.sources, &source{Consumer: c, owner: k, index: uint16(i), from: wireDestination(d, nil)})
	}
	if s.consumers == nil {
		s.consumers = map[linkID]*consumer{}
	}
	s.consumers[linkID{id.Session, id.Value}] = k
	k.touch()
	return s.answerAfterSync(r, nil, durable)
}

func (s *session) closeConsumer(id linkID, lastDelivered int64) {
	if k := s.consumers[id]; k != nil {
		delete(s.consumers, id)
		k.close(lastDelivered, true)
	}
}

// closeConsumers is given the last message that any of them has delivered.
func (s *session) closeConsumers(within func(linkID) bool, lastDelivered int64) {
	var closing []*consumer
	for id, k := range s.consumers {
		if within(id) {
			delete(s.consumers, id)
			closing = append(closing, k)
		}
	}
	for _, k := range closing {
		n := k.after(lastDelivered)
		k.close(lastDelivered, lastDelivered != unsaid && (len(closing) == 1 || n == 0 || k.entries[n-1].number == lastDelivered))
	}
	s.closeAdvisories(within)
}

// close counts the messages up to a dispatch number as seen by the application.
// Unless that is certain, a message is only marked as a repeat: one that merely
// waited in the prefetch must come no nearer to the dead-letter queue.
func (k *consumer) close(lastDelivered int64, certain bool) {
	if k.session.triedXA {
		// An application server reconnects at each refusal, which is no fault of the messages.
		lastDelivered, certain = 0, true
	} else if !certain && lastDelivered != lostTrack {
		lastDelivered = k.deliveredBelow - 1
	}
	seen := make([]uint64, len(k.sources))
	for _, e := range k.entries[:k.after(lastDelivered)] {
		seen[e.source] = e.tag + 1
	}
	for i, from := range k.sources {
		switch {
		case lastDelivered == lostTrack:
			from.Abandon()
		case certain:
			from.Close(seen[i])
		default:
			from.Leave(seen[i])
		}
	}
	if k.pullTimer != nil {
		k.pullTimer.Stop()
	}
	k.session.conn.Engine().Unreserve(k.reserved)
	k.sources, k.window = nil, window{}
}

func (k *consumer) wake() {
	if k.session.woken.Add(&k.Wakeable) {
		k.session.conn.Wake()
	}
}

// touch is wake from within Handle, which a Flush follows anyway.
func (k *consumer) touch() { k.session.woken.Add(&k.Wakeable) }

func (k *consumer) startPull(timeoutMillis int64) {
	if k.prefetch > 0 {
		return
	}
	if k.pulling, k.pullUntil = true, (time.Time{}); timeoutMillis != 0 {
		const aCentury = 100 * 365 * 24 * 3600 * 1000
		k.pullUntil = time.Now().Add(time.Duration(min(max(timeoutMillis, 0), aCentury)) * time.Millisecond)
	}
	k.touch()
}

func (k *consumer) credit() int {
	if k.pulling {
		return 1
	}
	return k.prefetch - k.prefetched
}

func (k *consumer) dispatch() error {
	if len(k.sources) == 0 {
		return nil
	}
	s := k.session
	k.turn++
	for i := range k.sources {
		if err := k.sources[(k.turn+i)%len(k.sources)].dispatch(); err != nil {
			return err
		}
	}
	if s.conn.Full() {
		s.paused.Add(&k.Wakeable)
	}
	switch over := k.browser && !slices.ContainsFunc(k.sources, func(from *source) bool { return !from.ended }); {
	case over && (k.pulling || !k.browsed && k.prefetch > 0):
		k.browsed = true
		k.sendNothing()
	case !k.pulling || k.pullUntil.IsZero():
	case time.Now().Before(k.pullUntil):
		k.wakeIn(time.Until(k.pullUntil))
	case k.Paused() || slices.ContainsFunc(k.sources, func(from *source) bool { return !from.ended && !from.CaughtUp() }):
		k.wakeIn(pullInterval)
	default:
		k.sendNothing()
	}
	return nil
}

func (k *consumer) wakeIn(d time.Duration) {
	if k.pullTimer == nil {
		k.pullTimer = time.AfterFunc(d, k.wake)
	} else {
		k.pullTimer.Reset(d)
	}
}

// sendNothing ends a pull or a browse.
func (k *consumer) sendNothing() {
	k.pulling = false
	k.session.conn.Write(wire.AppendNullDispatch(nil, k.id, k.sources[0].from))
}

func (from *source) dispatch() error {
	for k := from.owner; !from.ended; {
		grant, first := min(max(k.credit(), 0), maxGrant), from.NextTag()
		if err := k.makeRoom(k.session.conn.Engine(), grant); err != nil {
			return err
		}
		from.Revoke()
		from.Grant(int64(grant), math.MaxInt32)
		if err := from.Dispatch(from); err != nil {
			if from.ended = errors.Is(err, errEndOfBrowse); !from.ended {
				return err
			}
		}
		if from.NextTag()-first < maxGrant {
			break
		}
	}
	return nil
}

var errEndOfBrowse = &codec.Error{Code: codec.CodeEnd}

// Full is part of [engine.Sink].
func (from *source) Full() bool { return from.owner.session.conn.Full() }

// Deliver is part of [engine.Sink].
func (from *source) Deliver(d engine.Delivery) {
	defer d.Hold.Release()
	k, s := from.owner, from.owner.session
	s.advise(nil) // a client must know of a temporary destination before it is asked to reply there
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	var fromName, replyName [codec.MaxNameSize]byte
	out := wire.Dispatch{
		Peer: s.peer, Consumer: k.id, Destination: from.from, Timestamp: d.Timestamp, Priority: d.Priority,
		Persistent: d.Persistent, Redeliveries: d.Redeliveries, ReferenceSize: referenceSize,
	}
	if d.From.Name != "" {
		out.Destination = wireDestination(d.From, fromName[:0])
	}
	v, tag := &w.message.View, d.Tag
	for id := range d.Each(v) {
		out.ID, out.BrokerSequence, out.ReplyTo = id, s.nextDispatch, wire.Destination{}
		if len(v.ReplyTo) > 0 {
			out.ReplyTo = wireDestination(v.ReplyDestination(), replyName[:0])
		}
		e := entry{number: s.nextDispatch, tag: tag, expiry: v.Expiry, source: from.index, priority: int8(d.Priority.Level())}
		if s.faultTolerant {
			e.hash = wire.HashOf(v, id)
		}
		k.add(e)
		s.nextDispatch, tag = s.nextDispatch+1, tag+1

		head, body, tail := wire.AppendDispatch(w.frame[:0], v, &out)
		if s.conn.WriteLarge(head); body != nil {
			s.conn.WriteHeld(body, d.Hold.Another())
			s.conn.WriteLarge(tail)
		}
		if cap(head) <= 64<<10 {
			w.frame = head
		}
	}
	*v, k.pulling = codec.View{}, false
}
