package spillway_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestMain(m *testing.M) {
	if os.Getenv(hostVariable) != "" {
		os.Exit(host())
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) // a library under gnet starts two when it is imported
}

var orders = client.Queue("orders")

// onDisk moves the test to an empty directory, and returns settings that use it.
func onDisk(t *testing.T, listen ...string) spillway.Config {
	dir, err := os.MkdirTemp("", "spillway") //nolint:usetesting // TempDir's path can be too long for a socket
	ok(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	t.Chdir(dir)
	return spillway.Config{DataDir: "data", DiskLimit: 16 << 20, Listen: listen}
}

func start(t *testing.T, cfg spillway.Config) *spillway.Broker {
	t.Helper()
	broker, err := spillway.Start(cfg)
	ok(t, err)
	t.Cleanup(func() { ok(t, broker.Close()) })
	return broker
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused returns why a broker does not start.
func refused(t *testing.T, cfg spillway.Config) error {
	t.Helper()
	broker, err := spillway.Start(cfg)
	if err == nil {
		_ = broker.Close()
		t.Fatalf("started with %+v", cfg)
	}
	return err
}

func expectNoFiles(t *testing.T) {
	t.Helper()
	if left, _ := filepath.Glob("*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func hostPort(url string) string { return strings.TrimPrefix(url, "spillway://") }

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestEveryListenerReachesTheSameQueues(t *testing.T) {
	ctx, broker := bounded(t), start(t, onDisk(t, "127.0.0.1:0", "unix:s", "127.0.0.1:0"))
	local := must(broker.Connect(ctx))
	defer local.Close()
	consumer := must(local.Session().Consumer(ctx, orders))
	urls := broker.URLs()
	if len(urls) != 3 || !strings.HasPrefix(urls[1], "unix:///") {
		t.Fatalf("the URLs are %v", urls)
	}
	for _, url := range urls {
		conn := must(client.Dial(ctx, url))
		ok(t, must(conn.Session().Producer(ctx, orders)).Send(ctx, &client.Message{Body: []byte(url)}))
		ok(t, conn.Close())
		if got := must(consumer.Receive(ctx)).Body; string(got) != url {
			t.Errorf("got %s from %s", got, url)
		}
	}
}

func TestInMemoryBrokerOpensNoFileAndNoListener(t *testing.T) {
	t.Chdir(t.TempDir())
	if urls := start(t, spillway.Config{InMemory: true}).URLs(); len(urls) > 0 {
		t.Errorf("it listens on %v", urls)
	}
	expectNoFiles(t)
}

func TestConnectAfterCloseIsRefused(t *testing.T) {
	broker := start(t, spillway.Config{InMemory: true})
	ok(t, broker.Close())
	if _, err := broker.Connect(t.Context()); !errors.Is(err, client.ErrShutdown) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyOneBrokerHasADirectory(t *testing.T) {
	cfg := onDisk(t)
	first := start(t, cfg)
	cfg.Listen = []string{"unix:s"}
	for range 2 { // a refusal must not release the lock
		if err := refused(t, cfg); !errors.Is(err, spillway.ErrLocked) {
			t.Fatalf("got %v", err)
		}
	}
	ok(t, first.Close())
	start(t, cfg)
}

func TestAddressThatCannotBeUsedLeavesNothingBehind(t *testing.T) {
	taken := hostPort(start(t, spillway.Config{InMemory: true, Listen: []string{"127.0.0.1:0"}}).URLs()[0])
	for address, cause := range map[string]string{
		taken:                              "address already in use",
		"unix:s":                           "address already in use",
		"unix:.":                           "not a socket",
		"unix:" + strings.Repeat("x", 200): "must be shorter",
		"127.0.0.1":                        "cannot listen on 127.0.0.1",
		"":                                 "is empty",
	} {
		if err := refused(t, onDisk(t, "unix:s", address)); !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %q, want %q", address, err, cause)
		}
		expectNoFiles(t)
	}
}

func TestWiderAddressNeedsAllowAnonymous(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere, holding a port on loopback does not stop a wider bind")
	}
	// The test holds the port, so nothing is exposed whatever the broker does.
	held := must(net.Listen("tcp", "127.0.0.1:0"))
	defer held.Close()
	for _, host := range []string{"", "0.0.0.0"} {
		cfg := spillway.Config{InMemory: true, Listen: []string{strings.Replace(held.Addr().String(), "127.0.0.1", host, 1)}}
		if err := refused(t, cfg); !errors.Is(err, spillway.ErrExposed) {
			t.Errorf("%v gives %v", cfg.Listen, err)
		}
		cfg.AllowAnonymous = true
		if err := refused(t, cfg); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("%v, when allowed, gives %v", cfg.Listen, err)
		}
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, bad := range []struct {
		spillway.Config
		cause string
	}{
		{spillway.Config{}, "either a data directory"},
		{spillway.Config{DataDir: "d", InMemory: true}, "either a data directory"},
		{spillway.Config{DataDir: "d", Heartbeat: 10}, "heartbeat"},
		{spillway.Config{DataDir: "d", Heartbeat: -time.Second}, "heartbeat"},
		{spillway.Config{DataDir: "d", MemoryLimit: 256}, "memory limit"},
		{spillway.Config{DataDir: "d", DiskLimit: -1}, "disk limit"},
		{spillway.Config{DataDir: "d", MaxMessageSize: 1<<30 + 1}, "message size"},
		{spillway.Config{DataDir: "d", SubscriberLimit: -1}, "subscriber limit"},
		{spillway.Config{DataDir: "d", HoldTimeout: -1}, "hold timeout"},
		{spillway.Config{DataDir: "d", Listen: []string{""}}, "is empty"},
	} {
		for _, err := range []error{bad.Validate(), refused(t, bad.Config)} {
			if err == nil || !strings.Contains(err.Error(), bad.cause) {
				t.Errorf("%+v gives %v", bad, err)
			}
		}
	}
	expectNoFiles(t)
}

func TestMessageLimitIsAtMostHalfOfMemory(t *testing.T) {
	conn := must(start(t, spillway.Config{InMemory: true, MemoryLimit: 16 << 20}).Connect(t.Context()))
	defer conn.Close()
	if stats := must(conn.Stats(t.Context())); conn.MaxBodySize() != 8<<20 || stats.MemoryLimit != 16<<20 || stats.Version != spillway.Version() {
		t.Errorf("the limit is %d, with %+v", conn.MaxBodySize(), stats)
	}
}
