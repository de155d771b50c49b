//go:build linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

func backlogSize() size { return sized(96*MiB, 5*GB) }

func TestBacklogFillsAndDrainsInBoundedMemory(t *testing.T) {
	shareMachine(t)
	batched, single := kibibytes("orders", backlogSize()), kibibytes("orders", sized(64*MiB, backlogSize()))
	single.senders = 1024
	for _, c := range []struct {
		name string
		traffic
	}{{"large batches", batched}, {"one message a batch", single}} {
		t.Run(c.name, func(t *testing.T) {
			shareMachine(t)
			limit := sized(16*MiB, 128*MiB)
			b := serve(t, "--memory-limit", limit.String())
			t.Log("fill:", c.rate(b.fill(c.traffic)))
			t.Log("broker CPU:", b.cpu(), "disk:", b.diskSize())
			atMost(t, "peak RSS of the fill", b.peakRSS(), limit+b.overhead())
			b.kill()
			t.Log("first delivery after a kill:", b.firstDelivery(c.traffic))
			b.stop()
			t.Log("first delivery after a clean stop:", b.firstDelivery(c.traffic))
			t.Log("drain, from a cold cache:", c.rate(b.drain(c.traffic, 1)))
			t.Log("broker CPU:", b.cpu())
			atMost(t, "peak RSS of the drain", b.peakRSS(), limit+b.overhead())
			b.expectBacklog(0)
		})
	}
}

func TestEightConsumersDrainInBoundedMemory(t *testing.T) {
	shareMachine(t)
	limit, tr := sized(32*MiB, 128*MiB), kibibytes("work", sized(96*MiB, 2*GB))
	b := serve(t, "--memory-limit", limit.String())
	rss := b.rss()
	b.fill(tr)
	t.Log("drain:", tr.rate(b.drain(tr, 8)))
	atMost(t, "peak RSS", b.peakRSS(), limit+b.overhead())
	b.expectBacklog(0)
	b.expectMemoryBack(rss)
}

// BenchmarkDoubleWrite is the least that a durable backlog costs this disk:
// each byte goes to a journal of reused files, with a sync for each group,
// while another goroutine writes it to new files, with a sync for each file.
func BenchmarkDoubleWrite(b *testing.B) {
	const fileSize, segments = 32 * MiB, 4
	for _, groupSize := range []size{MiB, 4 * MiB} {
		b.Run(groupSize.String()+" groups", func(b *testing.B) {
			var group []byte
			for size(len(group)) < groupSize {
				group = append(group, noise...)
			}
			dir, files := b.TempDir(), int(backlogSize()/fileSize)
			write := func(name string, syncEach bool) error {
				f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o600)
				if err != nil {
					return err
				}
				for left := fileSize / groupSize; left > 0 && err == nil; left-- {
					if _, err = f.Write(group); err == nil && (syncEach || left == 1) {
						err = unix.Fdatasync(int(f.Fd()))
					}
				}
				return errors.Join(err, f.Close())
			}
			journal := func(i int) error { return write(fmt.Sprint("journal", i%segments), true) }
			must(b, inParallel(segments, 1, journal))
			b.SetBytes(int64(files) * int64(fileSize))
			for round := 0; b.Loop(); round++ {
				var both errgroup.Group
				both.Go(func() error { return inParallel(files, 1, journal) })
				both.Go(func() error {
					return inParallel(files, 1, func(i int) error { return write(fmt.Sprint("spill", round*files+i), false) })
				})
				must(b, both.Wait())
			}
		})
	}
}
