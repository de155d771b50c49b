package stomp_test

import (
	"fmt"
	"io"
	"net"
	"os"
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

const to = "destination:$"

func (b *broker) awaitBacklog(n int) {
	b.t.Helper()
	wiretest.Eventually(b.t, fmt.Sprint("the backlog is ", n), func() bool { return b.Queue(b.name).Backlog == int64(n) })
}

func TestABadFrameCostsOnlyItsConnection(t *testing.T) {
	b := start(t)
	for i, c := range [][]string{ // the reason, the command, and headers
		{"name:value", "SEND", to, "nothing"},
		{"does not define", "SEND", to, `a:\t`},
		{"not a number", "SEND", to, "content-length:-1"},
		{"over the broker's limit", "SEND", to, "content-length:2000000000"},
		{`header "destination"`, "SEND"},
		{"reserved characters", "SEND", "destination:/queue/a.*"},
		{"is empty", "SEND", "destination:/temp-queue/"},
		{"more than 256", "SEND", "destination:" + manyNames(300)},
		{"not UTF-8", "SEND", to, "a:\xff"},
		{"not UTF-8", "SEND", to, "\xff:a"},
		{"not UTF-8", "SEND", to, "correlation-id:\xff"},
		{"priority", "SEND", to, "priority:high"},
		{"expires", "SEND", to, "expires:soon"},
		{"true or false", "SEND", to, "persistent:1"},
		{"text or bytes", "SEND", to, "amq-msg-type:map"},
		{"has not begun", "SEND", to, "transaction:x"},
		{"has not begun", "COMMIT", "transaction:x"},
		{"has begun already", "BEGIN", "transaction:t"},
		{`header "id"`, "SUBSCRIBE", to},
		{"already", "SUBSCRIBE", to, "id:s"},
		{"client-individual", "SUBSCRIBE", to, "id:2", "ack:manual"},
		{"above zero", "SUBSCRIBE", to, "id:2", "activemq.prefetchSize:0"},
		{"selector", "SUBSCRIBE", to, "id:2", "selector:a >"},
		{"only a topic", "SUBSCRIBE", to, "id:2", "activemq.subscriptionName:d"},
		{"no subscription", "UNSUBSCRIBE", "id:2"},
		{"no durable subscription", "UNSUBSCRIBE", "id:2", "activemq.subscriptionName:d"},
		{"names no message", "ACK", "id:1-0"},
		{"names no message", "NACK", "id:nonsense"},
		{"connected already", "CONNECT"},
		{"cannot send", "MESSAGE"},
	} {
		conn := b.connect().subscribe("other", "ack:client")
		conn.do("BEGIN", "transaction:t")
		conn.raw(text("SEND", "", to, "receipt:good") + text(c[1], "", append(c[2:], "receipt:bad")...) + text("SEND", "", to))
		conn.expect(wire.Receipt, "receipt-id:good")
		conn.refused(c[0], "receipt-id:bad")
		b.awaitBacklog(i + 1)
	}
}

func manyNames(n int) (list string) {
	for i := range n {
		list += fmt.Sprint("/queue/", i, ",")
	}
	return list
}

func TestABadOpening(t *testing.T) {
	b := start(t)
	for input, reason := range map[string]string{
		text("SEND", "", to):                   "first frame",
		text("CONNECT", "", "heart-beat:1"):    "two numbers",
		"GET / HTTP/1.1\r\n":                   "not a STOMP command",
		"\x00\x00\x01\x52\x01ActiveMQ\x00\x00": "not a STOMP command",
	} {
		c := b.dial()
		c.raw(input)
		c.refused(reason)
	}
	c := b.dial()
	c.write("CONNECT", "", "accept-version:2.0")
	c.refused("none of them", "version:1.0,1.1,1.2")
}

func TestInputSplitAnywhere(t *testing.T) {
	b := start(t)
	input := "\n" + text("CONNECT", "", "accept-version:1.2") + "\r\nSEND\r\ndestination:q\r\na:\\c\r\ncontent-length:1\r\n\r\n\x00\x00\n" +
		text("SEND", "two", "destination:q") + text("DISCONNECT", "", "receipt:bye")
	reader := b.connect().subscribe("q")
	for step := 1; step < 20; step++ {
		pipe, err := b.Server.Pipe(stomp.Protocol("test")) // which, unlike a socket, keeps writes apart
		wiretest.Must(t, err)
		for i := 0; i < len(input); i += step {
			_, err := io.WriteString(pipe, input[i:min(i+step, len(input))])
			wiretest.Must(t, err)
		}
		if output, _ := io.ReadAll(pipe); !strings.HasSuffix(string(output), "receipt-id:bye\n\n\x00") {
			t.Fatalf("by %d: %q", step, output)
		}
		pipe.Close()
		reader.message("\x00", "a::")
		reader.message("two")
	}
}

func TestReceiptsWaitForTheDiskInOrder(t *testing.T) {
	for name, frames := range map[string]string{
		"send":      text("SEND", "", to, "receipt:1"),
		"earlier":   text("SEND", "", to) + text("SEND", "", "destination:other", "persistent:false", "receipt:1"),
		"ack":       text("ACK", "", "id:1-0", "receipt:1"),
		"nack":      text("NACK", "", "id:1-0", "receipt:1"),
		"commit":    text("BEGIN", "", "transaction:t") + text("ACK", "", "id:1-0", "transaction:t") + text("COMMIT", "", "transaction:t", "receipt:1"),
		"subscribe": text("SUBSCRIBE", "", "id:d", "destination:/topic/t", "activemq.subscriptionName:d", "receipt:1"),
		"leave":     text("ACK", "", "id:1-0") + text("UNSUBSCRIBE", "", "id:s", "receipt:1"),
	} {
		t.Run(name, func(t *testing.T) {
			fs := disktest.New()
			b := startWith(t, wiretest.OnDisk(fs))
			c := b.connect().sendAll("m").subscribe("$", individually, "activemq.prefetchSize:1", "selector:JMSType IS NULL AND JMSPriority = 4")
			c.message("m")
			c.do("SUBSCRIBE", "id:echo", "destination:/topic/echo")
			release := wiretest.HoldSyncs(t, fs)
			c.raw(frames + text("SEND", "echo", "destination:/topic/echo", "persistent:false", "receipt:2"))
			c.message("echo") // so the frames have been handled, and no receipt has come
			c.write("SEND", "again", "destination:/topic/echo", "persistent:false")
			c.message("again")
			release()
			c.expect(wire.Receipt, "receipt-id:1")
			c.expect(wire.Receipt, "receipt-id:2")
			c.do("DISCONNECT")
			c.ended()
		})
	}
}

func TestASenderThatLeavesAtOnceLosesNothing(t *testing.T) {
	const count = 20_000
	frames := text("CONNECT", "") + text("BEGIN", "", "transaction:t") + text("SEND", "", to, "transaction:t") + text("COMMIT", "", "transaction:t")
	b := start(t)
	c := b.dial()
	c.raw(frames + strings.Repeat(text("SEND", "m", to), 100))
	c.Close()
	b.awaitBacklog(101)

	c = b.dial()
	c.raw(frames + strings.Repeat(text("SEND", "m", to, "receipt:r"), count))
	wiretest.Must(t, c.CloseWrite())
	c.expect(wire.Connected)
	for range count {
		c.expect(wire.Receipt)
	}
	c.ended()
	b.awaitBacklog(102 + count)
}

func TestAFullQueueHoldsItsSenderBack(t *testing.T) {
	const count = 2000
	b := startWith(t, engine.Config{Policies: []engine.Policy{{Destination: codec.Destination{Name: "q"}, MaxLength: 10}}})
	sender, padding := b.connect(), strings.Repeat(" ", 1000)
	written := make(chan error)
	go func() {
		var frames strings.Builder
		for i := range count {
			frames.WriteString(text("SEND", fmt.Sprint(i, padding), "destination:q"))
		}
		_, err := io.WriteString(sender, frames.String()+text("DISCONNECT", "", "receipt:bye"))
		written <- err
	}()
	b.awaitBacklog(10)
	reader := b.connect().subscribe("$")
	for i := range count {
		reader.message(fmt.Sprint(i, padding))
	}
	wiretest.Must(t, <-written)
	sender.expect(wire.Receipt, "receipt-id:bye")
}

func TestARefusedSendIsNamed(t *testing.T) {
	b := startWith(t, engine.Config{Policies: []engine.Policy{{Destination: codec.Destination{Name: "q"}, MaxLength: 1, RefuseWhenFull: true}}})
	c := b.connect().sendAll("fits")
	c.raw(text("SEND", "", to, "receipt:2") + text("SEND", "", "destination:other", "receipt:3"))
	c.refused("queue://q", "receipt-id:2")
}

func TestHeartbeats(t *testing.T) {
	b := startWith(t, engine.Config{})
	c := b.connect("heart-beat:0,20")
	for beats := len(c.unread); beats < 3; beats++ {
		var beat [1]byte
		if _, err := c.Read(beat[:]); err != nil || beat[0] != '\n' {
			t.Fatal(beat, err)
		}
	}
	b.connect("heart-beat:20,0").refused("sent nothing")
	c.do("DISCONNECT")
}

func TestAClientWithNoHeartbeatsMayBeSilent(t *testing.T) {
	w := wiretest.Start(t, wiretest.Options{Transport: wiretest.TCP, Heartbeat: 150 * time.Millisecond, Protocol: stomp.Protocol("test")})
	b := &broker{w, t, w.Addr().String(), "q"}
	c := b.connect()
	b.dial().refused("sent nothing") // it has not said that it sends none
	b.dial().refused("sent nothing")
	c.do("DISCONNECT")
}

func FuzzSession(f *testing.F) {
	subscribe := text("SUBSCRIBE", "", "id:s", "destination:q,/topic/t", "ack:client") + text("SEND", "m", "destination:q", "a:b", "reply-to:/temp-queue/r")
	f.Add(subscribe, text("BEGIN", "", "transaction:t")+text("NACK", "", "id:1-0", "transaction:t")+text("COMMIT", "", "transaction:t", "receipt:r"))
	f.Add(subscribe, text("BEGIN", "", "transaction:t")+text("ACK", "", "id:1-0", "transaction:t")+text("UNSUBSCRIBE", "", "id:s")+text("ABORT", "", "transaction:t"))
	f.Add(text("SUBSCRIBE", "", "id:s", "destination:q", "browser:true", individually), text("ACK", "", "id:1-0")+text("DISCONNECT", ""))
	f.Fuzz(func(t *testing.T, first, second string) {
		b := wiretest.Start(t, wiretest.Options{Transport: wiretest.Unix, Protocol: stomp.Protocol("test")})
		opened, err := b.Open()
		wiretest.Must(t, err)
		conn := opened.(*net.UnixConn)
		wiretest.Must(t, conn.SetDeadline(time.Now().Add(wiretest.Patience)))
		_, _ = io.WriteString(conn, text("CONNECT", "", "accept-version:1.2")+first)
		_, _ = conn.Read(make([]byte, 1)) // by now it has been sent what second may acknowledge
		_, _ = io.WriteString(conn, second)
		_ = conn.CloseWrite()
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Fatal("the session outlasted its input")
		}
		conn.Close()
		if wiretest.Must(t, b.Shutdown()); b.Logged("panicked") {
			t.Fatal("the session panicked")
		}
	})
}
