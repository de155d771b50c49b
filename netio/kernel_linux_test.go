package netio_test

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/spillway-mq/spillway/netio"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

func TestTheKernelTakesLittleForOneOfManyStalledReaders(t *testing.T) {
	const idle = 128
	var opened atomic.Int64
	var written [idle + 2]atomic.Int64
	b := wire.Start(t, wire.Options{Transport: wire.TCP, Protocol: func(c *netio.Conn) netio.Session {
		n := opened.Add(1) - 1
		if n >= idle {
			c.Wake()
		}
		return flood{c, &written[n]}
	}})
	for range idle {
		b.Dial()
	}
	wire.Eventually(t, "the idle are served", func() bool { return opened.Load() == idle })
	stalled := b.Dial()
	wire.Must(t, stalled.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
	_, err := io.CopyN(io.Discard, stalled.Conn, 1)
	wire.Must(t, err)
	// The stalled one has its turns while this one is served.
	_, err = io.CopyN(io.Discard, b.Dial().Conn, 32<<20)
	wire.Must(t, err)
	if taken := written[idle].Load(); taken > 1<<20 {
		t.Fatalf("%d bytes were taken for a reader that has stopped", taken)
	}
}
