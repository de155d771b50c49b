package client

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// wire is one transport of a connection, with the goroutines that serve it.
// Nothing that is queued on one wire ever goes out on the next.
type wire struct {
	conn      *Connection
	transport io.ReadWriteCloser
	welcome   codec.Welcome // set before welcomed is closed
	welcomed  chan struct{}
	wake      chan struct{} // tells the writer to look at outbox and dirty
	heard     atomic.Bool   // whether anything was read since the last heartbeat
	running   sync.WaitGroup

	endOnce sync.Once
	cause   error         // set before ended is closed
	ended   chan struct{} // closed with the transport
	retired chan struct{} // closed once the connection and its links know

	// The connection's lock guards these.
	calls  map[uint64]*call
	outbox []byte // control frames for the writer
	dirty  []link // links with frames for the writer
}

// greet starts a wire on transport, and waits for the broker's welcome.
func (c *Connection) greet(ctx context.Context, transport io.ReadWriteCloser, hello *codec.Hello) (*wire, error) {
	w := &wire{
		conn:      c,
		transport: transport,
		welcomed:  make(chan struct{}),
		wake:      make(chan struct{}, 1),
		ended:     make(chan struct{}),
		retired:   make(chan struct{}),
		calls:     map[uint64]*call{},
	}
	w.post(hello)
	w.running.Go(w.readLoop)
	w.running.Go(w.writeLoop)
	select {
	case <-w.welcomed:
		return w, nil
	case <-w.ended:
	case <-ctx.Done():
		w.end(fmt.Errorf("no answer to the handshake: %w", ctx.Err()))
	}
	w.running.Wait()
	return nil, w.cause
}

func (w *wire) end(cause error) {
	w.endOnce.Do(func() {
		w.cause = cause
		_ = w.transport.Close()
		close(w.ended)
	})
}

// loss returns the error for what an ended wire has interrupted.
func (w *wire) loss() error {
	if w.cause == ErrClosed { //nolint:errorlint // only the connection's own Close gives it bare
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrConnectionLost, w.cause)
}

func (w *wire) heartbeatLoop() {
	interval := time.Duration(w.welcome.HeartbeatMS) * time.Millisecond
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	// Counting ticks, not time, keeps a pause of this process from looking
	// like the broker's silence.
	for silent := 0; silent < codec.MissedHeartbeats; {
		select {
		case <-w.ended:
			return
		case <-ticker.C:
		}
		if silent++; w.heard.Swap(false) {
			silent = 0
		}
		w.postFrame(codec.AppendPing(nil))
		for _, p := range only[*Producer](w.conn.openLinks()) {
			p.heartbeat()
		}
	}
	w.end(fmt.Errorf("it was silent for %v", codec.MissedHeartbeats*interval))
}

// call is a request that waits for its reply.
type call struct {
	wire *wire
	// onReply runs on the reader, so it sees the reply in its place among the
	// other frames, even if the caller has stopped waiting.
	onReply  func(*codec.Reply)
	reply    *codec.Reply // set before answered is closed
	answered chan struct{}
}

func (w *wire) call(req *codec.Request, onReply func(*codec.Reply)) *call {
	c, frame := w.prepare(req, onReply)
	w.postFrame(frame)
	return c
}

// prepare returns a call, and the frame that the caller must send for it.
func (w *wire) prepare(req *codec.Request, onReply func(*codec.Reply)) (*call, []byte) {
	req.ID = w.conn.newID()
	c := &call{wire: w, onReply: onReply, answered: make(chan struct{})}
	frame := codec.AppendControl(nil, req)
	if len(frame) > codec.MaxRequestSize { // the broker would end the connection
		refusal := codec.Errorf(codec.CodeTooLarge, "the request is over the limit of %d bytes", codec.MaxRequestSize)
		if len(req.Selector) > len(frame)/2 {
			refusal = codec.Errorf(codec.CodeSelector, "a selector of %d bytes is too long", len(req.Selector))
		}
		c.reply = &codec.Reply{Error: refusal}
		close(c.answered)
		return c, nil
	}
	w.conn.mu.Lock()
	defer w.conn.mu.Unlock()
	w.calls[req.ID] = c
	return c, frame
}

func (w *wire) answer(reply *codec.Reply) {
	w.conn.mu.Lock()
	c := w.calls[reply.ID]
	delete(w.calls, reply.ID)
	w.conn.mu.Unlock()
	if c == nil {
		return
	}
	if c.onReply != nil {
		c.onReply(reply)
	}
	c.reply = reply
	close(c.answered)
}

// wait returns [ErrConnectionLost] if the wire ends with no reply.
func (c *call) wait(ctx context.Context) (*codec.Reply, error) {
	var err error
	select {
	case <-c.answered:
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.wire.retired:
		err = c.wire.loss()
	}
	select {
	case <-c.answered:
	default:
		return nil, err
	}
	if c.reply.Error != nil {
		return nil, c.reply.Error
	}
	return c.reply, nil
}
