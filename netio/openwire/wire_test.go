package openwire_test

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/openwire"
)

// These tests send what no real client would, or at moments that one cannot
// choose. bench/interop has the real ones.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

var orders = wire.Destination{Name: []byte("orders")}

func start(t testing.TB, cfg engine.Config) *wiretest.Broker {
	return wiretest.Start(t, wiretest.Options{Transport: wiretest.TCP, Protocol: openwire.Protocol("test"), Engine: cfg})
}

type client struct {
	net.Conn
	t          testing.TB
	in         *bufio.Reader
	id         []byte
	version    int
	commands   int32
	dispatches []*wire.Command
}

func dial(t testing.TB, b *wiretest.Broker) *client {
	conn, err := b.Open()
	wiretest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := &client{Conn: conn.(net.Conn), t: t, in: bufio.NewReader(conn), version: wire.MaxVersion}
	wiretest.Must(t, c.SetDeadline(time.Now().Add(wiretest.Patience)))
	return c
}

func (c *client) login(id string) *client {
	c.id = []byte(id)
	c.write(wire.Command{Type: wire.TypeWireFormatInfo, WireFormat: wire.WireFormatInfo{Version: c.version}})
	c.must(wire.Command{Type: wire.TypeConnectionInfo, Connection: wire.ConnectionInfo{ID: c.id, ClientID: c.id, FaultTolerant: true}})
	return c
}

func (c *client) write(command wire.Command) {
	_, err := c.Write(openwiretest.Frame(&command, c.version))
	wiretest.Must(c.t, err)
}

func (c *client) read() *wire.Command {
	c.t.Helper()
	got, err := openwiretest.Read(c.in, c.version)
	wiretest.Must(c.t, err)
	if got.Type == wire.TypeMessageDispatch {
		c.dispatches = append(c.dispatches, got)
	}
	return got
}

// call returns the class of the exception, if any.
func (c *client) call(command wire.Command) string {
	c.t.Helper()
	c.commands++
	command.ID, command.ResponseRequired = c.commands, true
	for c.write(command); ; {
		if got := c.read(); got.Type == wire.TypeResponse || got.Type == wire.TypeExceptionResponse {
			return string(got.Response.Exception.Class)
		}
	}
}

func (c *client) must(command wire.Command) {
	c.t.Helper()
	if class := c.call(command); class != "" {
		c.t.Fatalf("a %v failed with %s", command.Type, class)
	}
}

func (c *client) message(seq int, priority int8, padding int) wire.Command {
	producer := wire.ProducerID{Connection: c.id, Session: 1, Value: 1}
	return wire.Command{Type: wire.TypeTextMessage, Message: wire.Message{
		Producer: producer, ID: wire.MessageID{Present: true, Producer: producer, Sequence: int64(seq)}, Destination: orders,
		Persistent: true, Priority: priority, Content: openwiretest.Text(strconv.Itoa(seq) + strings.Repeat(" ", padding)),
	}}
}

func (c *client) consumerID() wire.ConsumerID {
	return wire.ConsumerID{Connection: c.id, Session: 1, Value: 1}
}

func (c *client) consume() *client {
	c.must(wire.Command{Type: wire.TypeConsumerInfo, Consumer: wire.ConsumerInfo{ID: c.consumerID(), Destination: orders, Prefetch: 100}})
	return c
}

func (c *client) receive(n int) (ids []wire.MessageID) {
	for len(c.dispatches) < n {
		c.read()
	}
	for _, d := range c.dispatches[:n] {
		ids = append(ids, d.Message.ID)
	}
	c.dispatches = c.dispatches[n:]
	return ids
}

func (c *client) ack(first, last wire.MessageID, count int32, tx wire.TransactionID) wire.Command {
	return wire.Command{Type: wire.TypeMessageAck, Ack: wire.MessageAck{
		Type: wire.AckStandard, Consumer: c.consumerID(), First: first, Last: last, Count: count, Transaction: tx,
	}}
}

func (c *client) steer(op wire.TransactionOp, tx wire.TransactionID) string {
	return c.call(wire.Command{Type: wire.TypeTransactionInfo, Transaction: wire.TransactionInfo{Connection: c.id, ID: tx, Op: op}})
}

func sequences(ids []wire.MessageID) (all []int64) {
	for _, id := range ids {
		all = append(all, id.Sequence)
	}
	slices.Sort(all)
	return all
}

