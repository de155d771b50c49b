package client_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// A library under gnet starts two goroutines when it is imported.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

var (
	orders      = client.Queue("orders")
	prices      = client.Topic("prices")
	deadLetters = client.Queue("DLQ")
	bulky       = &client.Message{Body: make([]byte, 100<<10)}
)

// rig is a test with a broker of its own. Its methods fail the test on any
// error, so only the test's own goroutine may call them.
type rig struct {
	*testing.T
	ctx       context.Context // ends a test that hangs
	transport string
	config    spillway.Config
	broker    *spillway.Broker
	listening atomic.Pointer[string] // the latest address, for any goroutine
}

type setting func(*spillway.Config)

func inMemory(c *spillway.Config) { c.InMemory, c.DataDir, c.DiskLimit = true, "", 0 }

func policy(of client.Destination, p spillway.Policy) setting {
	p.Destination = of
	return func(c *spillway.Config) { c.Policies = append(c.Policies, p) }
}

func noBackOff(c *spillway.Config) {
	policy(client.Queue(">"), spillway.Policy{RedeliveryDelay: -1, MaxDeliveries: -1})(c)
	policy(client.Topic(">"), spillway.Policy{RedeliveryDelay: -1, MaxDeliveries: -1})(c)
}

func littleMemory(c *spillway.Config) { c.MemoryLimit, c.DiskLimit = 8<<20, 128<<20 }

func quickHeartbeat(c *spillway.Config) { c.Heartbeat = 150 * time.Millisecond }

// everywhere runs a case over each way of reaching a broker.
func everywhere(t *testing.T, test func(*rig), settings ...setting) {
	over(t, []string{"tcp", "unix", "inprocess"}, test, settings)
}

// overSockets is for a case that needs a URL or a wire.
func overSockets(t *testing.T, test func(*rig), settings ...setting) {
	over(t, []string{"tcp", "unix"}, test, settings)
}

func over(t *testing.T, transports []string, test func(*rig), settings []setting) {
	t.Parallel()
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			dir, err := os.MkdirTemp("", "spillway") //nolint:usetesting // TempDir's path can be too long for a socket
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			r := &rig{T: t, ctx: ctx, transport: transport, config: spillway.Config{
				DataDir:   filepath.Join(dir, "data"),
				DiskLimit: 32 << 20, // a small journal is quick to prepare
				Listen:    map[string][]string{"tcp": {"127.0.0.1:0"}, "unix": {"unix:" + dir + "/s"}}[transport],
				Logger:    slog.New(slog.NewTextHandler(t.Output(), nil)),
			}}
			for _, set := range settings {
				set(&r.config)
			}
			r.start()
			test(r)
		})
	}
}

func (r *rig) start() {
	r.Helper()
	broker, err := spillway.Start(r.config)
	r.ok(err)
	r.Cleanup(func() { r.ok(broker.Close()) })
	r.broker = broker
	if r.transport != "inprocess" {
		r.listening.Store(new(r.address()))
	}
}

func (r *rig) restart() {
	r.Helper()
	r.listening.Store(nil) // another test may get the port
	r.ok(r.broker.Close())
	r.start()
}

// dial gives a connection that does not reconnect. For one that does, see line.
func (r *rig) dial(ctx context.Context, options ...client.ConnectionOption) (*client.Connection, error) {
	options = append([]client.ConnectionOption{client.ReconnectFor(0)}, options...)
	if r.transport == "inprocess" {
		return r.broker.Connect(ctx, options...)
	}
	return client.Dial(ctx, r.broker.URLs()[0], options...)
}

func (r *rig) connect(options ...client.ConnectionOption) *client.Connection {
	r.Helper()
	return r.own(r.dial(r.ctx, options...))
}

