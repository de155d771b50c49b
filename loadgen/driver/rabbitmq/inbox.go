package rabbitmq

import (
	"context"
	"time"
)

// inbox is a consumer: it gathers the deliveries of several subscriptions, and
// acknowledges them many at a time.
type inbox struct {
	deliveries    chan delivery
	subscriptions []*subscription
	ackEvery      int
	ackDelay      time.Duration

	alive context.Context // its cause is why no more deliveries will come
	fail  context.CancelCauseFunc
}

type delivery struct {
	body     []byte
	position int64
	from     *subscription
}

type subscription struct {
	ack func(through int64) error // nil if nothing is acknowledged

	// These belong to Listen.
	handled int64
	unacked int
}

func newInbox(broker context.Context, size, ackEvery int, ackDelay time.Duration) *inbox {
	in := &inbox{deliveries: make(chan delivery, size), ackEvery: ackEvery, ackDelay: ackDelay}
	in.alive, in.fail = context.WithCancelCause(broker)
	return in
}

func (in *inbox) put(d delivery) {
	select {
	case in.deliveries <- d: // cheaper than the choice below
		return
	default:
	}
	select {
	case in.deliveries <- d:
	case <-in.alive.Done():
	}
}

func (in *inbox) Buffered() int { return len(in.deliveries) }

func (in *inbox) Listen(ctx context.Context, handle func(body []byte)) error {
	ticker := time.NewTicker(in.ackDelay)
	defer ticker.Stop()
	defer in.settleAll()
	for {
		select {
		case d := <-in.deliveries:
			in.take(d, handle)
			for n := min(in.Buffered(), 16); n > 0 && ctx.Err() == nil; n-- {
				in.take(<-in.deliveries, handle)
			}
			if ctx.Err() != nil {
				return nil
			}
		case <-ticker.C:
			in.settleAll()
		case <-ctx.Done():
			return nil
		case <-in.alive.Done():
			return context.Cause(in.alive)
		}
	}
}

func (in *inbox) take(d delivery, handle func(body []byte)) {
	handle(d.body)
	d.from.handled = d.position
	if d.from.unacked++; d.from.unacked >= in.ackEvery {
		in.settle(d.from)
	}
}

func (in *inbox) settleAll() {
	for _, s := range in.subscriptions {
		in.settle(s)
	}
}

func (in *inbox) settle(s *subscription) {
	if s.unacked > 0 && s.ack != nil {
		if err := s.ack(s.handled); err != nil {
			in.fail(err)
		}
	}
	s.unacked = 0
}
