package client_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestHeadersAndPropertiesArriveAsSent(t *testing.T) {
	full := client.Message{
		Body: []byte("größe"), Kind: client.TextBody, Priority: client.PriorityOf(9),
		CorrelationID: "request-7", ReplyTo: client.Topic("replies"), Type: "order", Group: "customer-3",
		Expiry: time.UnixMicro(4e15 + 1), DeliveryTime: time.UnixMicro(1e15 + 1),
		Properties: client.PropertiesOf(map[string]any{
			"bool": true, "int8": int8(-1), "int16": int16(1), "int32": int32(1), "int64": int64(math.MinInt64),
			"float32": float32(1.5), "float64": 1.5, "string": "é", "bytes": []byte{0, 255}, "nil": nil,
		}),
	}
	messages := []client.Message{
		full,
		{Body: []byte{0}}, // nothing may be left over from the one before
		{Body: []byte{1}, NonPersistent: true, Priority: client.PriorityOf(0)},
		{Body: []byte{0x80}, Kind: client.MapBody},
		{Kind: client.NoBody},
		{},
	}
	everywhere(t, func(r *rig) {
		s := r.session()
		p, ids := r.producer(s, orders), map[client.ID]bool{}
		for _, options := range [][]client.ConsumerOption{nil, {client.Borrow()}} {
			c := r.consumer(s, orders, options...)
			for _, want := range messages {
				before := time.Now().Truncate(time.Microsecond)
				r.ok(p.Send(r.ctx, &want))
				got := *r.receive(c)
				if ids[got.ID] || got.Timestamp.Before(before) || got.Timestamp.After(time.Now()) {
					r.Errorf("a message sent at %v has time %v and id %v, after %v", before, got.Timestamp, got.ID, ids)
				}
				ids[got.ID] = true
				want.ID, want.Timestamp, want.Destination = got.ID, got.Timestamp, orders
				if len(got.Body) == 0 {
					got.Body = nil
				}
				if !reflect.DeepEqual(got, want) {
					r.Errorf("got  %#v\nwant %#v", got, want)
				}
			}
			r.ok(c.Close())
		}
	})
}

func TestEveryKindOfBodyIsReadBack(t *testing.T) {
	type seat struct {
		Row   int
		Guest string
	}
	values := map[string]any{"row": int32(7), "paid": true}
	everywhere(t, func(r *rig) {
		r.send(orders, client.Text("größe"), client.Bytes([]byte{0, 255}), must(client.Map(values)),
			must(client.Stream(int8(1), "two")), must(client.Object(seat{7, "Zoë"})))
		r.restart()
		c := r.consumer(r.session(), orders)
		got := []any{must(r.receive(c).Text()), r.receive(c).Body, must(r.receive(c).Map()), must(r.receive(c).Stream()), new(seat)}
		r.ok(r.receive(c).Object(got[4]))
		if want := []any{"größe", []byte{0, 255}, values, []any{int8(1), "two"}, &seat{7, "Zoë"}}; !reflect.DeepEqual(got, want) {
			r.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestBadMessageIsRefusedAndCostsNothingElse(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		p := r.producer(s, orders)
		for _, bad := range []struct {
			client.Message
			want error
		}{
			{client.Message{Properties: client.PropertiesOf(map[string]any{"when": time.Now()})}, client.ErrInvalidMessage},
			{client.Message{CorrelationID: "\xff"}, client.ErrInvalidMessage},
			{client.Message{Kind: 99}, client.ErrInvalidMessage},
			{client.Message{ReplyTo: client.Queue("a*")}, client.ErrInvalidMessage},
			{client.Message{Type: strings.Repeat("x", 1<<20+1)}, client.ErrTooLarge},
		} {
			r.notSent(p.Send(r.ctx, &bad.Message), bad.want)
			r.notSent(p.SendAsync(r.ctx, &bad.Message), bad.want)
		}
		r.ok(p.Send(r.ctx, numbered(0)))
		r.expect(r.consumer(s, orders), 0, 1, 0)
	}, inMemory)
}

func TestBadDestinationIsRefused(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		for _, name := range []string{"", " padded", "a\nb", "a*", strings.Repeat("x", 256)} {
			_, err := s.Producer(r.ctx, client.Queue(name))
			r.is(err, client.ErrInvalidDestination)
			_, err = s.Consumer(r.ctx, client.Topic(name))
			r.is(err, client.ErrInvalidDestination)
		}
		odd := client.Queue("topic://größe 7")
		r.fill(odd, 0, 1)
		r.expect(r.consumer(s, odd), 0, 1, 0)
	}, inMemory)
}

func TestBodiesOfEverySizeUpToTheLimit(t *testing.T) {
	const limit = 6 << 20 // more than a producer's window or a consumer's prefetch
	noise := make([]byte, limit+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sizes := []int{limit, 1, 512, 513, 2 << 10, 16 << 10, 255 << 10, 1<<20 + 1, 1}
	everywhere(t, func(r *rig) {
		conn := r.connect()
		if got := conn.MaxBodySize(); got != limit {
			r.Fatalf("the limit is %d", got)
		}
		p := r.producer(conn.Session(), orders)
		r.notSent(p.Send(r.ctx, &client.Message{Body: noise}), client.ErrTooLarge)
		for i, size := range sizes {
			r.ok(p.SendAsync(r.ctx, &client.Message{Body: noise[i : i+size]}))
		}
		r.ok(p.Close())

		r.config.MaxMessageSize = 1 << 10 // must not strand what is stored
		r.restart()
		c := r.consumer(r.session(), orders)
		for i, size := range sizes {
			if m := r.receive(c); !bytes.Equal(m.Body, noise[i:i+size]) {
				r.Fatalf("a body of %d bytes came back changed, with %d", size, len(m.Body))
			}
		}
	}, func(c *spillway.Config) { c.MaxMessageSize, c.DiskLimit = limit, 64<<20 })
}

func TestKeptMessagesOutliveTheirConsumer(t *testing.T) {
	body := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, n%700) }
	everywhere(t, func(r *rig) {
		conn := r.connect()
		p, c := r.producer(conn.Session(), orders), r.consumer(conn.Session(), orders)
		kept := make([]*client.Message, 3000)
		for n := range kept {
			m := &client.Message{Body: body(n), Properties: client.PropertiesOf(map[string]any{"n": n, "copy": body(n)})}
			r.ok(p.SendAsync(r.ctx, m))
			clear(m.Body) // the producer has its own copy
		}
		for n := range kept {
			kept[n] = r.receive(c)
		}
		r.ok(conn.Close())
		for n, m := range kept {
			if got := m.Properties.Map(); !bytes.Equal(m.Body, body(n)) || got["n"] != int64(n) || !bytes.Equal(got["copy"].([]byte), body(n)) {
				r.Fatalf("message %d has changed: %v", n, m)
			}
			m.Body = append(m.Body, "must not reach the next"...)
		}
	}, inMemory)
}

func TestBorrowReusesOneMessage(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 5000)
		c := r.consumer(r.session(), orders, client.Borrow())
		first := r.receive(c)
		for n := 1; n < 5000; n++ {
			m := r.receive(c)
			if m != first || number(m) != n {
				r.Fatalf("message %d is %q at %p, and the first was at %p", n, m.Body, m, first)
			}
			m.Body = append(m.Body, "must not reach the next"...)
		}
	}, inMemory)
}
