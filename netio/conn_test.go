package netio_test

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/native"
)

// heartbeat leaves a busy machine time to run both ends of a connection.
const heartbeat = 100 * time.Millisecond

func endQuickly(s *netio.Server) { s.SetEndTimeout(50 * time.Millisecond) }

// inParallel is for tests that mostly wait for heartbeats. They overlap
// however few cores there are, which t.Parallel does not allow.
func inParallel(t *testing.T, test func(t *testing.T, transport string)) {
	done := make(chan bool)
	transports := []string{wire.TCP, wire.Unix, wire.Pipe, wire.TLS}
	for _, transport := range transports {
		go func() { done <- t.Run(transport, func(t *testing.T) { test(t, transport) }) }()
	}
	for range transports {
		<-done
	}
}

// panicking is a native session that panics in one of its methods.
type panicking struct {
	netio.Session
	in string
}

func (p panicking) maybe(method string) {
	if p.in == method {
		panic("a bug in " + method)
	}
}

func (p panicking) Receive(data []byte) error { p.maybe("Receive"); return p.Session.Receive(data) }
func (p panicking) Flush() error              { p.maybe("Flush"); return p.Session.Flush() }
func (p panicking) Heartbeat() error          { p.maybe("Heartbeat"); return p.Session.Heartbeat() }
func (p panicking) Farewell(e *codec.Error)   { p.maybe("Farewell"); p.Session.Farewell(e) }
func (p panicking) Close()                    { p.Session.Close(); p.maybe("Close") }

func TestAPanicCostsOnlyItsConnection(t *testing.T) {
	inParallel(t, func(t *testing.T, transport string) {
		var where atomic.Value
		where.Store("")
		b := wire.Start(t, wire.Options{Transport: transport, Heartbeat: heartbeat, Protocol: func(c *netio.Conn) netio.Session {
			s := panicking{native.Protocol("test")(c), where.Load().(string)}
			s.maybe("Protocol")
			return s
		}})
		bystander := b.Connect().KeepAlive()
		for _, method := range []string{"Protocol", "Receive", "Flush", "Heartbeat", "Farewell", "Close"} {
			where.Store(method)
			c := b.Dial()
			switch method {
			case "Protocol", "Farewell": // nothing is left that could word a failure
				c.Send(wire.Frame(99, ""))
				if f, err := wire.ReadFrame(c.Conn); !errors.Is(err, io.EOF) {
					t.Fatalf("after a panic in %s came %v (%v)", method, f.Type, err)
				}
				_ = c.Conn.Close()
			case "Close":
				c.Greet()
				_ = c.Conn.Close()
			case "Receive":
				c.Send(wire.Hello())
				fallthrough
			default:
				c.ExpectEnd(codec.CodeInternal, "see its log")
			}
			wire.Eventually(t, "the panic in "+method+" is logged", func() bool { return b.Logged("a bug in " + method) })
			wire.Eventually(t, "its connection is gone", func() bool { return b.Server.Connections() == 1 })
			bystander.RoundTrip()
		}
	})
}

func TestHeartbeats(t *testing.T) {
	inParallel(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Heartbeat: heartbeat})
		start := time.Now()
		live, silent, ungreeted := b.Connect().KeepAlive(), b.Connect(), b.Dial()
		ungreeted.Send(wire.Hello()[:7])

		silent.ExpectEnd(codec.CodeTimeout, "sent nothing for 300ms")
		if waited := time.Since(start); waited < codec.MissedHeartbeats*heartbeat {
			t.Fatalf("a silent client was dropped after %v", waited)
		}
		ungreeted.ExpectEnd(codec.CodeTimeout, "sent nothing")
		for range 2 * codec.MissedHeartbeats {
			if f, err := wire.ReadFrame(live.Conn); err != nil || f.Type != codec.FramePing || len(f.Payload) != 0 {
				t.Fatalf("an idle client got %v (%v), want a ping", f, err)
			}
		}
		live.RoundTrip()
	})
}

func TestConnectionsPastTheMemoryLimitAreToldWhy(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Engine: engine.Config{MemoryLimit: engine.MinMemoryLimit}})
		wire.Must(t, b.Engine.Reserve(engine.MinMemoryLimit/2))
		b.Dial().ExpectEnd(codec.CodeLimit, "memory limit")
		b.Engine.Unreserve(engine.MinMemoryLimit / 2)

		wire.Must(t, b.Connect().Conn.Close())
		wire.Eventually(t, "both are gone", func() bool { return b.Server.Connections() == 0 })
		if used := b.Engine.Stats().MemoryUsed; used != 0 {
			t.Fatalf("%d bytes are still taken", used)
		}
	})
}

func TestADroppedPeerThatNeverClosesIsForgotten(t *testing.T) {
	wire.EachTransport(t, func(t *testing.T, transport string) {
		b := wire.Start(t, wire.Options{Transport: transport, Prepare: endQuickly})
		b.Connect().Send(wire.Frame(99, ""))
		wire.Eventually(t, "it is gone", func() bool { return b.Server.Connections() == 0 })
	})
}
