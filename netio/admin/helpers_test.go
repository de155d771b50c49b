package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}

// site is an HTTP listener, as one user calls it.
type site struct {
	t      testing.TB
	url    string
	user   string // whose password is "secret"
	client *http.Client
}

func newSite(t testing.TB, url string) site {
	return site{t: t, url: url, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 20 * time.Second}}
}

func (s site) as(user string) site { s.user = user; return s }

type broker struct {
	*spillway.Broker
	site
	probe site
	conn  *client.Connection
	ctx   context.Context
}

func start(t testing.TB, cfg spillway.Config) *broker {
	t.Helper()
	cfg.HTTP, cfg.Probe, cfg.InMemory = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}, cfg.DataDir == ""
	b := &broker{Broker: must(spillway.Start(cfg))}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	urls := b.URLs()
	b.site, b.probe, b.ctx, b.conn = newSite(t, urls[len(urls)-2]), newSite(t, urls[len(urls)-1]), ctx, must(b.Connect(ctx))
	t.Cleanup(func() {
		_ = b.conn.Close()
		ok(t, b.Close())
		cancel()
	})
	return b
}

type answer struct {
	t      testing.TB
	what   string
	status int
	header http.Header
	body   string
}

// do takes a line such as "GET /healthz", and headers as names and values.
func (s site) do(line, body string, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	r := must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if r.Host = r.Header.Get("Host"); s.user != "" {
		r.SetBasicAuth(s.user, "secret")
	}
	if r.Header.Get("Transfer-Encoding") != "" {
		r.ContentLength = -1
	}
	response := must(s.client.Do(r))
	defer response.Body.Close()
	return answer{s.t, line, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (s site) get(path string) answer { return s.do("GET "+path, "") }

func (s site) sendLines(name, lines string) answer {
	return s.do("POST messages?name="+url.QueryEscape(name), lines, "Content-Type", "application/x-ndjson")
}

// at returns the value at a path such as "messages.0.size". A "#" is a list's length.
func (a answer) at(path string) string {
	var value any
	decoder := json.NewDecoder(strings.NewReader(a.body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		a.t.Fatalf("%s: %v in %.200q", a.what, err, a.body)
	}
	for key := range strings.SplitSeq(path, ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[key]
		case []any:
			if value = len(v); key != "#" {
				value = v[must(strconv.Atoi(key))]
			}
		}
	}
	return fmt.Sprint(value)
}

// expect takes paths and their values in turn.
func (a answer) expect(status int, values ...any) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: status %d, want %d: %.300s", a.what, a.status, status, a.body)
	}
	for i := 0; i < len(values); i += 2 {
		if got, want := a.at(values[i].(string)), fmt.Sprint(values[i+1]); got != want {
			a.t.Errorf("%s: %s is %.100q, want %.100q", a.what, values[i], got, want)
		}
	}
	return a
}

func (a answer) fails(status int, code string) {
	a.t.Helper()
	a.expect(status, "error.code", code)
}

func (s site) metrics() map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(s.get("/metrics").expect(200).body) {
		if series, found := strings.CutPrefix(line, "spillway_"); found {
			i := strings.LastIndex(series, " ")
			values[series[:i]] = must(strconv.ParseFloat(strings.TrimSpace(series[i:]), 64))
		}
	}
	return values
}
