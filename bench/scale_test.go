//go:build linux

package bench

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func nthQueue(i, messages int) traffic {
	return traffic{dest: client.Queue(fmt.Sprint("queue", i)), count: messages, bodySize: 100}
}

func fillQueues(ctx context.Context, conn *client.Connection, queues int) error {
	session := conn.Session()
	return inParallel(queues, 256, func(i int) error { return nthQueue(i, 1).send(ctx, session) })
}

func deleteQueues(ctx context.Context, conn *client.Connection, queues int) error {
	return inParallel(queues, 256, func(i int) error { return conn.Delete(ctx, nthQueue(i, 0).dest) })
}

func TestIdleQueuesAreCheap(t *testing.T) {
	shareMachine(t)
	queues := sized(5000, 100_000)
	bound := 468 * MiB * size(queues) / 100_000
	b := serve(t)
	conn, rss, start := b.connect(), b.rss(), time.Now()
	must(t, fillQueues(b.ctx, conn, queues))
	t.Logf("%d queues of one message each, made in %v", queues, since(start))
	atMost(t, "peak RSS", b.peakRSS(), bound+b.overhead())
	if *full {
		t.Logf("idle: %v%% of a core, RSS %v", b.cpuPercent(10*time.Second), b.rss())
	}
	b.kill()
	t.Log("first delivery after a kill:", b.firstDelivery(nthQueue(queues-1, 1)))
	b.stop()
	t.Log("first delivery after a clean stop:", b.firstDelivery(nthQueue(queues-1, 1)))
	b.expectBacklog(queues)
	atMost(t, "peak RSS after a restart", b.peakRSS(), bound+b.overhead())

	conn, start = b.connect(), time.Now()
	must(t, deleteQueues(b.ctx, conn, queues))
	t.Log("deleted in", since(start))
	// The kill has left it the marks of producers that might resend.
	marks := size(b.stats().MemoryUsed)
	atMost(t, "memory by the broker's count", marks, 17*MiB)
	b.expectMemoryBack(rss + marks)
	fallsTo(t, "spill files", func() int { return len(b.files("spill-*")) }, 0)
	b.crashAndRestart()
	if left, err := b.connect().Destinations(b.ctx); err != nil || len(left) > 0 {
		t.Errorf("%d queues came back: %v", len(left), err)
	}
}

func TestActiveQueuesNeedFewDescriptors(t *testing.T) {
	shareMachine(t)
	queues, messages, limit := sized(1500, 10_000), sized(200, 2000), sized(48*MiB, 256*MiB)
	b := newBroker(t, "--memory-limit", limit.String())
	b.openFiles = 1024
	b.start()
	sessions := make([]*client.Session, 20)
	for i := range sessions {
		sessions[i] = b.connect().Session()
	}
	start := time.Now()
	must(t, inParallel(queues, queues, func(i int) error { return nthQueue(i, messages).send(b.ctx, sessions[i%len(sessions)]) }))
	t.Logf("%d queues filled at once with %d messages each, in %v; spilled %v", queues, messages, since(start), size(b.stats().SpilledBytes))
	atMost(t, "descriptors", b.descriptors(), len(sessions)+64)
	start = time.Now()
	must(t, inParallel(queues, queues, func(i int) error { return nthQueue(i, messages).consume(b.ctx, sessions[i%len(sessions)]) }))
	t.Log("drained at once in", since(start))
	// So many readers fill the budget with live data, and garbage comes on top.
	atMost(t, "peak RSS", b.peakRSS(), limit+limit/8+b.overhead())
	atMost(t, "descriptors", b.descriptors(), len(sessions)+64)
	b.expectBacklog(0)
}

func dialAll(ctx context.Context, url string, n int) ([]*client.Connection, error) {
	conns := make([]*client.Connection, n)
	return conns, inParallel(n, 16, func(i int) (err error) {
		conns[i], err = client.Dial(ctx, url, client.ReconnectFor(0))
		return err
	})
}

func closeAll(conns []*client.Connection) error {
	return inParallel(len(conns), 16, func(i int) error {
		if err := conns[i].Err(); err != nil {
			return err
		}
		return conns[i].Close()
	})
}

func TestIdleConnectionsAreCheap(t *testing.T) {
	shareMachine(t)
	count := sized(500, 10_000)
	b := serve(t)
	b.expectBacklog(0)
	rss, descriptors := b.rss(), b.descriptors()
	conns, err := dialAll(b.ctx, b.url, count)
	must(t, err)
	if *full {
		t.Logf("%d connections, over three heartbeats: %v%% of a core", count, b.cpuPercent(30*time.Second))
	}
	atMost(t, "peak RSS", b.peakRSS(), rss+180*MiB*size(count)/10_000)
	must(t, closeAll(conns))
	fallsTo(t, "descriptors", b.descriptors, descriptors+2) // the journal may have opened a segment
	b.expectMemoryBack(rss)
}

func liveHeap() size {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return size(stats.HeapAlloc)
}

// It counts what the whole process holds, so it runs alone.
func TestEmbeddedBrokerKeepsNothingOfWhatIsGone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	embedded, err := spillway.Start(spillway.Config{DataDir: t.TempDir(), MemoryLimit: int64(512 * MiB), Listen: []string{"127.0.0.1:0"}})
	must(t, err)
	defer embedded.Close()
	conn, err := embedded.Connect(ctx)
	must(t, err)
	defer conn.Close()
	budget := func() size {
		stats, err := conn.Stats(ctx)
		must(t, err)
		return size(stats.MemoryUsed)
	}
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(open)
	}
	comeAndGo := func(connections, queues int) {
		conns, err := dialAll(ctx, embedded.URLs()[0], connections)
		must(t, err)
		must(t, fillQueues(ctx, conns[0], queues))
		must(t, inParallel(connections, 64, func(i int) error { return nthQueue(i, 1).consume(ctx, conns[i].Session()) }))
		must(t, closeAll(conns))
		must(t, deleteQueues(ctx, conn, queues))
	}

	used := budget()
	comeAndGo(1, 1) // some things start on first use
	heap, goroutines, open := liveHeap(), runtime.NumGoroutine(), descriptors()
	t.Logf("before: %v of heap, %d goroutines, %d descriptors", heap, goroutines, open)
	comeAndGo(sized(200, 5000), sized(5000, 100_000))
	fallsTo(t, "goroutines", runtime.NumGoroutine, goroutines)
	fallsTo(t, "descriptors", descriptors, open+2) // the journal may have opened a segment
	fallsTo(t, "memory by the broker's count", budget, used)
	// The runtime keeps the records of goroutines and descriptors for reuse.
	fallsTo(t, "heap", liveHeap, heap+sized(2*MiB, 16*MiB))
}
