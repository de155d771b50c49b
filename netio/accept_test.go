package netio_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

const (
	childVariable   = "NETIO_TEST_CHILD" // holds the child's transport
	descriptorLimit = 64
)

// child is a broker in a process with few descriptors.
type child struct {
	t        *testing.T
	commands io.Writer
	answers  io.Reader
	network  string
	address  string
}

// TestChildBroker is the child's side. Each byte of input is a command, which
// it answers when done.
func TestChildBroker(t *testing.T) {
	transport := os.Getenv(childVariable)
	if transport == "" {
		t.Skip("it runs only as a child of other tests")
	}
	wire.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}))
	b := wire.Start(t, wire.Options{Transport: transport})
	answers := os.NewFile(3, "answers")
	_, _ = answers.Write(wire.Frame(0, b.Addr().String()))
	var taken []int
	for command := []byte{0}; ; _, _ = answers.Write(wire.Frame(0, "")) {
		if _, err := os.Stdin.Read(command); err != nil {
			return
		}
		switch command[0] {
		case takeAll:
			for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
				taken = append(taken, fd)
			}
		case freeOne:
			wire.Must(t, syscall.Close(taken[0]))
			wire.Eventually(t, "a connection holds it", func() bool { return syscall.Fstat(taken[0], new(syscall.Stat_t)) == nil })
			taken = taken[1:]
		case freeAll:
			for _, fd := range taken {
				wire.Must(t, syscall.Close(fd))
			}
			taken = nil
		case awaitWarning:
			wire.Eventually(t, "it warns", func() bool { return b.Logged("too many open files") })
		case openFile:
			f, err := os.Open(os.DevNull)
			wire.Must(t, err)
			wire.Must(t, f.Close())
		}
	}
}

const (
	takeAll byte = iota
	freeOne
	freeAll
	awaitWarning
	openFile
)

func startChild(t *testing.T, transport string) *child {
	answers, childEnd, err := os.Pipe()
	wire.Must(t, err)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*wire.Patience)
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestChildBroker$")
	cmd.Env = append(os.Environ(), childVariable+"="+transport, "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
	var output strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &output, &output, []*os.File{childEnd}
	commands, err := cmd.StdinPipe()
	wire.Must(t, err)
	wire.Must(t, cmd.Start())
	wire.Must(t, childEnd.Close())
	t.Cleanup(func() {
		defer cancel()
		defer answers.Close()
		_ = commands.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("the broker ended with %v:\n%s", err, &output)
		}
	})
	address, err := wire.ReadFrame(answers)
	wire.Must(t, err)
	return &child{t, commands, answers, transport, string(address.Payload)}
}

func (c *child) do(command byte) {
	c.t.Helper()
	_, err := c.commands.Write([]byte{command})
	wire.Must(c.t, err)
	_, err = wire.ReadFrame(c.answers)
	wire.Must(c.t, err)
}

// hello sends a hello frame on a new connection.
func (c *child) hello() *wire.Client {
	conn, err := net.DialTimeout(c.network, c.address, wire.Patience)
	wire.Must(c.t, err)
	client := wire.NewClient(c.t, conn)
	client.Send(wire.Hello())
	return client
}

// sendToSelf passes more through c than its socket holds, so the broker has to wait.
func sendToSelf(c *wire.Client) {
	c.Produce(1, "large").Publish(strings.Repeat("x", 8<<20))
	c.Consume(2, "large", 1)
	c.Delivery()
}

func TestConnectionsPastTheDescriptorLimitAreToldWhy(t *testing.T) {
	for _, transport := range []string{wire.TCP, wire.Unix} {
		t.Run(transport, func(t *testing.T) {
			broker := startChild(t, transport)
			var clients, served []*wire.Client
			for range descriptorLimit + 30 {
				clients = append(clients, broker.hello())
			}
			for _, c := range clients {
				if f := c.Next(); f.Type == codec.FrameWelcome {
					served = append(served, c)
				} else {
					var failure codec.Failure
					wire.Must(t, codec.ParseControl(f, &failure))
					wire.WantError(t, &failure.Error, codec.CodeLimit, "ulimit -n")
					wire.Must(t, c.Conn.Close())
				}
			}
			if len(served) < descriptorLimit/4 {
				t.Fatalf("only %d connections are served", len(served))
			}
			broker.do(openFile) // as the journal must be able to
			sendToSelf(served[0])

			wire.Must(t, served[1].Conn.Close())
			wire.Eventually(t, "a newcomer gets the place", func() bool {
				c := broker.hello()
				defer c.Conn.Close()
				return c.Next().Type == codec.FrameWelcome
			})
		})
	}
}

func TestTheBrokerOutlastsAHostThatTakesEveryDescriptor(t *testing.T) {
	for _, transport := range []string{wire.TCP, wire.Unix} {
		t.Run(transport, func(t *testing.T) {
			broker := startChild(t, transport)
			early := broker.hello()
			early.Expect(codec.FrameWelcome)
			early.RoundTrip()

			broker.do(takeAll)
			late := broker.hello()
			broker.do(awaitWarning)
			broker.do(freeOne) // enough to accept, and not to enroll
			sendToSelf(early)

			broker.do(freeAll)
			late.Expect(codec.FrameWelcome)
			late.RoundTrip()
		})
	}
}
