package stomp_test

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/stomp"
)

// broker is Spillway or a peer. In what its clients write or expect, $ stands
// for a name that no other test has.
type broker struct {
	*wiretest.Broker // nil for a peer
	t                *testing.T
	address, name    string
}

func start(t *testing.T) *broker { return startWith(t, wiretest.OnDisk(disktest.New())) }

func startWith(t *testing.T, config engine.Config) *broker {
	b := wiretest.Start(t, wiretest.Options{Transport: wiretest.TCP, Engine: config, Protocol: stomp.Protocol("test")})
	return &broker{b, t, b.Addr().String(), "q"}
}

type client struct {
	*net.TCPConn
	*broker
	parser wire.Parser
	unread []byte
	early  []frame // messages that came while a receipt was awaited
}

type frame struct {
	command wire.Command
	headers map[string]string
	body    string
}

func (b *broker) dial() *client {
	b.t.Helper()
	conn, err := net.Dial("tcp", b.address)
	wiretest.Must(b.t, err)
	b.t.Cleanup(func() { conn.Close() })
	wiretest.Must(b.t, conn.SetDeadline(time.Now().Add(wiretest.Patience)))
	return &client{TCPConn: conn.(*net.TCPConn), broker: b, parser: wire.Parser{MaxBodySize: codec.MaxBodySize}}
}

func (b *broker) connect(headers ...string) *client { return b.connectAs(wire.V12, headers...) }

func (b *broker) connectAs(v wire.Version, headers ...string) *client {
	b.t.Helper()
	c := b.dial()
	c.write("CONNECT", "", append(headers, "accept-version:"+v.String(), "host:localhost")...)
	c.expect(wire.Connected, "version:"+v.String())
	c.parser.Version = v
	return c
}

func text(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func (c *client) raw(data string) {
	c.t.Helper()
	_, err := io.WriteString(c, strings.ReplaceAll(data, "$", c.name))
	wiretest.Must(c.t, err)
}

func (c *client) write(command, body string, headers ...string) {
	c.t.Helper()
	c.raw(text(command, body, headers...))
}

// do sends a frame and waits for its receipt.
func (c *client) do(command string, headers ...string) { c.t.Helper(); c.doWith(command, "", headers) }

func (c *client) send(to, body string, headers ...string) {
	c.t.Helper()
	c.doWith("SEND", body, append(headers, "destination:"+to))
}

func (c *client) doWith(command, body string, headers []string) {
	c.t.Helper()
	c.write(command, body, append(headers, "receipt:r")...)
	f := c.read()
	for ; f.command == wire.Message; f = c.read() {
		c.early = append(c.early, f)
	}
	c.check(f, wire.Receipt, "receipt-id:r")
}

func (c *client) subscribe(to string, headers ...string) *client {
	c.t.Helper()
	c.do("SUBSCRIBE", append(headers, "id:s", "destination:"+to)...)
	return c
}

// settle sends an ACK or a NACK, as the version spells it.
func (c *client) settle(command string, m frame, headers ...string) {
	c.t.Helper()
	escaped := func(name string) string {
		return string(wire.AppendEscaped(nil, c.parser.Version, m.headers[name]))
	}
	switch c.parser.Version {
	case wire.V12:
		headers = append(headers, "id:"+escaped("ack"))
	case wire.V11:
		headers = append(headers, "subscription:"+escaped("subscription"), "message-id:"+escaped("message-id"))
	default:
		headers = append(headers, "message-id:"+escaped("message-id"))
	}
	c.do(command, headers...)
}

func (c *client) tryRead() (frame, error) {
	c.t.Helper()
	for f := new(wire.Frame); ; {
		n, err := c.parser.Parse(c.unread, f)
		wiretest.Must(c.t, err)
		if c.unread = c.unread[n:]; n == 0 {
			more := make([]byte, 32<<10)
			if n, err = c.Read(more); err != nil {
				return frame{}, err
			}
			c.unread = append(c.unread, more[:n]...)
		} else if f.Command != wire.Heartbeat {
			got := frame{f.Command, map[string]string{}, string(f.Body)}
			for _, h := range f.Headers {
				if _, twice := got.headers[string(h.Name)]; twice {
					c.t.Errorf("the header %q came twice", h.Name)
				}
				got.headers[string(h.Name)] = string(h.Value)
			}
			return got, nil
		}
	}
}

func (c *client) read() frame {
	c.t.Helper()
	f, err := c.tryRead()
	wiretest.Must(c.t, err)
	return f
}

// check takes "name:value" for a header that f has, and "name" for one that it lacks.
func (c *client) check(f frame, command wire.Command, headers ...string) frame {
	c.t.Helper()
	for _, h := range headers {
		name, want, present := strings.Cut(strings.ReplaceAll(h, "$", c.name), ":")
		if got, has := f.headers[name]; got != want || has != present {
			c.t.Fatalf("want %v with %q, got %v %q %.80q", command, h, f.command, f.headers, f.body)
		}
	}
	if f.command != command {
		c.t.Fatalf("want %v, got %v %q", command, f.command, f.headers)
	}
	return f
}

func (c *client) expect(command wire.Command, headers ...string) frame {
	c.t.Helper()
	return c.check(c.read(), command, headers...)
}

func (c *client) message(body string, headers ...string) (f frame) {
	c.t.Helper()
	if len(c.early) > 0 {
		f, c.early = c.early[0], c.early[1:]
	} else {
		f = c.read()
	}
	if c.check(f, wire.Message, headers...); f.body != body {
		c.t.Fatalf("want the body %.80q, got %.80q with %q", body, f.body, f.headers)
	}
	return f
}

// nothingMore shows that no message comes before one that is sent now.
func (c *client) nothingMore(to string) {
	c.t.Helper()
	c.send(to, "last", "persistent:true")
	c.message("last")
}

// refused expects an ERROR that gives the reason, and then the end.
func (c *client) refused(reason string, headers ...string) {
	c.t.Helper()
	if f := c.expect(wire.Error, headers...); !strings.Contains(f.body, reason) || f.headers["message"] == "" {
		c.t.Fatalf("want %q, got %q %q", reason, f.headers, f.body)
	}
	c.ended()
}

func (c *client) ended() {
	c.t.Helper()
	if f, err := c.tryRead(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("want the end, got %v, %v", f, err)
	}
}

// publish sends as a client of another protocol would.
func (b *broker) publish(views ...codec.View) {
	b.t.Helper()
	c, err := b.Engine.Connect(engine.ClientOptions{})
	wiretest.Must(b.t, err)
	defer c.Close()
	p, err := c.NewProducer(codec.Destination{Name: b.name}, nil, func() {})
	wiretest.Must(b.t, err)
	defer p.Close()
	buf, e := codec.GetBuffer(0), codec.Envelope{Count: len(views), Timestamp: 5000}
	rand.Read(e.First.Stream[:])
	for _, v := range views {
		buf.B = v.Append(buf.B)
	}
	wiretest.Must(b.t, p.Want(int64(len(buf.B)+codec.BatchOverhead), 0))
	p.Poll()
	wiretest.Must(b.t, p.Publish(&e, buf.B, buf))
}
