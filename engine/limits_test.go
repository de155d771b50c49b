package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestAFloodedQueueIsRefusedByNameAndLeavesRoomForOthers(t *testing.T) {
	fs := disktest.New()
	e := start(t, Config{FS: fs, MemoryLimit: MinMemoryLimit, DiskLimit: MinDiskLimit, HoldTimeout: 20 * time.Millisecond})
	defer stop(t, e)
	flood, sh := newSender(e, queue("flood")), shape{count: 10, size: 1000}
	if err := flood.fillUp(t, sh); err.Code != codec.CodeFull || !strings.Contains(err.Reason, "queue://flood") {
		t.Fatalf("the refusal is %q", err)
	}
	if used := fs.Used(); used > MinDiskLimit {
		t.Fatalf("%d bytes are on disk", used)
	}
	other := newSender(e, queue("other"))
	other.send(t, 10, sh)

	r := newReceiver(t, e, queue("flood"))
	r.expect(0, flood.sent)
	eventually(t, "sends are taken again", func() bool { return flood.trySend(t, sh) == nil })
	r.Close(0)
	flood.Close()
	other.Close()
}
