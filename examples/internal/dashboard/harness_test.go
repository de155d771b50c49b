//go:build interop

// Package dashboard drives the broker's dashboard in the chromium on PATH. It
// is in this module so that the broker's own does not require a browser driver.
package dashboard

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// patience bounds every test.
const patience = time.Minute

var browser *rod.Browser

func TestMain(m *testing.M) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		log.Fatal(err)
	}
	chromium := launcher.New().Bin(path).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	browser = rod.New().ControlURL(chromium.MustLaunch()).MustConnect()
	m.Run()
	browser.MustClose()
	chromium.Cleanup()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a broker, the URL of its dashboard, and a connection to it.
func start(t *testing.T, cfg spillway.Config) (*spillway.Broker, string, *client.Connection) {
	cfg.InMemory = cfg.DataDir == ""
	cfg.Logger = slog.New(slog.DiscardHandler)
	if cfg.HTTP == nil {
		cfg.HTTP = []string{"127.0.0.1:0"}
	}
	broker, err := spillway.Start(cfg)
	must(t, err)
	t.Cleanup(func() { _ = broker.Close() })
	conn, err := broker.Connect(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	urls := broker.URLs()
	return broker, strings.TrimSuffix(urls[len(urls)-1], "/") + "/", conn
}

func send(t *testing.T, conn *client.Connection, to client.Destination, messages ...*client.Message) {
	t.Helper()
	producer, err := conn.Session().Producer(t.Context(), to)
	must(t, err)
	for _, m := range messages {
		must(t, producer.Send(t.Context(), m))
	}
	must(t, producer.Close())
}

// tab is a page in a browser profile of its own.
type tab struct {
	*rod.Page
	t *testing.T

	mu                 sync.Mutex
	requests, problems []string
}

// open shows base+fragment. The test fails if the page asks for anything
// outside base, or if the console has an error that mentions none of expected.
func open(t *testing.T, base, fragment string, expected ...string) *tab {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	profile := browser.MustIncognito()
	p := &tab{t: t}
	p.Page = profile.MustPage().Context(ctx).WithPanic(func(cause any) { t.Fatal(cause) })
	note := func(list *[]string, text string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		*list = append(*list, text)
	}
	go p.EachEvent(
		func(e *proto.NetworkRequestWillBeSent) { note(&p.requests, e.Request.URL) },
		func(e *proto.RuntimeExceptionThrown) { note(&p.problems, e.ExceptionDetails.Exception.Description) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Level == proto.LogLogEntryLevelError {
				note(&p.problems, e.Entry.Text+" "+e.Entry.URL)
			}
		})()
	t.Cleanup(func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, url := range p.requests {
			if !strings.HasPrefix(withoutLogin(url), withoutLogin(base)) {
				t.Errorf("a request went to %s", url)
			}
		}
		for _, problem := range p.problems {
			if !slices.ContainsFunc(expected, func(s string) bool { return strings.Contains(problem, s) }) {
				t.Errorf("the console says: %s", problem)
			}
		}
		must(t, profile.Close())
	})
	p.MustSetViewport(1280, 800, 1, false).MustNavigate(base + fragment).MustWaitLoad()
	return p
}

func withoutLogin(url string) string {
	if before, after, found := strings.Cut(url, "@127.0.0.1"); found && strings.HasPrefix(before, "http://") {
		return "http://127.0.0.1" + after
	}
	return url
}

// helpers are what a condition may use beside its argument, arg.
const helpers = `const $ = s => document.querySelector(s), all = s => [...document.querySelectorAll(s)],
	figure = name => Number($('[data-figure="' + name + '"] .value')?.textContent.replaceAll(",", "")),
	names = () => all("tbody a").map(a => a.textContent).join(" ");`

// until waits for a JavaScript expression to be true.
func (p *tab) until(condition string, arg ...any) {
	p.t.Helper()
	js := rod.Eval("arg => {"+helpers+"return Boolean("+condition+")}", arg...)
	for deadline := time.Now().Add(patience / 3); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		result, err := p.Evaluate(js)
		must(p.t, err)
		if result.Value.Bool() {
			return
		}
	}
	p.t.Fatalf("never true: %s %v\nthe page says:\n%.2000s", condition, arg, p.MustElement("body").MustText())
}

// says waits for text to be visible in an element that selector matches.
func (p *tab) says(selector, text string) {
	p.t.Helper()
	p.until(`all(arg[0]).some(e => e.checkVisibility() && e.textContent.includes(arg[1]))`, []string{selector, text})
}

// click clicks the first element that selector matches and whose text matches pattern.
func (p *tab) click(selector, pattern string) {
	p.MustElementR(selector, pattern).MustClick()
}
