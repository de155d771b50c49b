package spillway_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func connect(t *testing.T, broker *spillway.Broker) *client.Connection {
	t.Helper()
	conn, err := broker.Connect(bounded(t))
	ok(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// receive takes n messages, and acknowledges them for good.
func receive(t *testing.T, conn *client.Connection, from client.Destination, n int) (all []*client.Message) {
	t.Helper()
	ctx := bounded(t)
	consumer, err := conn.Session().Consumer(ctx, from)
	ok(t, err)
	for range n {
		m, err := consumer.Receive(ctx)
		ok(t, err)
		all = append(all, m)
	}
	ok(t, consumer.Close())
	return all
}

func backlogs(t *testing.T, conn *client.Connection) map[string]int64 {
	t.Helper()
	all, err := conn.Destinations(bounded(t))
	ok(t, err)
	byName := map[string]int64{}
	for _, d := range all {
		byName[d.Destination.Name] = d.Backlog
	}
	return byName
}

func numbered(n int64) *client.Message {
	return &client.Message{Body: binary.BigEndian.AppendUint64(make([]byte, 1000), uint64(n))}
}

func sendNumbered(ctx context.Context, p *client.Producer, first, end int64) error {
	for n := first; n < end; n++ {
		if err := p.SendAsync(ctx, numbered(n)); err != nil {
			return err
		}
	}
	return p.Flush(ctx)
}

func TestBackupsUnderLoadAreSnapshots(t *testing.T) {
	cfg, ctx := onDisk(t, "127.0.0.1:0"), bounded(t)
	cfg.MemoryLimit, cfg.DiskLimit = 8<<20, 64<<20
	broker := start(t, cfg)
	conn, err := client.Dial(ctx, broker.URLs()[0])
	ok(t, err)
	defer conn.Close()
	producer, err := conn.Session().Producer(ctx, orders)
	ok(t, err)
	session := conn.Session(client.ClientAck())
	consumer, err := session.Consumer(ctx, orders)
	ok(t, err)

	const backlog, step, most = 8000, 200, 200_000
	ok(t, sendNumbered(ctx, producer, 0, backlog))
	var confirmed, acked atomic.Int64
	var stop atomic.Bool
	confirmed.Store(backlog)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	load.Go(func() {
		var err error
		for n := int64(backlog); err == nil && !stop.Load() && n < most; n += step {
			err = sendNumbered(ctx, producer, n, n+step)
			confirmed.Add(step)
			for i := 0; i < step && err == nil; i++ {
				_, err = consumer.Receive(ctx)
			}
			err = errors.Join(err, session.Acknowledge(ctx))
			acked.Add(step)
		}
		if err != nil {
			t.Error(err)
		}
	})
	for i := range 4 {
		dir, leastFirst, leastEnd := fmt.Sprint("backup", i), acked.Load(), confirmed.Load()
		if i%2 == 0 {
			ok(t, broker.Backup(ctx, dir))
		} else {
			ok(t, spillway.Backup(ctx, conn, dir))
		}
		restored := connect(t, start(t, spillway.Config{DataDir: dir, DiskLimit: cfg.DiskLimit}))
		got := receive(t, restored, orders, int(backlogs(t, restored)["orders"]))
		first := int64(binary.BigEndian.Uint64(got[0].Body[1000:]))
		if n := int64(len(got)); first < leastFirst || first+n < leastEnd || n < backlog || n > backlog+step {
			t.Fatalf("backup %d has %d messages from %d, after %d acks and %d confirms", i, n, first, leastFirst, leastEnd)
		}
		for j, m := range got {
			if !bytes.Equal(m.Body, numbered(first+int64(j)).Body) {
				t.Fatalf("message %d of backup %d is wrong", j, i)
			}
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// loaded returns a broker whose 2,000 orders are in spill files.
func loaded(t *testing.T, cfg spillway.Config) (*spillway.Broker, *client.Connection) {
	broker := start(t, cfg)
	producer, err := connect(t, broker).Session().Producer(bounded(t), orders)
	ok(t, err)
	ok(t, sendNumbered(bounded(t), producer, 0, 2000))
	ok(t, broker.Close())
	broker = start(t, cfg)
	return broker, connect(t, broker)
}

func TestABackupThatEndsEarlyLetsGoOfItsFiles(t *testing.T) {
	errFull := errors.New("no room for it")
	awaitNoSpillFiles := func(t *testing.T) {
		for ctx := bounded(t); ; time.Sleep(time.Millisecond) {
			if left, _ := filepath.Glob("data/spill-*"); len(left) == 0 {
				return
			}
			ok(t, ctx.Err())
		}
	}
	const fails, closes, stalls = "its writer fails", "its connection closes", "nobody reads it"
	for _, name := range []string{fails, closes, stalls} {
		t.Run(name, func(t *testing.T) {
			cfg := onDisk(t)
			if name == stalls {
				cfg.Heartbeat = 100 * time.Millisecond
			}
			broker, conn := loaded(t, cfg)
			err := conn.Backup(bounded(t), writerFunc(func(p []byte) (int, error) {
				if err := conn.Backup(bounded(t), io.Discard); !errors.Is(err, client.ErrLimit) {
					t.Errorf("a second backup: %v", err)
				}
				receive(t, connect(t, broker), orders, 2000)
				switch name {
				case fails:
					return 0, errFull
				case closes:
					return len(p), conn.Close()
				}
				awaitNoSpillFiles(t)
				return len(p), nil
			}))
			if err == nil {
				t.Fatal("the backup succeeded")
			}
			awaitNoSpillFiles(t)
			if conn.Err() == nil {
				ok(t, conn.Backup(bounded(t), io.Discard))
			}
		})
	}
}

func TestAFailedBackupLeavesNothing(t *testing.T) {
	broker, conn := loaded(t, onDisk(t))
	var stream bytes.Buffer
	ok(t, conn.Backup(bounded(t), &stream))
	ok(t, os.Mkdir("empty", 0o700))
	for _, dir := range []string{"new", "empty"} {
		if err := spillway.Restore(dir, bytes.NewReader(stream.Bytes()[:stream.Len()-1])); err == nil {
			t.Error("restored a backup that is cut short")
		}
	}
	if err := start(t, spillway.Config{InMemory: true}).Backup(bounded(t), "new"); !errors.Is(err, client.ErrStorage) {
		t.Errorf("in memory: %v", err)
	}
	if err := broker.Backup(bounded(t), "data"); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("over the broker's own directory: %v", err)
	}
	err := conn.Backup(bounded(t), writerFunc(func(p []byte) (int, error) { return len(p), broker.Close() }))
	if !errors.Is(err, client.ErrShutdown) {
		t.Errorf("during a shutdown: %v", err)
	}
	for _, pattern := range []string{"new*", "empty/*-*"} {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
	ok(t, spillway.Restore("empty", &stream))
}
