//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

// overhead is what the process may keep resident beyond its memory limit: the
// pages of its code, which the kernel maps and drops as it likes, and the Go runtime's own.
func (b *broker) overhead() size { return b.status("RssFile") + 22*MiB }

func (b *broker) rss() size { return b.status("VmRSS") }

// peakRSS is the kernel's high-water mark since the broker last started.
func (b *broker) peakRSS() size { return b.status("VmHWM") }

// expectMemoryBack waits for an emptied broker to come near its RSS at the start.
func (b *broker) expectMemoryBack(start size) {
	b.Helper()
	fallsTo(b, fmt.Sprint("RSS, from ", start, " at the start"), b.rss, start+16*MiB)
}

func (b *broker) status(field string) size {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.cmd.Process.Pid))
	must(b, err)
	_, value, _ := strings.Cut(string(status), field+":")
	var kib size
	_, err = fmt.Sscan(value, &kib)
	must(b, err)
	return kib * KiB
}

func (b *broker) process() *process.Process { return &process.Process{Pid: int32(b.cmd.Process.Pid)} }

func (b *broker) cpu() time.Duration {
	b.Helper()
	times, err := b.process().Times()
	must(b, err)
	return time.Duration((times.User + times.System) * float64(time.Second)).Round(time.Millisecond)
}

// cpuPercent watches the broker for a while, and returns its share of one core.
func (b *broker) cpuPercent(over time.Duration) float64 {
	b.Helper()
	before := b.cpu()
	time.Sleep(over)
	return float64(10_000*(b.cpu()-before)/over) / 100
}

func (b *broker) descriptors() int {
	b.Helper()
	n, err := b.process().NumFDs()
	must(b, err)
	return int(n)
}

func (b *broker) files(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(b.dir, pattern)) // fails only for a bad pattern
	return paths
}

func (b *broker) diskSize() (total size) {
	for _, path := range b.files("*") {
		if info, err := os.Stat(path); err == nil { // it may have just gone
			total += size(info.Size())
		}
	}
	return total
}

// watchDisk samples the directory's size until the test ends or peak is called.
func (b *broker) watchDisk() (peak func() size) {
	result := make(chan size)
	go func() {
		for most := size(0); ; {
			most = max(most, b.diskSize())
			select {
			case result <- most:
				return
			case <-b.ctx.Done():
				close(result)
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	return func() size { return <-result }
}

// evictCache drops the stopped broker's files from the page cache, so that it
// next reads them from the disk.
func (b *broker) evictCache() {
	b.Helper()
	for _, path := range b.files("*") {
		f, err := os.Open(path)
		must(b, err)
		must(b, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		must(b, f.Close())
	}
}
