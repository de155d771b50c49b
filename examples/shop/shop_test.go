//go:build linux

package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/examples/internal/servers"
)

const items, buyers, browsers = 1000, 100_000, 64

var must = servers.Must

// TestMain lets the test run its own binary as the shop.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SHOP") != "" {
		main()
		return
	}
	m.Run()
}

type sale struct {
	*testing.T
	dir, redis, dsn string
	db              *sql.DB
	web             *http.Client
	url             atomic.Pointer[string] // nil while the front is down
	running         map[string]*exec.Cmd
	answers         [buyers]answer
}

type answer struct {
	status  int
	retried bool // an earlier request had no answer, and may have placed the order
}

func (s *sale) start(role string) {
	cmd := exec.CommandContext(s.Context(), os.Args[0], "-dir", s.dir, "-stock", strconv.Itoa(items),
		"-http", "127.0.0.1:0", "-redis", s.redis, "-database", s.dsn, role)
	cmd.Env, cmd.Stderr = append(os.Environ(), "RUN_AS_SHOP=1"), s.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	must(s.T, err)
	must(s.T, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	s.running[role] = cmd
	if role == "front" {
		line, err := bufio.NewReader(stdout).ReadString('\n')
		must(s.T, err)
		s.url.Store(new(strings.TrimSpace(line)))
	}
}

func (s *sale) killAndRestart(roles ...string) {
	for _, role := range roles {
		if role == "front" {
			s.url.Store(nil)
		}
		cmd := s.running[role]
		must(s.T, cmd.Process.Kill())
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			s.Fatalf("the %s had ended by itself: %v", role, cmd.ProcessState)
		}
	}
	for _, role := range roles {
		s.start(role)
	}
}

// buy orders as a browser does: again and again, until there is an answer.
func (s *sale) buy(ctx context.Context, buyer int) (a answer, err error) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		url := s.url.Load()
		if url == nil {
			continue
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, fmt.Sprintf("%s/orders/%d", *url, buyer), nil)
		if err != nil {
			return a, err
		}
		if response, err := s.web.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			a.status = response.StatusCode
			return a, response.Body.Close()
		}
		a.retried = true
	}
	return a, ctx.Err()
}

func (s *sale) awaitSold(want int) (sold int) {
	servers.Await(s.T, func() error {
		if err := s.db.QueryRow("SELECT COUNT(*) FROM orders WHERE sold").Scan(&sold); err != nil || sold >= want {
			return err
		}
		return fmt.Errorf("sold %d, want %d", sold, want)
	})
	return sold
}

func (s *sale) awaitEmptyQueue() {
	conn, err := client.Dial(s.Context(), "unix://"+filepath.Join(s.dir, "broker.sock"))
	must(s.T, err)
	defer conn.Close()
	servers.Await(s.T, func() error {
		all, err := conn.Destinations(s.Context())
		for _, d := range all {
			if d.Backlog > 0 {
				return fmt.Errorf("%v holds %d messages", d.Destination, d.Backlog)
			}
		}
		return err
	})
}

func TestSellsExactlyItsStockThroughKills(t *testing.T) {
	s := &sale{T: t, dir: t.TempDir(), redis: servers.Redis(t), dsn: servers.PostgreSQL(t), running: map[string]*exec.Cmd{}}
	s.db = servers.Open(t, "postgres", s.dsn)
	s.web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: browsers}}
	s.start("front")
	s.start("worker")

	crowd, ctx := errgroup.WithContext(t.Context())
	for browser := range browsers {
		crowd.Go(func() (err error) {
			for buyer := browser; buyer < buyers && err == nil; buyer += browsers {
				s.answers[buyer], err = s.buy(ctx, buyer)
			}
			return err
		})
	}
	sold := 0
	for _, victims := range [][]string{{"front"}, {"worker"}, {"front", "worker"}, {"worker"}, {"front"}, {"front", "worker"}} {
		if sold = s.awaitSold(sold + 80); sold >= items {
			t.Fatal("the sale was over before the last kill")
		}
		s.killAndRestart(victims...)
		t.Logf("killed %v with %d sold", victims, sold)
	}
	must(t, crowd.Wait())
	s.awaitEmptyQueue()
	s.audit()
}

func (s *sale) audit() {
	var sold, remaining int
	must(s.T, s.db.QueryRow("SELECT (SELECT COUNT(*) FROM orders WHERE sold), remaining FROM stock").Scan(&sold, &remaining))
	if sold != items || remaining != 0 {
		s.Errorf("sold %d of %d items, and %d remain", sold, items, remaining)
	}
	rows, err := s.db.Query("SELECT buyer FROM orders")
	must(s.T, err)
	placed := make([]int, buyers)
	for rows.Next() {
		var buyer int
		must(s.T, rows.Scan(&buyer))
		placed[buyer]++
	}
	must(s.T, rows.Err())

	accepted := 0
	for buyer, a := range s.answers {
		switch n := placed[buyer]; {
		case n == 1 && (a.status == http.StatusAccepted || a.status == http.StatusOK):
			accepted++
			// Redis knows the buyer, after all the restarts of the front.
			if again, err := s.buy(s.Context(), buyer); err != nil || again.status != http.StatusOK {
				s.Fatalf("buyer %d ordered again and got %d: %v", buyer, again.status, err)
			}
		case a.status == http.StatusGone && (n == 0 || n == 1 && a.retried):
		default:
			s.Fatalf("buyer %d got %+v and has %d orders", buyer, a, n)
		}
	}
	s.Logf("%d buyers got in line, and %d were turned away", accepted, buyers-accepted)
}
