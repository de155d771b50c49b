package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/spillway-mq/spillway/client"
)

// wire is a client's socket. Closing it loses the connection.
type wire struct {
	net.Conn
	mute, deaf atomic.Bool // drop what the client writes, or reads
}

func (w *wire) Write(p []byte) (int, error) {
	if w.mute.Load() {
		return len(p), nil
	}
	return w.Conn.Write(p)
}

func (w *wire) Read(p []byte) (int, error) {
	for {
		n, err := w.Conn.Read(p)
		if err != nil || !w.deaf.Load() {
			return n, err
		}
	}
}

// line is a connection that reconnects to the rig's broker, wherever that now listens.
type line struct {
	*client.Connection
	rig        *rig
	socket     atomic.Pointer[wire]
	down       atomic.Bool // dialling fails
	reconnects atomic.Int64
}

func (r *rig) line(options ...client.ConnectionOption) *line {
	r.Helper()
	l := &line{rig: r}
	options = append(options, client.OnReconnect(func(error) { l.reconnects.Add(1) }))
	l.Connection = r.own(client.Open(r.ctx, l.dial, options...))
	return l
}

func (l *line) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	address := l.rig.listening.Load()
	if address == nil || l.down.Load() {
		return nil, errors.New("the line is down")
	}
	socket, err := new(net.Dialer).DialContext(ctx, l.rig.transport, *address)
	if err != nil {
		return nil, err
	}
	w := &wire{Conn: socket}
	l.socket.Store(w)
	return w, nil
}

func (l *line) cut() { _ = l.socket.Load().Close() }

// survive returns once the line has come back from what disturb does.
func (l *line) survive(disturb func()) {
	l.rig.Helper()
	before := l.reconnects.Load()
	disturb()
	l.rig.eventually("it has reconnected", func() bool { return l.reconnects.Load() > before })
}

// connectByWire gives a connection that does not reconnect, and its socket.
func (r *rig) connectByWire() (*client.Connection, *wire) {
	r.Helper()
	l := r.line(client.ReconnectFor(0))
	r.Cleanup(l.cut) // first, or Close would wait on a dead wire
	return l.Connection, l.socket.Load()
}
