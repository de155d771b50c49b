package stomp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

const keepAliveInterval = 20 * time.Second

// connection is read by one goroutine at a time, and written by one.
type connection struct {
	net.Conn
	server string // as the broker names itself

	parser stomp.Parser
	frame  stomp.Frame
	buffer []byte
	unread []byte // within buffer
}

// connect logs in at host. clientID may be empty.
func connect(ctx context.Context, sockets *driver.Sockets, a driver.Address, host, clientID string) (*connection, error) {
	if strings.ContainsAny(a.User+a.Password+a.Path, "\r\n\x00") {
		return nil, errors.New("STOMP cannot carry a line end or a NUL in a login or a virtual host")
	}
	socket, err := sockets.Dial(ctx, host)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	c := &connection{Conn: socket, parser: stomp.Parser{Version: stomp.V12, MaxBodySize: codec.MaxBodySize}, buffer: make([]byte, 4<<10)}
	name, _, _ := net.SplitHostPort(host)
	if a.TLS != nil {
		config := a.TLS.Clone()
		config.ServerName = name
		c.Conn = tls.Client(socket, config)
	}
	if a.Path != "" {
		name = a.Path
	}
	hello := appendFrame(nil, stomp.Connect, stomp.Unagreed,
		"accept-version", "1.2", "host", name, "login", a.User, "passcode", a.Password, "client-id", clientID)
	if _, err = c.Write(hello); err == nil {
		err = c.await(stomp.Connected, nil)
	}
	if err == nil && string(c.frame.Get("version")) != "1.2" {
		err = errors.New("the broker does not speak STOMP 1.2")
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("logging in at %s: %w", host, errors.Join(context.Cause(ctx), err))
	}
	c.server = string(c.frame.Get("server"))
	c.keepAlive()
	return c, nil
}

// keepAlive sends line ends until the socket closes, since Artemis drops a
// client that is silent for a minute. Every other write is of whole frames.
func (c *connection) keepAlive() {
	socket := c.Conn
	var beat func()
	beat = func() {
		if _, err := socket.Write([]byte("\n")); err == nil {
			time.AfterFunc(keepAliveInterval, beat)
		}
	}
	time.AfterFunc(keepAliveInterval, beat)
}

// appendFrame takes names and values in turn, and leaves out empty values.
func appendFrame(b []byte, command stomp.Command, v stomp.Version, headers ...string) []byte {
	return stomp.AppendBody(appendHeaders(stomp.AppendCommand(b, command), v, headers...), nil)
}

func appendHeaders(b []byte, v stomp.Version, headers ...string) []byte {
	for pair := range slices.Chunk(headers, 2) {
		if pair[1] != "" {
			b = stomp.AppendHeader(b, v, pair[0], pair[1])
		}
	}
	return b
}

// fill reads once. Frames that were parsed before it are no longer valid.
func (c *connection) fill() error {
	const roomy = 256 << 10
	size := max(len(c.buffer), c.parser.Size())
	if len(c.unread) == size || cap(c.unread) == len(c.unread) && size < roomy { // the last read filled it
		size *= 2
	}
	if size > len(c.buffer) {
		c.buffer = make([]byte, size)
	}
	kept := len(c.unread)
	if cap(c.unread) != len(c.buffer) { // it is not at the start already
		copy(c.buffer, c.unread)
	}
	n, err := c.Read(c.buffer[kept:])
	if c.unread = c.buffer[:kept+n]; n == 0 && err != nil {
		return fmt.Errorf("the connection to the broker ended: %w", err)
	}
	return nil
}

// next parses into c.frame, and reports whether the buffer held a whole one.
func (c *connection) next() (bool, error) {
	for {
		n, err := c.parser.Parse(c.unread, &c.frame)
		switch c.unread = c.unread[n:]; {
		case n == 0:
			return false, err
		case c.frame.Command == stomp.Error:
			return false, fmt.Errorf("the broker says %.300q", c.frame.Get("message"))
		case c.frame.Command != stomp.Heartbeat:
			return true, nil
		}
	}
}

// await reads until c.frame has the command. It calls other, if set, for those before it.
func (c *connection) await(command stomp.Command, other func() error) error {
	for {
		whole, err := c.next()
		switch {
		case err != nil:
		case !whole:
			err = c.fill()
		case c.frame.Command == command:
			return nil
		case other != nil:
			err = other()
		}
		if err != nil {
			return err
		}
	}
}

// request sends a frame and waits for its receipt.
func (c *connection) request(ctx context.Context, other func() error, command stomp.Command, headers ...string) error {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if _, err := c.Write(appendFrame(nil, command, stomp.V12, append(headers, "receipt", "0")...)); err != nil {
		return err
	}
	return c.await(stomp.Receipt, other)
}
