//go:build interop

package dashboard

import (
	"context"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

// kill makes dead letters of the next n messages of a queue.
func kill(t *testing.T, conn *client.Connection, queue client.Destination, n int, reason string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	session := conn.Session(client.IndividualAck())
	consumer, err := session.Consumer(ctx, queue)
	must(t, err)
	for range n {
		m, err := consumer.Receive(ctx)
		must(t, err)
		must(t, consumer.DeadLetter(ctx, m, reason))
	}
	must(t, session.Close())
}

func wantBodies(t *testing.T, conn *client.Connection, queue, want string) {
	t.Helper()
	var bodies []string
	for m, err := range conn.Browse(t.Context(), client.Queue(queue)) {
		must(t, err)
		bodies = append(bodies, string(m.Body))
	}
	if got := strings.Join(bodies, " "); got != want {
		t.Fatalf("%s holds %q, want %q", queue, got, want)
	}
}

func TestMarkupStaysText(t *testing.T) {
	t.Parallel()
	const markup = `</td><img src=x class=injected onerror="document.title='run'"><script class=injected></script>`
	const name = `<b class="injected" a='&name=#?%41'`
	const clean = `!$(".injected") && document.title !== "run"`
	_, base, conn := start(t, spillway.Config{})
	m := client.Text(markup)
	m.Properties = client.PropertiesOf(map[string]any{markup: markup})
	m.CorrelationID = markup
	send(t, conn, client.Queue(name), m, m)
	kill(t, conn, client.Queue(name), 1, markup)

	p := open(t, base, "")
	p.says("tbody a", name)
	p.until(clean)
	p.click("tbody a", "injected")
	p.says("h1", name)
	p.says("tbody td", markup)
	p.MustElement("tbody button").MustClick()
	p.until(`all("dialog :is(dt, dd, pre)").filter(e => e.textContent === arg).length === 4 && `+clean, markup)
	p.click("dialog button", "Close")
	p.click("button", "Purge")
	p.says("dialog", name)
	p.until(clean)
	p.click("dialog button", "Cancel")
	p.click("nav a", "Dead letters")
	p.says("tbody td:nth-child(3)", markup)
	p.until(clean)
}

func TestRequeue(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{})
	p := open(t, base, "#/dead", "404")
	p.says(".empty", "There are no dead letters")
	send(t, conn, client.Queue("payments"), client.Text("a"), client.Text("b"), client.Text("c"))
	kill(t, conn, client.Queue("payments"), 3, "card declined")
	p.until(`names() === "payments payments payments"`)
	p.says("tbody", "card declined")

	p.click("tbody tr:nth-child(2) button", "Requeue")
	p.says("#outcome", "Requeued 1 message.")
	p.until(`all("tbody tr").length === 2`)
	wantBodies(t, conn, "payments", "b")

	p.click("button", "Requeue all")
	p.click("dialog button", "Requeue")
	p.says(".empty", "There are no dead letters")
	wantBodies(t, conn, "payments", "b a c")
}

func TestBrowsePurgeAndDelete(t *testing.T) {
	t.Parallel()
	_, base, conn := start(t, spillway.Config{})
	european := client.Text("paris")
	european.Properties = client.PropertiesOf(map[string]any{"region": "eu"})
	send(t, conn, client.Queue("orders"), client.Text("lima"), european)
	session := conn.Session()
	_, err := session.Consumer(t.Context(), client.Topic("prices"), client.SharedDurable("audit"))
	must(t, err)
	must(t, session.Close())

	p := open(t, base, "#/destination?name=queue://orders", "400", "404")
	p.says("[aria-label=Messages]", "lima")
	selector := p.MustElement("input")
	selector.MustInput("region =").MustType(input.Enter)
	p.says("[aria-label=Messages] .notice", "elector")
	selector.MustInput(" 'eu'").MustType(input.Enter)
	p.until(`all("tbody tr").length === 1 && $("tbody tr").textContent.includes("paris")`)

	p.click("button", "Purge")
	must(t, p.Keyboard.Type(input.Enter))
	p.until(`!$("dialog")`)
	wantBodies(t, conn, "orders", "lima paris")
	p.click("button", "Purge")
	p.click("dialog button", "Purge")
	p.says("#outcome", "Purged 2 messages.")
	wantBodies(t, conn, "orders", "")
	p.click("button", "Delete")
	p.click("dialog button", "Delete")
	p.until(`names() === "prices"`)

	p.click("tbody a", "prices")
	p.says("[aria-label=Subscriptions]", "audit")
	p.click("tbody button", "Delete")
	p.click("dialog button", "Delete")
	p.says("#outcome", "Deleted the subscription audit.")
	p.until(`!$("tbody tr")`)
}

func TestMissingRightAndRefusedLogin(t *testing.T) {
	t.Parallel()
	hash, err := spillway.HashPassword("secret")
	must(t, err)
	shop := spillway.User{Name: "shop", PasswordHash: hash, Send: []client.Destination{client.Queue("orders")}}
	broker, base, conn := start(t, spillway.Config{Users: []spillway.User{shop}})
	send(t, conn, client.Queue("orders"), client.Text("an order"))

	p := open(t, strings.Replace(base, "//", "//shop:secret@", 1), "", "401", "403")
	p.click("tbody a", "orders")
	p.says("[aria-label=Messages]", "You do not have the right")
	p.click("button", "Purge")
	p.click("dialog button", "Purge")
	p.says("#outcome", "You do not have the right")
	wantBodies(t, conn, "orders", "an order")
	p.click("nav a", "Connections")
	p.says("main", "You do not have the right")

	shop.Name = "another"
	must(t, broker.Reload([]spillway.User{shop}, nil))
	p.says("#trouble", "refused your login")
}