func (r *rig) own(conn *client.Connection, err error) *client.Connection {
	r.Helper()
	r.ok(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) address() string {
	_, address, _ := strings.Cut(r.broker.URLs()[0], "://")
	return address
}

// session opens a session on a new connection.
func (r *rig) session(options ...client.SessionOption) *client.Session {
	r.Helper()
	return r.connect().Session(options...)
}

func (r *rig) producer(s *client.Session, to client.Destination, options ...client.ProducerOption) *client.Producer {
	r.Helper()
	p, err := s.Producer(r.ctx, to, options...)
	r.ok(err)
	return p
}

func (r *rig) consumer(s *client.Session, from client.Destination, options ...client.ConsumerOption) *client.Consumer {
	r.Helper()
	c, err := s.Consumer(r.ctx, from, options...)
	r.ok(err)
	return c
}

func numbered(n int) *client.Message { return &client.Message{Body: []byte(strconv.Itoa(n))} }

// number undoes numbered, or returns -1.
func number(m *client.Message) int {
	if n, err := strconv.Atoi(string(m.Body)); err == nil {
		return n
	}
	return -1
}

// fill sends the messages numbered from first up to end.
func (r *rig) fill(to client.Destination, first, end int) {
	r.Helper()
	conn := r.connect()
	p := r.producer(conn.Session(), to)
	for n := first; n < end; n++ {
		r.ok(p.SendAsync(r.ctx, numbered(n)))
	}
	r.ok(conn.Close())
}

// send sends messages on a connection of their own.
func (r *rig) send(to client.Destination, messages ...*client.Message) {
	r.Helper()
	conn := r.connect()
	p := r.producer(conn.Session(), to)
	for _, m := range messages {
		r.ok(p.SendAsync(r.ctx, m))
	}
	r.ok(conn.Close())
}

// series returns count numbered messages, as shape changes them.
func series(count int, shape func(n int, m *client.Message)) []*client.Message {
	messages := make([]*client.Message, count)
	for n := range messages {
		messages[n] = numbered(n)
		shape(n, messages[n])
	}
	return messages
}

func withProperty(n int, m *client.Message) { m.Properties.Set("n", n) }

// expectOnly receives these numbers, and then finds nothing more.
func (r *rig) expectOnly(c *client.Consumer, numbers ...int) {
	r.Helper()
	for _, n := range numbers {
		if m := r.receive(c); number(m) != n {
			r.Fatalf("got %.20q, want %d of %v", m.Body, n, numbers[:min(len(numbers), 20)])
		}
	}
	if m, err := c.ReceiveNoWait(r.ctx); err != nil {
		r.Fatal(err)
	} else if m != nil {
		r.Fatalf("got %.20q, want nothing more", m.Body)
	}
}

// expectDead checks that m is the dead letter of message n.
func (r *rig) expectDead(m *client.Message, n int, origin client.Destination, reason string) {
	r.Helper()
	from, _ := m.Properties.Text(client.PropertyOriginalDestination)
	cause, _ := m.Properties.Text(client.PropertyFailureCause)
	if number(m) != n || from != origin.String() || cause == "" || !strings.Contains(cause, reason) {
		r.Fatalf("got %.20q with %v, want %d from %v because of %q", m.Body, m.Properties, n, origin, reason)
	}
}

func (r *rig) receive(c *client.Consumer) *client.Message {
	r.Helper()
	m, err := c.Receive(r.ctx)
	r.ok(err)
	return m
}

// expect receives the messages numbered from first up to end, in order.
func (r *rig) expect(c *client.Consumer, first, end, redeliveries int) {
	r.Helper()
	for n := first; n < end; n++ {
		if m := r.receive(c); number(m) != n || m.Redeliveries != redeliveries {
			r.Fatalf("got %.20q with %d redeliveries, want %d with %d", m.Body, m.Redeliveries, n, redeliveries)
		}
	}
}

// blockedListener returns once a handler on orders is running, as it will
// until release is called.
func (r *rig) blockedListener(s *client.Session, options ...client.ConsumerOption) (c *client.Consumer, release func()) {
	r.Helper()
	c = r.consumer(s, orders, options...)
	blocked, release := context.WithCancel(r.ctx)
	var running atomic.Bool
	r.spawn(1, func(int) error {
		return c.Listen(r.ctx, func(*client.Message) error {
			running.Store(true)
			<-blocked.Done()
			return nil
		})
	})
	r.eventually("the handler runs", running.Load)
	return c, release
}

func (r *rig) info(of client.Destination) client.DestinationInfo {
	r.Helper()
	conn := r.connect()
	defer conn.Close()
	all, err := conn.Destinations(r.ctx)
	r.ok(err)
	for _, info := range all {
		if info.Destination == of {
			return info
		}
	}
	r.Fatalf("the broker does not list %v", of)
	return client.DestinationInfo{}
}

func (r *rig) expectBacklog(of client.Destination, want int) {
	r.Helper()
	if got := r.info(of).Backlog; got != int64(want) {
		r.Fatalf("%v holds %d messages, want %d", of, got, want)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// briefly is for a call that should not end by itself.
func (r *rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	r.Cleanup(cancel)
	return ctx
}

// spawn calls f on n goroutines, and returns a function that waits for their results.
func (r *rig) spawn(n int, f func(i int) error) (wait func() error) {
	results := make(chan error, n)
	for i := range n {
		go func() { results <- f(i) }()
	}
	return func() error {
		r.Helper()
		errs := make([]error, n)
		for i := range errs {
			errs[i] = await(r, results)
		}
		return errors.Join(errs...)
	}
}

func await[T any](r *rig, ch <-chan T) (value T) {
	r.Helper()
	select {
	case value = <-ch:
	case <-r.ctx.Done():
		r.Fatal("gave up waiting")
	}
	return value
}

func (r *rig) ok(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

// is checks that err is every one of targets.
func (r *rig) is(err error, targets ...error) {
	r.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			r.Fatalf("got error %q, want %q", err, target)
		}
	}
}

// notSent checks that a send failed with target and left nothing in doubt.
func (r *rig) notSent(err, target error) {
	r.Helper()
	if r.is(err, target); errors.Is(err, client.ErrUnconfirmed) {
		r.Fatalf("a message that was never sent is in doubt: %v", err)
	}
}