func TestAFalseLengthCostsOnlyItsConnection(t *testing.T) {
	b := start(t, engine.Config{})
	healthy := dial(t, b).login("healthy")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, length := range []uint32{1<<31 - 1, 1 << 31, 1<<32 - 1, 100 << 20} {
		hello := openwiretest.Frame(&wire.Command{Type: wire.TypeWireFormatInfo, WireFormat: wire.WireFormatInfo{Version: 12}}, 12)
		message := openwiretest.Frame(new(healthy.message(1, 4, 0)), 12)
		contentAt := strings.Index(string(message), string(openwiretest.Text("1"))) - 4
		for _, try := range []struct {
			frame    []byte
			lengthAt int
			loggedIn bool
		}{{hello, 0, false}, {hello, 18, false}, {message, 0, true}, {message, contentAt, true}} {
			c, frame := dial(t, b), slices.Clone(try.frame)
			if binary.BigEndian.PutUint32(frame[try.lengthAt:], length); try.loggedIn {
				c.login("liar")
			}
			_, _ = c.Write(frame)
			if _, err := io.Copy(io.Discard, c.in); err != nil {
				t.Fatalf("a length of %d at %d left its connection open: %v", length, try.lengthAt, err)
			}
			_ = c.Close()
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("%d bytes were allocated", after.TotalAlloc-before.TotalAlloc)
	}
	if healthy.must(healthy.message(1, 4, 0)); b.Queue("orders").Backlog != 1 {
		t.Errorf("the queue has %d messages", b.Queue("orders").Backlog)
	}
}

func TestAResendIsStoredOnceButAReusedNumberIsNotLost(t *testing.T) {
	b := start(t, engine.Config{})
	c := dial(t, b).login("c")
	for _, seq := range []int{1, 2, 7} {
		c.must(c.message(seq, 4, 0))
	}
	c = dial(t, b).login("c")
	for _, seq := range []int{2, 7, 9, 8} {
		c.must(c.message(seq, 4, 0))
	}
	if got := sequences(c.consume().receive(5)); !slices.Equal(got, []int64{1, 2, 7, 8, 9}) || b.Queue("orders").Backlog != 5 {
		t.Errorf("got %v of %d", got, b.Queue("orders").Backlog)
	}
}

func TestAnAckFromAnEarlierConnectionCountsOnlyForTheSameMessages(t *testing.T) {
	b := start(t, engine.Config{})
	c := dial(t, b).login("c")
	for seq := range 3 {
		c.must(c.message(1+seq, 4, 0))
	}
	old := c.consume().receive(3)
	c = dial(t, b).login("c").consume()
	c.receive(3)
	tx := wire.TransactionID{Type: wire.TypeLocalTransactionID, Connection: c.id, Value: 1}
	c.steer(wire.Begin, tx)
	c.write(c.ack(old[0], old[1], 2, tx))
	if class := c.steer(wire.Commit, tx); class != "" || b.Queue("orders").Backlog != 1 {
		t.Fatalf("the commit gave %q and left %d", class, b.Queue("orders").Backlog)
	}

	// These have gone, so what the transaction did with them must not count.
	tx.Value++
	c.steer(wire.Begin, tx)
	send := c.message(4, 4, 0)
	send.Message.Transaction = tx
	c.write(send)
	c.write(c.ack(old[0], old[1], 2, tx))
	if class := c.steer(wire.Commit, tx); !strings.HasSuffix(class, ".TransactionRolledBackException") || b.Queue("orders").Backlog != 1 {
		t.Errorf("the commit gave %q and left %d", class, b.Queue("orders").Backlog)
	}
}

func TestARangeFromAClientThatReordersSettlesOnlyWhatItTook(t *testing.T) {
	for name, test := range map[string]struct {
		priorities  []int8
		first, last int
		count       int32
		left        []int64
	}{
		"the most urgent came last":    {[]int8{1, 5, 9}, 2, 0, 3, nil},
		"it skipped one":               {[]int8{4, 1, 4, 9}, 0, 2, 3, []int64{2, 4}},
		"it took each as it came":      {[]int8{1, 5, 9}, 0, 2, 3, nil},
		"an urgent one came too late":  {[]int8{4, 4, 9}, 0, 1, 2, []int64{3}},
		"an urgent one came meanwhile": {[]int8{4, 4, 9}, 0, 1, 3, nil},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, engine.Config{})
			c := dial(t, b)
			c.version = wire.MinVersion
			c.login("c").consume()
			var ids []wire.MessageID
			for i, priority := range test.priorities {
				c.must(c.message(1+i, priority, 0))
				ids = append(ids, c.receive(1)...)
			}
			c.must(c.ack(ids[test.first], ids[test.last], test.count, wire.TransactionID{}))
			_ = c.Close()
			got := sequences(dial(t, b).login("next").consume().receive(len(test.left)))
			if n := b.Queue("orders").Backlog; !slices.Equal(got, test.left) || n != int64(len(got)) {
				t.Errorf("%d are left, with %v; want %v", n, got, test.left)
			}
		})
	}
}

