//go:build interop

package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// paced calls step perTick times every 10 ms, until stop is called.
func paced(t *testing.T, perTick int, step func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var group errgroup.Group
	group.Go(func() error {
		for ticks := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for range perTick {
				if err := step(ctx); err != nil && ctx.Err() == nil {
					return err
				}
			}
		}
		return nil
	})
	stop = func() {
		cancel()
		must(t, group.Wait())
	}
	t.Cleanup(stop)
	return stop
}

func TestFlashSale(t *testing.T) {
	t.Parallel()
	broker, base, _ := start(t, spillway.Config{DataDir: t.TempDir(), Listen: []string{"127.0.0.1:0"}})
	dial := func(id string) *client.Session {
		conn, err := client.Dial(t.Context(), broker.URLs()[0], client.ClientID(id))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn.Session(client.DupsOK())
	}
	producer, err := dial("shop").Producer(t.Context(), client.Queue("orders"))
	must(t, err)
	consumer, err := dial("warehouse").Consumer(t.Context(), client.Queue("orders"), client.Prefetch(100))
	must(t, err)
	receive := func(ctx context.Context) error {
		_, err := consumer.Receive(ctx)
		return err
	}

	p := open(t, base, "")
	const tableTop = `$("[aria-label=Destinations]").offsetTop`
	top := p.MustEval("() => {" + helpers + "return " + tableTop + "}").Int()
	p.until(`figure("Backlog") === 0 && figure("In per second") === 0`)
	endRush := paced(t, 50, func(ctx context.Context) error { return producer.SendAsync(ctx, client.Text("an order")) })
	endTrickle := paced(t, 5, receive)
	p.until(`figure("In per second") > figure("Out per second") && figure("Out per second") > 0 && figure("Backlog") > 5000`)
	p.says("tbody td", "growing")
	p.until(`all(".chart .line").every(line => line.getBBox().height > 0)`)
	p.until(`all("progress").every(bar => bar.value > 0)`)
	p.until(tableTop+" === arg", top) // or a click would miss as the charts fill

	p.click("tbody a", "orders")
	p.until(`all("[aria-label=Consumers] tbody tr").some(r => r.textContent.includes("warehouse") && r.lastChild.textContent > 0)`)
	p.click("nav a", "Connections")
	p.says("tbody", "shop")
	p.click("nav a", "Overview")

	endRush()
	p.until(`/^\d+ (s|min)/.test($("tbody td:last-child")?.textContent)`)
	p.says(".figures", "draining")
	endTrickle()
	paced(t, 1000, receive)
	p.until(`figure("Backlog") < 100 && figure("In per second") === 0`)
}

func TestTenThousandQueues(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{})
	for i := range 10_000 {
		send(t, conn, client.Queue(fmt.Sprintf("q%04d", i)), client.Text("waiting"))
	}
	send(t, conn, client.Queue("q7777"), client.Text("one more"))

	p := open(t, base, "")
	p.says("footer", "1–50 of 10,000")
	p.until(`names().startsWith("q7777") && all("*").length < 1000`)
	p.click("th button", "Name")
	p.until(`names().startsWith("q0000 q0001")`)
	p.click("button", "Next")
	p.until(`names().startsWith("q0050 q0051")`)
	p.MustElement("input").MustInput("Q999")
	p.until(`names().startsWith("q9990") && all("tbody tr").length === 10`)

	p.MustSetViewport(360, 700, 1, false)
	p.until(`document.documentElement.scrollWidth <= 360`)
}

func TestUpdatesLeaveTheReaderAlone(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{})
	m := client.Text("waiting")
	send(t, conn, client.Queue("a"), m, m)
	send(t, conn, client.Queue("b"), m)
	p := open(t, base, "")
	p.MustSetViewport(1280, 300, 1, false)
	p.until(`names() === "a b"`)

	p.MustElementR("tbody a", "b").MustFocus()
	scrolled := p.MustEval(`() => scrollY`).Int()
	send(t, conn, client.Queue("b"), m, m)
	p.until(`names() === "b a" && document.activeElement.textContent === "b" && scrollY === arg && arg > 0`, scrolled)

	p.MustEval(`() => getSelection().selectAllChildren(document.querySelector("tbody tr:last-child").cells[3])`)
	send(t, conn, client.Queue("a"), m, m)
	send(t, conn, client.Queue("b"), m, m)
	p.until(`$("tbody tr").cells[3].textContent === "5" && getSelection().toString().trim() === "2"`)

	p.MustElementR("tbody a", "b").MustType(input.Enter)
	p.says("h1", "queue://b")
}

func TestHiddenTabAsksNothing(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{})
	p := open(t, base, "")
	p.says(".empty", "No queues")
	// Headless tabs are always visible. The page's clock runs ten times as fast while it seems hidden.
	requests := p.MustEval(`async () => {
		const {fetch, setTimeout} = window, pause = ms => new Promise(done => setTimeout(done, ms));
		const hide = value => {
			Object.defineProperty(document, "hidden", {value, configurable: true});
			document.dispatchEvent(new Event("visibilitychange"));
		};
		let requests = 0;
		window.setTimeout = (f, ms) => setTimeout(f, ms / 10);
		window.fetch = (...args) => (requests++, fetch(...args));
		hide(true);
		await pause(1200);
		Object.assign(window, {fetch, setTimeout});
		hide(false);
		return requests;
	}`).Int()
	if requests > 0 {
		t.Errorf("a hidden tab made %d requests", requests)
	}
	send(t, conn, client.Queue("later"), client.Text("waiting"))
	p.until(`names() === "later"`)
}

func TestLostAndRestartedBroker(t *testing.T) {
	t.Parallel()
	broker, base, _ := start(t, spillway.Config{})
	p := open(t, base, "", "net::ERR_", "503")
	p.says("#state", "Live")
	must(t, broker.Close())
	p.says("#trouble", "The broker does not answer")
	start(t, spillway.Config{HTTP: []string{strings.Trim(strings.TrimPrefix(base, "http:"), "/")}})
	p.says("#restart", "The broker restarted")
	p.until(`$("#trouble").hidden && $("#state").textContent === "Live"`)
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{DataDir: t.TempDir(), DiskLimit: 16 << 20, HoldTimeout: 100 * time.Millisecond})
	p := open(t, base, "")
	p.says(".figures", "of 16 MiB")
	producer, err := conn.Session().Producer(t.Context(), client.Queue("orders"))
	must(t, err)
	paced(t, 5, func(ctx context.Context) error {
		_ = producer.Send(ctx, client.Bytes(make([]byte, 100<<10))) // refusals are the aim
		return nil
	})
	p.says("#trouble", "Disk full")
}

func TestMountedUnderAPrefix(t *testing.T) {
	t.Parallel()
	broker, _, conn := start(t, spillway.Config{})
	send(t, conn, client.Queue("orders"), client.Text("an order"))
	host := httptest.NewServer(http.StripPrefix("/ops/broker", broker.Handler()))
	t.Cleanup(host.Close)
	p := open(t, host.URL+"/ops/broker/", "")
	p.click("tbody a", "orders")
	p.says("[aria-label=Messages]", "an order")
}
