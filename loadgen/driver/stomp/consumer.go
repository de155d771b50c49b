package stomp

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

type consumer struct {
	*connection
	acks     bool
	ackEvery int

	arrived []arrival // from one read
	ackIDs  []byte    // theirs
	handled int
	owed    [][]byte // for each subscription, the last ack id that is handled and not sent
	out     []byte
}

type arrival struct {
	body, ackID  []byte
	subscription int
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	conn, err := b.connect(ctx, b.newClientID())
	if err != nil {
		return nil, err
	}
	c := &consumer{connection: conn, acks: b.spec.Acked, ackEvery: max(b.prefetch/4, 1), owed: make([][]byte, len(b.spec.Destinations))}
	for i := range b.spec.Destinations {
		if err := c.request(ctx, c.keepEarly, stomp.Subscribe, b.subscription(i)...); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (b *broker) subscription(i int) []string {
	id := strconv.Itoa(i)
	name, routingType := b.destination(i)
	headers := []string{"id", id, "destination", name, "subscription-type", routingType}
	if b.spec.Acked {
		headers = append(headers, "ack", "client")
	}
	if b.durable() {
		headers = append(headers, "activemq.subscriptionName", id)
	}
	if b.artemis() { // it counts bytes, with headers
		return append(headers, "consumer-window-size", strconv.FormatInt(min(int64(b.prefetch)*(b.spec.Size+256), 1<<30), 10))
	}
	return append(headers, "activemq.prefetchSize", strconv.Itoa(b.prefetch))
}

// keepEarly copies a message that comes while a later SUBSCRIBE is awaited.
func (c *consumer) keepEarly() error {
	c.frame.Body = bytes.Clone(c.frame.Body)
	return c.keep()
}

func (c *consumer) keep() error {
	a := arrival{body: c.frame.Body}
	if c.frame.Command != stomp.Message {
		return fmt.Errorf("the broker sent a consumer a %v frame", c.frame.Command)
	}
	if c.acks {
		id := c.frame.Get("ack")
		subscription, ok := stomp.ParseNumber(c.frame.Get("subscription"))
		if !ok || subscription >= int64(len(c.owed)) || len(id) == 0 {
			return fmt.Errorf("the broker sent a message with the subscription %.40q and the ack %.40q", c.frame.Get("subscription"), id)
		}
		c.ackIDs = append(c.ackIDs, id...)
		a.subscription, a.ackID = int(subscription), c.ackIDs[len(c.ackIDs)-len(id):]
	}
	c.arrived = append(c.arrived, a)
	return nil
}

func (c *consumer) Listen(ctx context.Context, handle func([]byte)) error {
	defer context.AfterFunc(ctx, func() { _ = c.SetReadDeadline(time.Now()) })()
	for {
		err := c.parseAll()
		if handleErr := c.handleAll(ctx, handle); err == nil {
			err = handleErr
		}
		if err == nil && ctx.Err() == nil {
			err = c.fill()
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
}

func (c *consumer) parseAll() error {
	for {
		whole, err := c.next()
		if whole {
			err = c.keep()
		}
		if !whole || err != nil {
			return err
		}
	}
}

func (c *consumer) handleAll(ctx context.Context, handle func([]byte)) error {
	for c.handled = 0; c.handled < len(c.arrived) && ctx.Err() == nil; {
		a := &c.arrived[c.handled]
		c.handled++
		handle(a.body)
		if c.owed[a.subscription] = a.ackID; c.handled%c.ackEvery == 0 {
			if err := c.acknowledge(); err != nil {
				return err
			}
		}
	}
	c.arrived, c.ackIDs = c.arrived[:0], c.ackIDs[:0]
	return c.acknowledge()
}

func (c *consumer) acknowledge() (err error) {
	c.out = c.out[:0]
	for _, id := range c.owed {
		if id != nil {
			c.out = stomp.AppendBody(stomp.AppendHeader(stomp.AppendCommand(c.out, stomp.Ack), stomp.V12, "id", id), nil)
		}
	}
	if clear(c.owed); len(c.out) > 0 {
		_, err = c.Write(c.out)
	}
	return err
}

func (c *consumer) Buffered() int { return len(c.arrived) - c.handled }
