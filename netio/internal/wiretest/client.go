package wiretest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Client sends the bytes that a test gives it, and reads only when told to.
// Anything unexpected ends the test.
type Client struct {
	Conn    io.ReadWriteCloser
	Welcome codec.Welcome

	t        testing.TB
	writing  sync.Mutex
	requests uint64
}

// NewClient takes over conn.
func NewClient(t testing.TB, conn io.ReadWriteCloser) *Client {
	// A pipe has no deadlines, but closing it ends a read too.
	watchdog := time.AfterFunc(Patience, func() {
		t.Error("a connection outlasted the test's patience")
		_ = conn.Close()
	})
	t.Cleanup(func() {
		watchdog.Stop()
		_ = conn.Close()
	})
	return &Client{Conn: conn, t: t}
}

// TrySend writes frames in one piece.
func (c *Client) TrySend(frames ...[]byte) error {
	joined := bytes.Join(frames, nil) // first, or a large frame would hold up KeepAlive
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.Conn.Write(joined)
	return err
}

// Send is TrySend that must work.
func (c *Client) Send(frames ...[]byte) {
	c.t.Helper()
	Must(c.t, c.TrySend(frames...))
}

// KeepAlive pings, with time to spare, until the connection ends.
func (c *Client) KeepAlive() *Client {
	ticker := time.NewTicker(time.Duration(c.Welcome.HeartbeatMS) * time.Millisecond / 4)
	go func() {
		for c.TrySend(codec.AppendPing(nil)) == nil {
			select {
			case <-ticker.C:
			case <-c.t.Context().Done():
				return
			}
		}
	}()
	return c
}

// ReadFrame reads the next frame of r, and not a byte more.
func ReadFrame(r io.Reader) (codec.Frame, error) {
	var header [codec.FrameHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return codec.Frame{}, err
	}
	f := codec.Frame{Type: codec.FrameType(header[4]), Payload: make([]byte, binary.BigEndian.Uint32(header[:]))}
	_, err := io.ReadFull(r, f.Payload)
	return f, err
}

// Next returns the next frame that is not a ping.
func (c *Client) Next() codec.Frame {
	c.t.Helper()
	for {
		f, err := ReadFrame(c.Conn)
		Must(c.t, err)
		if f.Type != codec.FramePing {
			return f
		}
	}
}

// Expect returns the next frame of the given type. It passes over confirms,
// since credit may come at any time.
func (c *Client) Expect(want codec.FrameType) codec.Frame {
	c.t.Helper()
	for {
		switch f := c.Next(); f.Type {
		case want:
			return f
		case codec.FrameConfirm:
		default:
			c.t.Fatalf("got a %v frame, want %v: %.200q", f.Type, want, f.Payload)
		}
	}
}

// Greet shakes hands.
func (c *Client) Greet() {
	c.t.Helper()
	c.Send(Hello())
	Must(c.t, codec.ParseControl(c.Expect(codec.FrameWelcome), &c.Welcome))
}

// Reply reads a reply.
func (c *Client) Reply() (reply codec.Reply) {
	c.t.Helper()
	Must(c.t, codec.ParseControl(c.Expect(codec.FrameReply), &reply))
	return reply
}

// Ask numbers and sends a request, and returns its reply.
func (c *Client) Ask(req codec.Request) codec.Reply {
	c.t.Helper()
	c.requests++
	req.ID = c.requests
	c.Send(Request(req))
	reply := c.Reply()
	if reply.ID != req.ID {
		c.t.Fatalf("got the reply to request %d, want %d", reply.ID, req.ID)
	}
	return reply
}

// Do is Ask for a request that must succeed.
func (c *Client) Do(req codec.Request) codec.Reply {
	c.t.Helper()
	reply := c.Ask(req)
	if reply.Error != nil {
		c.t.Fatalf("%s failed: %v", req.Op, reply.Error)
	}
	return reply
}

// Consume opens a consumer with credit for some messages, of any size.
func (c *Client) Consume(link uint64, from string, messages uint64) {
	c.t.Helper()
	c.Do(codec.Request{Op: codec.OpConsume, Link: link, Destination: from})
	c.Send(Counts(codec.FrameCredit, link, messages, 1<<40))
}

