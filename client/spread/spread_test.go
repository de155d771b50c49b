package spread_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/client/spread"
	"github.com/spillway-mq/spillway/internal/route"
)

var orders = client.Queue("orders")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// masters is brokers on loopback, which keep their ports and directories over a restart.
type masters struct {
	*testing.T
	ctx     context.Context
	urls    []string
	configs []spillway.Config
	running []*spillway.Broker
}

var names = []string{"a", "b", "c"}

func newMasters(t *testing.T, policies ...spillway.Policy) *masters {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	ms := &masters{T: t, ctx: ctx}
	for i, name := range names {
		config := spillway.Config{DataDir: t.TempDir(), Listen: []string{"127.0.0.1:0"}, Policies: policies, Logger: slog.New(slog.DiscardHandler)}
		b := must(spillway.Start(config))
		config.Listen = []string{strings.TrimPrefix(b.URLs()[0], "spillway://")}
		ms.urls, ms.configs, ms.running = append(ms.urls, b.URLs()[0]+"#"+name), append(ms.configs, config), append(ms.running, b)
		t.Cleanup(func() { ms.stop(i) })
	}
	return ms
}

func (ms *masters) start(i int) { ms.running[i] = must(spillway.Start(ms.configs[i])) }
func (ms *masters) stop(i int)  { ms.ok(ms.running[i].Close()) }

func (ms *masters) ok(err error) {
	ms.Helper()
	if err != nil {
		ms.Fatal(err)
	}
}

func (ms *masters) dial(options ...client.ConnectionOption) *spread.Connection {
	conn := must(spread.Dial(ms.ctx, ms.urls, options...))
	ms.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (ms *masters) eventually(what string, holds func() bool) {
	ms.Helper()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if ms.ctx.Err() != nil {
			ms.Fatal("gave up waiting until " + what)
		}
	}
}

func (ms *masters) backlog(i int) (total int64) {
	conn := must(ms.running[i].Connect(ms.ctx))
	defer conn.Close()
	for _, d := range must(conn.Destinations(ms.ctx)) {
		total += d.Backlog
	}
	return total
}

func (ms *masters) briefly() context.Context {
	ctx, cancel := context.WithTimeout(ms.ctx, 50*time.Millisecond)
	ms.Cleanup(cancel)
	return ctx
}

// keyOf returns a key whose home is that master.
func keyOf(master int) string {
	for i, router := 0, route.New(names); ; i++ {
		if key := fmt.Sprint("key-", i); router.Home(key) == master {
			return key
		}
	}
}

func TestARestartUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	ms := newMasters(t)
	conn := ms.dial()
	p := must(conn.Producer(ms.ctx, orders))
	const phase = 30_000
	var sent atomic.Int64
	sending := make(chan error)
	send := func(from int, grouped bool) {
		var err error
		for i := from; i < from+phase && err == nil; i++ {
			m := client.Text(strconv.Itoa(i))
			if grouped && i%2 == 0 {
				m.Group = fmt.Sprint("group-", i%40)
			}
			err = p.SendAsync(ms.ctx, m)
			sent.Add(1)
		}
		sending <- err
	}
	go send(0, false)
	ms.eventually("it sends", func() bool { return sent.Load() > phase/4 })
	ms.stop(1)
	ms.ok(<-sending) // without the master
	go send(phase, true)
	ms.start(1)
	ms.ok(<-sending)
	ms.ok(p.Flush(ms.ctx))
	if a, b, c := ms.backlog(0), ms.backlog(1), ms.backlog(2); a+b+c != 2*phase || min(a, b, c) == 0 {
		t.Fatalf("the masters hold %d, %d and %d", a, b, c)
	}

	c := must(conn.Consumer(ms.ctx, orders))
	seen, latest := map[int]bool{}, map[string]int{}
	var distinct atomic.Int64
	restarted := make(chan struct{})
	go func() {
		sending <- c.Listen(ms.ctx, func(m *client.Message) error {
			n := must(strconv.Atoi(string(m.Body)))
			if seen[n] && m.Redeliveries == 0 || !seen[n] && m.Group != "" && n < latest[m.Group] {
				t.Errorf("%d is an unmarked repeat, or out of its group's order", n)
			}
			seen[n], latest[m.Group] = true, max(n, latest[m.Group])
			if distinct.Swap(int64(len(seen))) == phase/4-1 {
				<-restarted
			}
			return nil
		})
	}()
	ms.eventually("it receives", func() bool { return distinct.Load() >= phase/4 })
	ms.stop(2)
	close(restarted)
	ms.eventually("the others are drained", func() bool { return ms.backlog(0)+ms.backlog(1) == 0 })
	ms.start(2)
	ms.eventually("all have come", func() bool { return distinct.Load() == 2*phase && ms.backlog(2) == 0 })
	ms.ok(c.Close())
	ms.ok(<-sending)
}

