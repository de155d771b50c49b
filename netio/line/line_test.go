package line_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/netio/internal/wiretest"
	"github.com/spillway-mq/spillway/netio/line"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

type client struct {
	*net.TCPConn
	t     *testing.T
	lines *bufio.Reader
}

func start(t *testing.T, cfg engine.Config) *wiretest.Broker {
	t.Parallel()
	return wiretest.Start(t, wiretest.Options{Transport: wiretest.TCP, Protocol: line.Protocol(), Engine: cfg})
}

func dial(t *testing.T, b *wiretest.Broker) *client {
	conn, err := b.Open()
	wiretest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	c := &client{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
	wiretest.Must(t, c.SetDeadline(time.Now().Add(wiretest.Patience)))
	return c
}

func (c *client) say(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	wiretest.Must(c.t, err)
	return c
}

func (c *client) expect(want string) {
	c.t.Helper()
	if got, err := c.lines.ReadString('\n'); got != want+"\n" {
		c.t.Fatalf("got %.80q and %v, want %.80q", got, err, want)
	}
}

func (c *client) rest() string {
	c.t.Helper()
	all, err := io.ReadAll(c.lines)
	wiretest.Must(c.t, err)
	return string(all)
}

func awaitBacklog(t *testing.T, b *wiretest.Broker, n int64) {
	t.Helper()
	wiretest.Eventually(t, fmt.Sprint("the backlog is ", n), func() bool { return b.Queue("line").Backlog == n })
}

func TestAnswersComeInOrder(t *testing.T) {
	b := start(t, wiretest.OnDisk(disktest.New()))
	c := dial(t, b).say("code:200;content:你好吗?\r\ncode:200;content:\xff\ncode:400\r\ncode:400\nend\r\ncode:200;content:late\n")
	if got, want := c.rest(), "ok\nok\ncode:200;content:你好吗?\ncode:200;content:\xff\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	awaitBacklog(t, b, 0)
}

func TestAnythingElseGetsAnErrorAndCloses(t *testing.T) {
	b := start(t, engine.Config{})
	for input, cause := range map[string]string{
		"hello\x1b\n":              `not "hello\x1b"`,
		"\n":                       `not ""`,
		"code:200;content:cut sho": "in the middle",
		strings.Repeat("x", 2<<20): "longer than",
	} {
		c := dial(t, b).say("code:200;content:a\n" + input)
		wiretest.Must(t, c.CloseWrite())
		c.expect("ok")
		if got := c.rest(); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, cause) || strings.Count(got, "\n") != 1 {
			t.Errorf("%.20q got %q", input, got)
		}
	}
	awaitBacklog(t, b, 4)
}

func TestAClientThatLeavesTakesNothing(t *testing.T) {
	b := start(t, engine.Config{})
	sender := dial(t, b)
	for n := range int64(50) {
		// The message races the close, and is never read.
		leaver := dial(t, b).say("code:400\n")
		wiretest.Eventually(t, "it waits", func() bool { return n > 0 || b.Queue("line").Consumers == 1 })
		wiretest.Must(t, leaver.Close())
		sender.say("code:200;content:x\n").expect("ok")
		wiretest.Eventually(t, "it has gone", func() bool { return b.Queue("line").Consumers == 0 })
	}
	reader := dial(t, b).say(strings.Repeat("code:400\n", 50))
	for range 50 {
		reader.expect("code:200;content:x")
	}
	awaitBacklog(t, b, 0)
}

func TestAWaitingClientGetsTheNextMessage(t *testing.T) {
	b := start(t, engine.Config{})
	waiter := dial(t, b).say("code:400\n")
	wiretest.Eventually(t, "it waits", func() bool { return b.Queue("line").Consumers == 1 })
	dial(t, b).say("code:200;content:a\ncode:200;content:b\n")
	waiter.expect("code:200;content:a")
	awaitBacklog(t, b, 1)

	piped := dial(t, b).say("code:400\ncode:400\n")
	wiretest.Must(t, piped.CloseWrite())
	if got := piped.rest(); got != "code:200;content:b\n" {
		t.Errorf("a client that has closed its half got %q", got)
	}
	awaitBacklog(t, b, 0)
}

func TestAFastSenderIsHeldBackAndLosesNothing(t *testing.T) {
	for name, cfg := range map[string]engine.Config{
		"by memory":         {MemoryLimit: engine.MinMemoryLimit},
		"by maximum length": {Policies: []engine.Policy{{Destination: codec.Destination{Name: "line"}, MaxLength: 100}}},
	} {
		t.Run(name, func(t *testing.T) {
			const count = 2000
			b := start(t, cfg)
			message := func(n int) string { return fmt.Sprintf("code:200;content:%d %s", n, strings.Repeat("x", n*n%50_000)) }
			sender, sent := dial(t, b), make(chan error, 1)
			go func() {
				for n := range count {
					_, _ = io.WriteString(sender, message(n)+"\n")
				}
				sent <- sender.CloseWrite()
			}()
			wiretest.Eventually(t, "the queue fills", func() bool { return b.Queue("line").Backlog >= 100 })
			reader := dial(t, b).say(strings.Repeat("code:400\n", count))
			for n := range count {
				reader.expect(message(n))
				if stats := b.Engine.Stats(); stats.MemoryUsed > stats.MemoryLimit {
					t.Fatalf("%d bytes are in use", stats.MemoryUsed)
				}
			}
			if wiretest.Must(t, <-sent); sender.rest() != strings.Repeat("ok\n", count) {
				t.Error("not every line was answered")
			}
		})
	}
}

func TestWhatWaitsForRoomOutlivesItsSender(t *testing.T) {
	b := start(t, engine.Config{Policies: []engine.Policy{{Destination: codec.Destination{Name: "line"}, MaxLength: 1}}})
	sender := dial(t, b).say("code:200;content:a\ncode:200;content:b\ncode:200;content:c\n")
	awaitBacklog(t, b, 1)
	wiretest.Must(t, sender.Close())
	reader := dial(t, b)
	for _, content := range []string{"a", "b", "c"} {
		reader.say("code:400\n").expect("code:200;content:" + content)
	}
}
