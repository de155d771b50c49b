package spillway_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

var sampleTo = flag.String("write-sample", "", "write a sample of the current format to this absolute path, and PATH.backup")

// sampleMessage is the n-th of the sample's orders. Every fifth is urgent.
func sampleMessage(n int) *client.Message {
	m := &client.Message{Body: fmt.Appendf(nil, "order %d", n)}
	if n%5 == 0 {
		m.Priority, m.Kind = client.PriorityOf(9), client.TextBody
		m.CorrelationID, m.Type, m.Group, m.ReplyTo = fmt.Sprint("c", n), "order", "größe", client.Queue("replies")
		m.Expiry, m.DeliveryTime = time.UnixMicro(1<<56), time.UnixMicro(1<<50)
		m.Properties = client.PropertiesOf(map[string]any{"n": int64(n), "small": int8(-3), "gift": true, "price": 9.5, "who": "Zoë", "raw": []byte{0, 255}})
	}
	return m
}

func TestWriteSample(t *testing.T) {
	if *sampleTo == "" {
		t.Skip("needs -write-sample")
	}
	cfg, ctx := onDisk(t), bounded(t)
	var conn *client.Connection
	send := func(to client.Destination, first, end int) {
		p, err := conn.Session().Producer(ctx, to)
		ok(t, err)
		for n := first; n < end; n++ {
			ok(t, p.SendAsync(ctx, sampleMessage(n)))
		}
		ok(t, p.Close())
	}
	broker := start(t, cfg)
	conn = connect(t, broker)
	send(orders, 0, 50)
	send(client.Queue("deleted"), 0, 3)
	receive(t, conn, orders, 2)
	ok(t, conn.Close())
	ok(t, broker.Close()) // which writes a manifest and a spill file

	conn = connect(t, start(t, cfg))
	send(orders, 50, 100)
	send(client.Queue("größe"), 1, 2)
	ok(t, conn.Delete(ctx, client.Queue("deleted")))
	receive(t, conn, orders, 10)
	held, err := conn.Session(client.ClientAck()).Consumer(ctx, orders, client.Prefetch(1))
	ok(t, err)
	_, err = held.Receive(ctx)
	ok(t, err)
	// The files of a broker that is idle are what a kill leaves.
	ok(t, os.CopyFS(*sampleTo, os.DirFS(cfg.DataDir)))
	var backup bytes.Buffer
	ok(t, conn.Backup(ctx, &backup))
	ok(t, os.WriteFile(*sampleTo+".backup", backup.Bytes(), 0o600))
}

// Every later version must pass this, on the same files.
func TestFormat1Opens(t *testing.T) {
	sample, err := filepath.Abs("testdata/format-1")
	ok(t, err)
	for name, prepare := range map[string]func(t *testing.T, dir string){
		"as it is": func(t *testing.T, dir string) { ok(t, os.CopyFS(dir, os.DirFS(sample))) },
		"repaired": func(t *testing.T, dir string) {
			ok(t, os.CopyFS("original", os.DirFS(sample)))
			report, err := spillway.Repair(bounded(t), "original", dir)
			if ok(t, err); len(report.Findings) > 0 {
				t.Error(report.Findings[0])
			}
		},
		"from a backup": func(t *testing.T, dir string) {
			backup, err := os.ReadFile(sample + ".backup")
			ok(t, err)
			ok(t, spillway.Restore(dir, bytes.NewReader(backup)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := onDisk(t)
			prepare(t, cfg.DataDir)
			expectSample(t, connect(t, start(t, cfg)))
		})
	}
}

func expectSample(t *testing.T, conn *client.Connection) {
	want := []int{60, 65, 70, 75, 80, 85, 90, 95} // the first twelve urgent ones are acknowledged
	for n := range 100 {
		if n%5 != 0 {
			want = append(want, n)
		}
	}
	if got := backlogs(t, conn); !reflect.DeepEqual(got, map[string]int64{"orders": int64(len(want)), "größe": 1}) {
		t.Fatalf("the backlogs are %v", got)
	}
	got := slices.Concat(receive(t, conn, orders, len(want)), receive(t, conn, client.Queue("größe"), 1))
	if got[0].Redeliveries == 0 {
		t.Error("the message that a consumer held is not marked")
	}
	ids := map[client.ID]bool{}
	for i, n := range append(want, 1) {
		m, sent := got[i], sampleMessage(n)
		sent.ID, sent.Timestamp, sent.Destination, sent.Redeliveries = m.ID, m.Timestamp, m.Destination, m.Redeliveries
		if sent.Properties.Equal(m.Properties) {
			sent.Properties = m.Properties // their order may differ
		}
		if !reflect.DeepEqual(m, sent) || m.Timestamp.Year() < 2020 || ids[m.ID] {
			t.Fatalf("got %+v, want %+v", m, sent)
		}
		ids[m.ID] = true
	}
}
