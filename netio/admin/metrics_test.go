package admin_test

import (
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestSeriesAreBoundedAndCountersNeverFall(t *testing.T) {
	t.Parallel()
	b, rng := start(t, spillway.Config{}), rand.New(rand.NewPCG(1, 2))
	b.do("POST messages?name="+must(b.conn.TemporaryQueue(b.ctx)).String(), "x").expect(200)
	b.sendLines("deep", strings.Repeat(`{"body":""}`+"\n", 1000)).expect(200)
	var last map[string]float64
	for range 20 {
		for range 60 {
			if name := fmt.Sprint("q", rng.IntN(250)); rng.IntN(4) == 0 {
				b.do("DELETE destination?name="+name, "")
			} else {
				b.sendLines(name, strings.Repeat(`{"body":""}`+"\n", 1+rng.IntN(20))).expect(200)
			}
		}
		now, labels, backlog := b.metrics(), 0, 0.0
		for series, value := range now {
			if strings.Contains(series, "temp-") || strings.Contains(series, "_total") && value < last[series] {
				t.Fatalf("%s went from %v to %v", series, last[series], value)
			}
			if strings.HasPrefix(series, "backlog_messages") {
				labels, backlog = labels+1, backlog+value
			}
		}
		if labels != min(int(now["destinations"]), 101) || now[`messages_published_total{destination="queue://deep"}`] != 1000 {
			t.Fatalf("%d labels for %v destinations, or none for the deepest", labels, now["destinations"])
		}
		b.get("overview").expect(200, "totals.backlog", backlog)
		last = now
	}
}

// BenchmarkWatching gives the cost of each request with 10,000 queues, when no snapshot can be reused.
func BenchmarkWatching(t *testing.B) {
	b := start(t, spillway.Config{})
	for i := range 10_000 {
		producer := must(b.conn.Session().Producer(b.ctx, client.Queue(fmt.Sprint("orders.", i))))
		ok(t, producer.Send(b.ctx, client.Text("x")))
		ok(t, producer.Close())
	}
	serve := func(method, path string) {
		b.Handler().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, "http://localhost/"+path, nil))
	}
	for _, path := range []string{"metrics", "api/v1/overview", "api/v1/destinations?sort=backlog"} {
		t.Run(path, func(t *testing.B) {
			for t.Loop() {
				serve("POST", "api/v1/purge?name=none")
				serve("GET", path)
			}
		})
	}
}
