package spillway_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// hostVariable makes this test binary run host.
const hostVariable = "SPILLWAY_TEST_HOST"

// host is a program that handles SIGINT, and needs its broker to clean up.
func host() int {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	broker := must(spillway.Start(spillway.Config{DataDir: "data", Listen: []string{"127.0.0.1:0"}}))
	fmt.Println("ready")
	<-interrupted.Done()

	ctx := context.Background()
	conn := must(client.Dial(ctx, broker.URLs()[0]))
	err := must(conn.Session().Producer(ctx, orders)).Send(ctx, &client.Message{})
	fmt.Println("cleaned up:", errors.Join(err, conn.Close(), broker.Close()))
	return 42
}

func TestSignalsAndOutputBelongToTheHost(t *testing.T) {
	for sig, want := range map[syscall.Signal]string{
		syscall.SIGINT:  "exit status 42|cleaned up: <nil>\n|",
		syscall.SIGTERM: "signal: terminated||", // the host does not handle it, so nothing may
	} {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(bounded(t), must(os.Executable()))
		cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), hostVariable+"=1"), &stderr
		stdout := bufio.NewReader(must(cmd.StdoutPipe()))
		ok(t, cmd.Start())
		if line, _ := stdout.ReadString('\n'); line != "ready\n" {
			t.Errorf("the host's first line is %q", line)
		}
		ok(t, cmd.Process.Signal(sig))
		rest := must(io.ReadAll(stdout))
		if got := fmt.Sprintf("%v|%s|%s", cmd.Wait(), rest, &stderr); got != want {
			t.Errorf("after %v: got %q, want %q", sig, got, want)
		}
	}
}

func TestCloseDuringTrafficLeavesNothingAndLosesNothing(t *testing.T) {
	ctx, cfg := bounded(t), onDisk(t, "127.0.0.1:0", "unix:s")
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a leaked file
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var confirmed atomic.Int64
	descriptors := 0
	for round := range 100 {
		broker := start(t, cfg)
		urls := broker.URLs()
		cfg.Listen[0] = hostPort(urls[0]) // the next round needs this port back

		once := client.ReconnectFor(0)
		conns := []*client.Connection{must(broker.Connect(ctx)), must(client.Dial(ctx, urls[0], once)), must(client.Dial(ctx, urls[1], once))}
		if all := must(conns[0].Destinations(ctx)); round > 0 && all[0].Backlog != confirmed.Load() {
			t.Fatalf("round %d: %d messages were confirmed, and %d kept", round, confirmed.Load(), all[0].Backlog)
		}
		var running sync.WaitGroup
		before := confirmed.Load()
		for _, conn := range conns {
			session := conn.Session(client.ClientAck())
			producer, consumer := must(session.Producer(ctx, orders)), must(session.Consumer(ctx, orders))
			running.Go(func() { _ = consumer.Listen(ctx, func(*client.Message) error { return nil }) })
			running.Go(func() {
				defer conn.Close()
				for n := 0; n < 1000 && producer.Send(ctx, &client.Message{}) == nil; n++ {
					confirmed.Add(1)
				}
			})
		}
		for confirmed.Load() == before && ctx.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
		for range 10 {
			running.Go(func() {
				if conn, err := broker.Connect(ctx); err == nil {
					defer conn.Close()
				}
				if err := broker.Close(); err != nil {
					t.Error(err)
				}
			})
		}
		running.Wait()
		ok(t, ctx.Err())

		open := len(must(os.ReadDir("/dev/fd")))
		if round > 0 && open > descriptors {
			t.Fatalf("round %d: open descriptors went from %d to %d", round, descriptors, open)
		}
		descriptors = open
	}
}
