//go:build linux

package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spillway-mq/spillway/client"
)

var volume = flag.String("volume", "", "a `directory` on a small file system, which the tests may fill")

const holdTimeout = 200 * time.Millisecond

// emptySize bounds a directory with no messages: the journal's segments and
// some slack, each a 32nd of the disk limit and at most 32 MiB.
func emptySize(limit size) size { return 10 * min(limit/32, 32*MiB) }

func TestOldMessagesPinNoPurgedData(t *testing.T) {
	shareMachine(t)
	limit, every := sized(128*MiB, 4*GiB), sized(1000, 10_000)
	bulk := kibibytes("bulk", sized(64*MiB, 2*GB))
	kept := traffic{dest: client.Queue("kept"), count: bulk.count / every, bodySize: KiB}
	b := serve(t, "--disk-limit", limit.String())
	bulkProducer, keptProducer, m := b.producer(bulk.dest), b.producer(kept.dest), new(client.Message)
	for n := range bulk.count {
		must(t, bulkProducer.SendAsync(b.ctx, numbered(m, n, KiB)))
		if (n+1)%every == 0 {
			must(t, keptProducer.Send(b.ctx, numbered(m, n/every, KiB)))
		}
	}
	must(t, bulkProducer.Close())
	t.Log("disk before the purge:", b.diskSize())

	purged, err := b.connect().Purge(b.ctx, bulk.dest)
	if must(t, err); int(purged) != bulk.count {
		t.Errorf("purged %d messages of %d", purged, bulk.count)
	}
	fallsTo(t, "disk", b.diskSize, kept.bytes()+emptySize(limit))
	b.crashAndRestart()
	b.expectBacklog(kept.count)
	b.drain(kept, 1)
}

// flood sends until it is held back and then refused by name. It returns what
// was accepted, all of which is confirmed.
func (b *broker) flood(p *client.Producer, queue string, first int) traffic {
	b.Helper()
	tr := traffic{dest: client.Queue(queue), bodySize: KiB}
	m := new(client.Message)
	for tr.count = first; ; tr.count++ {
		start := time.Now()
		err := p.SendAsync(b.ctx, numbered(m, tr.count, KiB))
		if err == nil {
			continue
		}
		refused := errors.Is(err, client.ErrFull) || errors.Is(err, client.ErrStorage)
		if !refused || !strings.Contains(err.Error(), queue) || !strings.Contains(err.Error(), "disk") {
			b.Fatalf("after %d messages: %v", tr.count, err)
		}
		if held := time.Since(start); held < holdTimeout {
			b.Errorf("refused after only %v: %v", held, err)
		}
		b.Logf("after %v: %v", tr.bytes(), err)
		must(b, p.Flush(b.ctx))
		return tr
	}
}

// fullDisk is a broker whose storage is exhausted.
type fullDisk struct {
	*broker
	limit   size
	backlog []traffic
	refused *client.Producer // of the first queue in the backlog
}

// exhaust floods an old queue, and then new ones until one gets nothing in.
func (d *fullDisk) exhaust(first int) {
	d.Helper()
	d.refused = d.producer(client.Queue("old"))
	d.backlog = []traffic{d.flood(d.refused, "old", first)}
	for d.backlog[len(d.backlog)-1].count > 0 {
		queue := fmt.Sprint("new", len(d.backlog))
		d.backlog = append(d.backlog, d.flood(d.producer(client.Queue(queue)), queue, 0))
	}
}

func (d *fullDisk) drainAll(options ...client.ConsumerOption) {
	d.Helper()
	for _, tr := range d.backlog {
		d.drain(tr, 1, options...)
	}
	d.expectBacklog(0)
	fallsTo(d, "disk once drained", d.diskSize, emptySize(d.limit))
}

// resume requires that a producer soon gets a message confirmed.
func (d *fullDisk) resume(p *client.Producer) {
	d.Helper()
	start, m := time.Now(), numbered(new(client.Message), 0, KiB)
	err := p.Send(d.ctx, m)
	for errors.Is(err, client.ErrFull) || errors.Is(err, client.ErrStorage) {
		time.Sleep(10 * time.Millisecond)
		err = p.Send(d.ctx, m)
	}
	must(d, err)
	d.Log("publishing resumed after", since(start))
	d.crashAndRestart()
	d.expectBacklog(1)
}

// onEachFullDisk runs test for each way that storage runs out. The test calls
// free once its consumers are done.
func onEachFullDisk(t *testing.T, test func(d *fullDisk, free func())) {
	if *volume == "" { // there is only one
		shareMachine(t)
	}
	t.Run("disk limit", func(t *testing.T) {
		limit := sized(16*MiB, 256*MiB)
		d := &fullDisk{broker: serve(t, "--hold-timeout", holdTimeout.String(), "--disk-limit", limit.String()), limit: limit}
		peak := d.watchDisk()
		d.exhaust(0)
		if d.backlog[0].bytes() < limit/3 || d.backlog[1].count == 0 {
			t.Errorf("a flooded queue took %v, and left %v to the next", d.backlog[0].bytes(), d.backlog[1].bytes())
		}
		test(d, func() {})
		atMost(t, "peak disk", peak(), limit)
	})
	t.Run("filled by the broker", func(t *testing.T) {
		d := onVolume(t)
		d.exhaust(0)
		test(d, func() {})
	})
	t.Run("filled by another file", func(t *testing.T) {
		d := onVolume(t)
		tr := kibibytes("old", d.limit/4)
		d.fill(tr)
		hog, err := os.Create(filepath.Join(filepath.Dir(d.dir), "hog"))
		must(t, err)
		defer hog.Close()
		for written := size(0); err == nil && written <= d.limit; written += 4 * KiB {
			_, err = hog.Write(noise[:4*KiB])
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the volume did not fill: %v", err)
		}
		d.exhaust(tr.count)
		test(d, func() { must(t, hog.Truncate(0)) })
	})
}

func onVolume(t *testing.T) *fullDisk {
	if *volume == "" {
		t.Skip("needs -volume")
	}
	var fs unix.Statfs_t
	must(t, unix.Statfs(*volume, &fs))
	capacity := size(fs.Blocks) * size(fs.Bsize)
	if capacity > GiB {
		t.Fatalf("%s is on a file system of %v, which is too large to be meant for filling", *volume, capacity)
	}
	dir, err := os.MkdirTemp(*volume, "spillway") //nolint:usetesting // it has to be on that volume
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	b := newBroker(t, "--hold-timeout", holdTimeout.String())
	b.dir = filepath.Join(dir, "data")
	b.start()
	return &fullDisk{broker: b, limit: capacity}
}

func TestFullDiskRefusesAndThenRecoversByItself(t *testing.T) {
	onEachFullDisk(t, func(d *fullDisk, free func()) {
		d.drainAll()
		free()
		d.resume(d.refused)
	})
}

// Each acknowledgement may then take a block of the journal, which is more
// than its message frees.
func TestFullDiskDrainsOneMessageAtATime(t *testing.T) {
	onEachFullDisk(t, func(d *fullDisk, free func()) {
		d.drainAll(client.Prefetch(1))
		free()
		d.resume(d.refused)
	})
}

func TestFullDiskSurvivesAKill(t *testing.T) {
	onEachFullDisk(t, func(d *fullDisk, free func()) {
		d.crashAndRestart()
		d.drainAll(client.Prefetch(sized(16, 1)))
		free()
		d.resume(d.producer(client.Queue("old")))
	})
}
