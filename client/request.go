package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"

	"github.com/spillway-mq/spillway/codec"
)

// Request sends m and waits for its reply, which [Connection.Reply] sends. The
// copy that goes out has a temporary queue as its ReplyTo, and a CorrelationID
// that the reply must repeat: m's own, or else a new one. Give ctx a deadline,
// since there may be no reply, and a reconnect may lose one.
func (c *Connection) Request(ctx context.Context, to Destination, m *Message) (*Message, error) {
	replies, err := c.requester.open(ctx)
	if err != nil {
		return nil, err
	}
	request := *m
	if request.ReplyTo = replies.queue; request.CorrelationID == "" {
		request.CorrelationID = rand.Text()
	}
	answer := make(chan *Message, 1)
	if _, taken := replies.awaited.LoadOrStore(request.CorrelationID, answer); taken {
		return nil, codec.Errorf(codec.CodeInUse, "another request waits with the correlation id %.80q", request.CorrelationID)
	}
	defer replies.awaited.Delete(request.CorrelationID)
	if err := c.senders.send(ctx, to, &request); err != nil {
		return nil, err
	}
	select {
	case reply := <-answer:
		return reply, nil
	case <-replies.ended:
		return nil, replies.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Reply sends m to the ReplyTo of request, with its CorrelationID, or its ID if
// it has none. It returns [ErrNotFound] if the requester has gone.
func (c *Connection) Reply(ctx context.Context, request, m *Message) error {
	if request.ReplyTo == (Destination{}) {
		return codec.Errorf(codec.CodeDestination, "the request has no reply-to destination")
	}
	reply := *m
	if reply.CorrelationID = request.CorrelationID; reply.CorrelationID == "" {
		reply.CorrelationID = request.ID.String()
	}
	return c.senders.send(ctx, request.ReplyTo, &reply)
}

// requester opens the one queue that takes the replies to all of a
// connection's requests.
type requester struct {
	conn    *Connection
	turn    chan struct{} // guards the rest
	queue   Destination
	replies *replies
}

// replies hands what arrives on a queue to the calls that wait for it.
type replies struct {
	queue   Destination
	awaited sync.Map // correlation id to chan *Message
	err     error    // set before ended is closed
	ended   chan struct{}
}

func (r *requester) init(c *Connection) { r.conn, r.turn = c, make(chan struct{}, 1) }

func (r *requester) open(ctx context.Context) (_ *replies, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r.replies != nil {
		select {
		case <-r.replies.ended:
		default:
			return r.replies, nil
		}
	}
	if r.queue == (Destination{}) {
		if r.queue, err = r.conn.TemporaryQueue(ctx); err != nil {
			return nil, err
		}
	}
	consumer, err := r.conn.internalSession().Consumer(ctx, r.queue, Prefetch(maxPrefetch))
	if err != nil {
		return nil, err
	}
	r.replies = &replies{queue: r.queue, ended: make(chan struct{})}
	go r.replies.route(context.WithoutCancel(ctx), consumer)
	return r.replies, nil
}

func (r *replies) route(ctx context.Context, from *Consumer) {
	err := from.Listen(ctx, func(m *Message) error {
		if answer, ok := r.awaited.Load(m.CorrelationID); ok {
			select {
			case answer.(chan *Message) <- m:
			default: // it is not the first reply
			}
		}
		return nil
	})
	r.err = cmp.Or(err, ErrClosed)
	close(r.ended)
	_ = from.Close()
}
