package admin_test

import (
	"bufio"
	"io"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/admin"
)

// listen returns a site whose engine is yet to be opened.
func listen(t *testing.T, log *slog.Logger) (_ site, open func(engine.Config)) {
	server, ln := admin.New(admin.Config{Logger: log}), must(netio.Listen("http", "127.0.0.1:0", false))
	server.Serve(ln, server.Handler())
	return newSite(t, ln.URL()), func(cfg engine.Config) {
		cfg.Observer, cfg.HoldTimeout = server.Observer(), 50*time.Millisecond
		e := must(engine.Open(cfg))
		server.Ready(e)
		t.Cleanup(func() {
			ok(t, server.Close())
			_ = e.Close() // its disk may have been killed
		})
	}
}

func (s site) awaitHealth(status string) answer {
	s.t.Helper()
	eventually(s.t, "the status "+status, func() bool { return s.get("/healthz").expect(200).at("status") == status })
	if s.metrics()[`health{status="`+status+`"}`] != 1 {
		s.t.Errorf("the metrics do not show %s", status)
	}
	return s.get("/readyz").expect(200, "status", status)
}

func TestLivenessSucceedsWhileReadinessWaitsForRecovery(t *testing.T) {
	t.Parallel()
	disk := disktest.New()
	s, open := listen(t, nil)
	open(engine.Config{FS: disk})
	s.do("POST messages?name=q", "kept").expect(200)

	disk, slow := disk.Kill(), make(chan struct{})
	disk.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpSync && strings.HasPrefix(op.Name, "journal") { // the first one follows the replay
			<-slow
		}
		return nil
	})
	logged, log := io.Pipe()
	s, open = listen(t, slog.New(slog.NewTextHandler(log, nil)))
	var opening sync.WaitGroup
	opening.Go(func() { open(engine.Config{FS: disk}) })
	line := must(bufio.NewReader(logged).ReadString('\n'))
	_ = logged.Close()
	s.get("/healthz").expect(200, "status", "recovering")
	for _, text := range []string{line, s.get("/readyz").expect(503, "status", "recovering").at("detail")} {
		if !strings.Contains(text, "replaying the journal") || strings.Contains(text, "; 0 B") {
			t.Errorf("the progress is %q", text)
		}
	}
	s.get("overview").fails(503, "shutdown")
	close(slow)
	opening.Wait()
	s.get("/readyz").expect(200, "status", "ok")
	s.get("messages?name=q").expect(200, "messages.0.message.body", "kept")
}

func TestHealthShowsAFullDiskUntilItHasRoom(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]int64{"the broker's limit": 16 << 20, "the volume": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := disktest.New()
			if limit == 0 {
				disk.SetCapacity(16 << 20)
			}
			s, open := listen(t, nil)
			open(engine.Config{FS: disk, DiskLimit: limit})
			s.awaitHealth("ok")
			sent, body := 0, strings.Repeat("x", 100<<10)
			for sent < 200 && s.do("POST messages?name=q", body).status == 200 {
				sent++
			}
			s.awaitHealth("disk_full")
			s.do("POST messages?name=other", "a small one does not clear it")
			s.get("/healthz").expect(200, "status", "disk_full")
			s.do("POST purge?name=q", "").expect(200, "purged", sent)
			s.awaitHealth("ok")
			s.do("POST messages?name=q", body).expect(200)
		})
	}
}

func TestHealthShowsAFailingDiskUntilItWorks(t *testing.T) {
	t.Parallel()
	for status, errno := range map[string]syscall.Errno{"storage_fault": syscall.EIO, "disk_full": syscall.ENOSPC} {
		disk := disktest.New()
		s, open := listen(t, nil)
		open(engine.Config{FS: disk})
		s.do("POST messages?name=old", "x").expect(200)
		disk.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpWrite {
				return errno
			}
			return nil
		})
		first := make(chan answer, 1)
		go func() { first <- s.do("POST messages?name=old", "x") }()
		if detail := s.awaitHealth(status).at("detail"); !strings.Contains(detail, errno.Error()) {
			t.Errorf("the detail is %q", detail)
		}
		s.do("POST messages?name=new", "x").fails(507, "storage")
		s.get("/healthz").expect(200, "status", status)
		early := len(first) > 0
		disk.SetHook(nil)
		if a := <-first; early || a.status != 200 { // it was either refused, or held until now
			a.fails(507, "storage")
		}
		s.awaitHealth("ok")
		s.do("POST messages?name=new", "x").expect(200)
	}
}
