// Package wiretest gives the tests of netio and its protocols a broker on
// sockets of their own, and a client that sends and reads raw frames.
package wiretest

import (
	"cmp"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest" //nolint:depguard // only for its test certificates
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/native"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 20 * time.Second

// The transports.
const (
	TCP  = "tcp"
	Unix = "unix"
	Pipe = "pipe"
	TLS  = "tls"
)

// EachTransport runs test once on each transport.
func EachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range []string{TCP, Unix, Pipe, TLS} {
		t.Run(transport, func(t *testing.T) { test(t, transport) })
	}
}

// Options describes a [Broker]. The zero value is the native protocol on a
// pipe, with no disk.
type Options struct {
	Transport string
	Engine    engine.Config
	Heartbeat time.Duration
	Protocol  netio.Protocol
	Prepare   func(*netio.Server) // runs before the first connection
}

// Broker is an engine and a server, which the end of the test closes.
type Broker struct {
	Engine *engine.Engine
	Server *netio.Server
	// Shutdown closes the server, once.
	Shutdown func() error

	t        testing.TB
	protocol netio.Protocol
	listener *netio.Listener
	trust    *tls.Config
	log      logBuffer
}

// Start runs a broker.
func Start(t testing.TB, o Options) *Broker {
	t.Helper()
	b := &Broker{t: t, protocol: o.Protocol}
	if b.protocol == nil {
		b.protocol = native.Protocol("test")
	}
	var err error
	b.Engine, err = engine.Open(o.Engine)
	Must(t, err)
	b.Server = netio.NewServer(netio.Config{Engine: b.Engine, Heartbeat: o.Heartbeat, Logger: slog.New(slog.NewTextHandler(&b.log, nil))})
	b.Shutdown = sync.OnceValue(b.Server.Close)
	t.Cleanup(func() {
		Must(t, b.Shutdown())
		Must(t, b.Engine.Close())
	})
	if o.Prepare != nil {
		o.Prepare(b.Server)
	}
	if cmp.Or(o.Transport, Pipe) != Pipe {
		address := "127.0.0.1:0"
		if o.Transport == Unix {
			address = "unix:" + SocketPath(t)
		}
		b.listener, err = netio.Listen("spillway", address, false)
		Must(t, err)
		if o.Transport == TLS {
			files := drivertest.Certificates(t)
			pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
			Must(t, err)
			b.listener.TLS, b.trust = &tls.Config{Certificates: []tls.Certificate{pair}}, files.TLS
		}
		Must(t, b.Server.Serve(b.listener, b.protocol))
	}
	return b
}

// SocketPath returns a free path that is short enough for a unix socket.
func SocketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "netio") //nolint:usetesting // TempDir adds the test's name, which may be too long
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// Addr returns where the broker listens.
func (b *Broker) Addr() net.Addr { return b.listener.Addr() }

// Open returns a new connection with nothing sent or read.
func (b *Broker) Open() (io.ReadWriteCloser, error) {
	if b.listener == nil {
		return b.Server.Pipe(b.protocol)
	}
	if b.trust != nil {
		return tls.DialWithDialer(&net.Dialer{Timeout: Patience}, "tcp", b.Addr().String(), b.trust)
	}
	return net.DialTimeout(b.Addr().Network(), b.Addr().String(), Patience)
}

// Dial returns a client that has yet to say hello.
func (b *Broker) Dial() *Client {
	b.t.Helper()
	conn, err := b.Open()
	Must(b.t, err)
	return NewClient(b.t, conn)
}

// Connect returns a client that has been welcomed.
func (b *Broker) Connect() *Client {
	b.t.Helper()
	c := b.Dial()
	c.Greet()
	return c
}

// Queue describes a queue, which need not exist.
func (b *Broker) Queue(name string) codec.DestinationInfo {
	all, _ := b.Engine.Destinations(nil, 0, 1<<20)
	for _, d := range all {
		if d.Destination == (codec.Destination{Name: name}) {
			return d
		}
	}
	return codec.DestinationInfo{}
}

// Logged reports whether the server's log holds text.
func (b *Broker) Logged(text string) bool {
	b.log.mu.Lock()
	defer b.log.mu.Unlock()
	return strings.Contains(b.log.text.String(), text)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// HoldSyncs stops every sync of fs until release is called or the test ends.
func HoldSyncs(t testing.TB, fs *disktest.FS) (release func()) {
	gate := make(chan struct{})
	fs.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpSync {
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// OnDisk returns the settings of a small engine that stores in fs.
func OnDisk(fs *disktest.FS) engine.Config {
	return engine.Config{FS: fs, DiskLimit: engine.MinDiskLimit}
}

// Must ends the test if err is set.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