func TestAMasterThatIsDownAtTheStartJoins(t *testing.T) {
	ms := newMasters(t)
	ms.stop(0)
	conn := ms.dial()
	p, c := must(conn.Producer(ms.ctx, orders)), must(conn.IndividualAckConsumer(ms.ctx, orders, client.Prefetch(0)))
	if down := conn.Down(); !slices.Equal(down, names[:1]) {
		t.Errorf("down: %v", down)
	}
	for range 6 {
		ms.ok(p.Send(ms.ctx, client.Text("free")))
	}
	if ms.ok(p.Flush(ms.ctx)); ms.backlog(1) != 3 || ms.backlog(2) != 3 {
		t.Errorf("the others hold %d and %d", ms.backlog(1), ms.backlog(2))
	}
	for _, m := range []*client.Message{{Group: keyOf(0), DedupKey: keyOf(1)}, {DedupKey: keyOf(0)}} {
		if err := p.Send(ms.briefly(), m); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, client.ErrUnconfirmed) {
			t.Errorf("a message whose master is down got %v", err)
		}
	}
	for range 6 {
		m := must(c.Receive(ms.ctx))
		ms.ok(c.Ack(ms.ctx, m))
		if err := c.Ack(ms.ctx, m); !errors.Is(err, client.ErrNotHeld) {
			t.Errorf("a second Ack got %v", err)
		}
	}
	ms.start(0)
	for range 2 {
		ms.ok(p.Send(ms.ctx, &client.Message{DedupKey: keyOf(0)}))
	}
	m := must(c.Receive(ms.ctx))
	ms.stop(0)
	ms.eventually("it is down", func() bool { return len(conn.Down()) == 1 })
	if err := c.Ack(ms.ctx, m); !errors.Is(err, client.ErrUnconfirmed) {
		t.Errorf("an Ack to a master that is down got %v", err)
	}
	ms.start(0)
	ms.ok(c.Ack(ms.ctx, must(c.Receive(ms.ctx))))
	if left := ms.backlog(0) + ms.backlog(1) + ms.backlog(2); left != 0 {
		t.Errorf("%d are left", left)
	}
}

func TestUnconfirmedMessagesStayWithTheirMaster(t *testing.T) {
	ms := newMasters(t, spillway.Policy{Destination: orders, MaxLength: 1})
	conn := ms.dial(client.ReconnectFor(200 * time.Millisecond))
	p := must(conn.Producer(ms.ctx, orders))
	m := &client.Message{Group: keyOf(1)}
	ms.ok(p.Send(ms.ctx, m))
	ms.ok(p.SendAsync(ms.ctx, m)) // the full queue withholds its confirm
	ms.stop(1)
	if err := p.Flush(ms.ctx); !errors.Is(err, client.ErrUnconfirmed) || !strings.Contains(err.Error(), "master b") {
		t.Errorf("Flush got %v", err)
	}
	if err := p.Send(ms.ctx, m); !errors.Is(err, client.ErrConnectionLost) {
		t.Errorf("a send to a master that is lost for good got %v", err)
	}
	if moved := ms.backlog(0) + ms.backlog(2); moved != 0 {
		t.Errorf("%d went to other masters", moved)
	}
	for range 2 {
		ms.ok(p.Send(ms.ctx, client.Text("free")))
	}
	if err := conn.Close(); !errors.Is(err, client.ErrUnconfirmed) || !strings.Contains(err.Error(), "master b: the last 1 of 2") {
		t.Errorf("Close got %v", err)
	}
}

func TestARejectedMessageComesAgainAndADeadOneStaysOnItsMaster(t *testing.T) {
	ms := newMasters(t)
	conn := ms.dial()
	p, c := must(conn.Producer(ms.ctx, orders)), must(conn.IndividualAckConsumer(ms.ctx, orders))
	ms.ok(p.SendAsync(ms.ctx, &client.Message{Group: keyOf(1)}))
	ms.ok(p.Close())
	ms.ok(c.Reject(ms.ctx, must(c.Receive(ms.ctx)), "later"))
	m := must(c.Receive(ms.ctx))
	if m.Redeliveries != 1 {
		t.Errorf("it has %d redeliveries", m.Redeliveries)
	}
	ms.ok(c.DeadLetter(ms.ctx, m, "never"))
	home := must(ms.running[1].Connect(ms.ctx))
	defer home.Close()
	if dead := must(must(home.Session().Consumer(ms.ctx, client.Queue("DLQ"))).Receive(ms.ctx)); dead.ID != m.ID {
		t.Errorf("the dead letter is %v, not %v", dead.ID, m.ID)
	}
}

func TestAPanicReachesTheListenersCaller(t *testing.T) {
	ms := newMasters(t)
	conn := ms.dial()
	ms.ok(must(conn.Producer(ms.ctx, orders)).Send(ms.ctx, client.Text("bad")))
	defer func() {
		if cause := recover(); cause != "bad" {
			t.Errorf("recovered %v", cause)
		}
	}()
	ms.ok(must(conn.Consumer(ms.ctx, orders)).Listen(ms.ctx, func(m *client.Message) error { panic(string(m.Body)) }))
}

func TestBadInputIsRefused(t *testing.T) {
	ms := newMasters(t)
	if _, err := ms.dial().Consumer(ms.ctx, orders, client.Selector("(")); !errors.Is(err, client.ErrInvalidSelector) {
		t.Errorf("a bad selector got %v", err)
	}
	plain := strings.TrimSuffix(ms.urls[0], "#a")
	for _, urls := range [][]string{nil, {plain, strings.TrimPrefix(plain, "spillway://") + "/"}, {plain, "spillway://ann:hunter2"}} {
		if _, err := spread.Dial(ms.ctx, urls); !errors.Is(err, client.ErrInvalidURL) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v got %v", urls, err)
		}
	}
	ms.stop(0)
	if _, err := spread.Dial(ms.ctx, ms.urls[:1]); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("with no master up, got %v", err)
	}
}