// Delivery reads a deliver frame, and returns its bodies too.
func (c *Client) Delivery() (d codec.Delivery, bodies []string) {
	c.t.Helper()
	Must(c.t, codec.ParseDelivery(c.Expect(codec.FrameDeliver).Payload, &d))
	var dec codec.Decoder
	for dec.Reset(&d, codec.Destination{}); dec.Remaining() > 0; {
		var m codec.Message
		Must(c.t, dec.Next(&m))
		bodies = append(bodies, string(m.Body))
	}
	if len(bodies) != d.Count {
		c.t.Fatalf("a delivery of %d messages holds %d", d.Count, len(bodies))
	}
	return d, bodies
}

// Bodies reads deliveries until it has n messages or more.
func (c *Client) Bodies(n int) (all []string) {
	c.t.Helper()
	for len(all) < n {
		_, bodies := c.Delivery()
		all = append(all, bodies...)
	}
	return all
}

// ExpectEnd reads the connection's failure frame and then its end, and closes it.
func (c *Client) ExpectEnd(code codec.Code, cause string) {
	c.t.Helper()
	var failure codec.Failure
	Must(c.t, codec.ParseControl(c.Expect(codec.FrameFailure), &failure))
	WantError(c.t, &failure.Error, code, cause)
	if f, err := ReadFrame(c.Conn); failure.Link != 0 || !errors.Is(err, io.EOF) {
		c.t.Fatalf("after the failure of link %d came %v (%v), want the end of the connection", failure.Link, f.Type, err)
	}
	_ = c.Conn.Close()
}

// RoundTrip proves that c works, by sending itself a message on links 1000 and 1001.
func (c *Client) RoundTrip() {
	c.t.Helper()
	c.Produce(1000, "round-trip").Publish("still here")
	c.Consume(1001, "round-trip", 1)
	if _, bodies := c.Delivery(); bodies[0] != "still here" {
		c.t.Fatalf("got %q back", bodies)
	}
	c.Send(Counts(codec.FrameAck, 1001, 0, 1))
	c.Do(codec.Request{Op: codec.OpClose, Link: 1000})
	c.Do(codec.Request{Op: codec.OpClose, Link: 1001})
}

// WantError checks err's code, and that its reason names the cause.
func WantError(t testing.TB, err *codec.Error, code codec.Code, cause string) {
	t.Helper()
	if err == nil || err.Code != code || !strings.Contains(err.Reason, cause) {
		t.Fatalf("got %#v, want a %s error about %q", err, code, cause)
	}
}

// Producer keeps the counts of a producer link. While it waits, no other link
// of its client may have news.
type Producer struct {
	Credit          int
	Sent, Confirmed uint64

	client *Client
	link   uint64
}

// Produce opens a producer.
func (c *Client) Produce(link uint64, to string) *Producer {
	c.t.Helper()
	reply := c.Do(codec.Request{Op: codec.OpProduce, Link: link, Destination: to})
	return &Producer{Credit: reply.Credit, client: c, link: link}
}

// Post sends one persistent batch, once it has the credit.
func (p *Producer) Post(bodies ...string) {
	p.client.t.Helper()
	messages := Messages(bodies...)
	cost := len(messages) + codec.BatchOverhead
	if cost > p.Credit {
		p.client.Send(Counts(codec.FrameWant, p.link, uint64(cost), 0))
	}
	for cost > p.Credit {
		p.ReadConfirm()
	}
	p.client.Send(Batch(p.link, p.Sent, len(bodies), messages))
	p.Credit -= cost
	p.Sent += uint64(len(bodies))
}

// Publish is Post, and waits until all that was sent is confirmed.
func (p *Producer) Publish(bodies ...string) {
	p.client.t.Helper()
	for p.Post(bodies...); p.Confirmed < p.Sent; {
		p.ReadConfirm()
	}
}

// ReadConfirm reads one confirm frame.
func (p *Producer) ReadConfirm() {
	p.client.t.Helper()
	counts, err := codec.ParseCounts(p.client.Expect(codec.FrameConfirm))
	Must(p.client.t, err)
	if counts.Link != p.link || counts.A < p.Confirmed || counts.A > p.Sent {
		p.client.t.Fatalf("got the confirm %+v on link %d, with %d of %d confirmed", counts, p.link, p.Confirmed, p.Sent)
	}
	p.Confirmed, p.Credit = counts.A, p.Credit+int(counts.B)
}
