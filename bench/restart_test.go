//go:build linux

package bench

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

func TestRestartOnMillionsOfMessages(t *testing.T) {
	shareMachine(t)
	tr := traffic{dest: client.Queue("orders"), count: sized(300_000, 5_000_000), bodySize: 100}
	b := serve(t)
	b.fill(tr)
	b.kill()
	t.Log("first delivery after a kill:", b.firstDelivery(tr))
	b.stop()
	t.Log("first delivery after a clean stop:", b.firstDelivery(tr))
	b.expectBacklog(tr.count)
	b.drain(tr, 1)
}

func TestTruncatedCheckpointFileIsRebuilt(t *testing.T) {
	shareMachine(t)
	limit, fileSize := sized(64*MiB, 2*GiB), sized(2*MiB, 32*MiB)
	tr := kibibytes("orders", sized[size](16, 21)*fileSize)
	b := serve(t, "--disk-limit", limit.String())
	b.fill(tr)
	b.stop()
	manifests, spills := b.files("manifest*"), len(b.files("spill-*"))
	if len(manifests) == 0 || spills < sized(10, 20) {
		t.Fatalf("the directory holds %v", b.files("*"))
	}
	t.Logf("first delivery from %d spill files: %v", spills, b.firstDelivery(tr))
	// One after another, so that each is lost when only a rebuilt one is left.
	for _, path := range manifests {
		b.kill()
		info, err := os.Stat(path)
		must(t, err)
		must(t, os.Truncate(path, min(info.Size()/2, 100)))
		t.Logf("with %s cut short: %v", filepath.Base(path), b.firstDelivery(tr))
	}
	b.drain(tr, 1)
}