func TestASendThatAwaitsNoAnswerOutlastsTheHoldTimeout(t *testing.T) {
	const count = 200
	b := start(t, engine.Config{MemoryLimit: engine.MinMemoryLimit, HoldTimeout: time.Millisecond})
	sender, sent := dial(t, b).login("sender"), make(chan error)
	go func() {
		var err error
		for seq := range count {
			_, failure := sender.Write(openwiretest.Frame(new(sender.message(1+seq, 4, 100<<10)), sender.version))
			err = errors.Join(err, failure)
		}
		sent <- err
	}()
	c, extra := dial(t, b).login("c"), 0
	wiretest.Eventually(t, "the memory is full", func() bool { return b.Queue("orders").Backlog > 30 })
	for ; c.call(c.message(1+extra, 4, 100<<10)) == ""; extra++ { // one that awaits an answer is refused
		continue
	}
	c.consume()
	for range count + extra {
		id := c.receive(1)[0]
		c.write(c.ack(id, id, 1, wire.TransactionID{}))
	}
	wiretest.Must(t, <-sent)
}

// FuzzSession sends a valid conversation with the input in the middle of it.
func FuzzSession(f *testing.F) {
	c := &client{id: []byte("c")}
	tx := wire.TransactionID{Type: wire.TypeLocalTransactionID, Connection: c.id, Value: 1}
	frames := func(commands ...wire.Command) (b []byte) {
		for _, command := range commands {
			b = append(b, openwiretest.Frame(&command, wire.MaxVersion)...)
		}
		return b
	}
	before := frames(
		wire.Command{Type: wire.TypeWireFormatInfo, WireFormat: wire.WireFormatInfo{Version: wire.MaxVersion}},
		wire.Command{Type: wire.TypeConnectionInfo, Connection: wire.ConnectionInfo{ID: c.id, FaultTolerant: true}},
		wire.Command{Type: wire.TypeConsumerInfo, Consumer: wire.ConsumerInfo{ID: c.consumerID(), Destination: orders, Prefetch: 2}},
		wire.Command{Type: wire.TypeTransactionInfo, Transaction: wire.TransactionInfo{ID: tx}}, c.message(1, 4, 0), c.message(2, 9, 0))
	id := c.message(1, 4, 0).Message.ID
	for _, seed := range []wire.Command{
		c.message(3, 1, 0), c.ack(id, id, 1, tx),
		{Type: wire.TypeMessagePull, Pull: wire.MessagePull{Consumer: c.consumerID(), Timeout: -1}},
		{Type: wire.TypeTransactionInfo, Transaction: wire.TransactionInfo{ID: tx, Op: wire.Commit}},
		{Type: wire.TypeDestinationInfo, Destination: wire.DestinationInfo{Destination: wire.Destination{Kind: codec.TemporaryQueue, Name: []byte("t,u")}}},
		{Type: wire.TypeRemoveInfo, Remove: wire.RemoveInfo{Object: wire.TypeConnectionID, Connection: c.id}},
		{Type: wire.TypeConsumerInfo, Consumer: wire.ConsumerInfo{Destination: wire.Destination{Name: []byte("a.>,topic://b")}, Browser: true}},
	} {
		f.Add(frames(seed, c.message(4, 4, 0)))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		b := wiretest.Start(t, wiretest.Options{Protocol: openwire.Protocol("test")})
		conn, err := b.Open()
		wiretest.Must(t, err)
		for _, part := range [][]byte{before, input[:len(input)/2], input[len(input)/2:]} {
			if _, err := conn.Write(part); err == nil {
				_, _ = conn.Read(nil) // has the session flush
			}
		}
		if _ = conn.Close(); b.Logged("panicked") {
			t.Error("the session panicked")
		}
	})
}

func TestARefusedXATransactionFailsNoMessage(t *testing.T) {
	b := start(t, engine.Config{})
	for round := range 10 {
		c := dial(t, b).login("server")
		if round == 0 {
			c.must(c.message(1, 4, 0))
		}
		id := c.consume().receive(1)[0]
		if c.steer(wire.Begin, wire.TransactionID{Type: wire.TypeXATransactionID}) == "" {
			t.Fatal("XA was accepted")
		}
		c.must(wire.Command{Type: wire.TypeRemoveInfo, Remove: wire.RemoveInfo{Object: wire.TypeConsumerID, Session: 1, Value: 1, LastDelivered: id.BrokerSequence}})
	}
	if q := b.Queue("orders"); q.Failed != 0 || q.Backlog != 1 {
		t.Errorf("the queue is %+v", q)
	}
}
