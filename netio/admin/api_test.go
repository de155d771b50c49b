package admin_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestAnyNameIsSentBrowsedPurgedAndDeleted(t *testing.T) {
	b := start(t, spillway.Config{DataDir: t.TempDir()})
	for _, name := range []string{"orders", "a/../b//c", "what?x=1&y#z", "100%25+", `<b "é"\`} {
		q := "?name=" + url.QueryEscape("queue://"+name)
		b.get("messages"+q).fails(404, "not_found")
		b.do("POST messages"+q, "text").expect(200, "sent", 1)
		b.do("POST messages"+q, "\xff").expect(200, "sent", 1)
		b.get("messages"+q).expect(200, "more", false, "messages.#", 2, "messages.0.message.body", "text", "messages.0.message.kind", "text",
			"messages.0.message.destination", "queue://"+name, "messages.1.message.body_base64", "/w==")
		b.get("destination"+q).expect(200, "backlog", 2, "published", 2, "consumers", 0, "subscriptions.#", 0)
		b.do("POST purge"+q, "").expect(200, "purged", 2)
		b.get("destinations").expect(200, "total", 1, "destinations.0.backlog", 0, "destinations.0.oldest_age_seconds", 0)
		b.do("DELETE destination"+q, "").expect(200)
	}
	b.get("overview").expect(200, "destinations", 0, "totals.published", 10, "health.status", "ok", "admin", true)
}

func TestConfirmedSendOutlivesTheBroker(t *testing.T) {
	cfg := spillway.Config{DataDir: t.TempDir(), MemoryLimit: 8 << 20}
	b, lines := start(t, cfg), ""
	for i := range 100 {
		lines += fmt.Sprintf(`{"body":"%01000d","properties":{"n":%d}}`+"\n", i, i)
	}
	for range 100 { // more than memory holds
		b.sendLines("q", lines).expect(200, "sent", 100)
	}
	b.sendLines("q", `{"body":"gone","persistent":false}`+"\n"+`{"body":"urgent","priority":9}`).expect(200, "sent", 2)
	ok(t, b.Close())
	b = start(t, cfg)
	if age := b.get("destination?name=q").expect(200, "backlog", 10_001).at("oldest_age_seconds"); must(strconv.ParseFloat(age, 64)) <= 0 {
		t.Errorf("the oldest message's age is %s", age)
	}
	b.get("messages?name=q&limit=1").expect(200, "more", true, "messages.0.message.body", "urgent")
	b.get("messages?name=q&offset=9998").expect(200, "more", false, "messages.#", 3, "messages.0.message.properties.n", 97)
	b.get("messages?name=q&offset=97&limit=3&selector="+url.QueryEscape("n = 7")).expect(200, "more", false, "messages.#", 3, "messages.2.message.properties.n", 7)
}

func TestFailedSendSendsNothing(t *testing.T) {
	b := start(t, spillway.Config{MemoryLimit: 8 << 20, Policies: []spillway.Policy{{Destination: client.Queue("q"), MaxLength: 3, RefuseWhenFull: true}}})
	mixed := `{"body":"a"}` + "\n" + `{"body":"b","priority":1}` + "\n"
	if a := b.sendLines("q", mixed+`{"bod":1}`).expect(400, "error.code", "invalid_message"); !strings.Contains(a.body, "line 3") {
		t.Errorf("the error names no line: %s", a.body)
	}
	b.sendLines("q", mixed+mixed).fails(503, "full")
	b.do("POST messages?name=q", strings.Repeat("x", 1<<20+1)).fails(413, "too_large")
	b.do("POST messages?name=q", strings.Repeat(mixed, 4000), "Content-Type", "application/x-ndjson", "Transfer-Encoding", "chunked").fails(413, "too_large")
	b.get("destination?name=q").expect(200, "backlog", 0, "published", 0, "refused", 1, "producers", 0)
	b.do("POST messages?name=q", strings.Repeat("x", 1<<20)).expect(200, "sent", 1)
	b.do("POST purge?name=q", "").expect(200, "purged", 1)
	eventually(t, "the memory to come back", func() bool { return must(b.conn.Stats(b.ctx)).MemoryUsed < 256<<10 })
}

func TestAClientThatSendsAllBeforeItReadsSeesTheRefusal(t *testing.T) {
	b := start(t, spillway.Config{MemoryLimit: 8 << 20})
	host := strings.TrimPrefix(b.url, "http://")
	conn := must(net.Dial("tcp", host))
	defer conn.Close()
	const size = 16 << 20
	must(fmt.Fprintf(conn, "POST /api/v1/messages?name=q HTTP/1.1\r\nHost: %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", host, size, make([]byte, size)))
	if reply := string(must(io.ReadAll(conn))); !strings.Contains(reply, "too_large") {
		t.Errorf("got %q", reply)
	}
}

func TestCloseEndsASendThatWaitsForRoom(t *testing.T) {
	b := start(t, spillway.Config{Policies: []spillway.Policy{{Destination: client.Queue("q"), MaxLength: 1}}})
	b.do("POST messages?name=q", "fits").expect(200)
	held := make(chan answer)
	go func() { held <- b.do("POST messages?name=q", "waits") }()
	eventually(t, "the sender", func() bool { return b.get("destination?name=q").at("producers") == "1" })
	go b.Close()
	eventually(t, "readiness to fail", func() bool { return b.probe.get("/readyz").status == 503 })
	b.probe.get("/healthz").expect(200, "status", "stopping")
	(<-held).fails(503, "shutdown")
}

func TestLargeBodiesAreCutAndCanBeHadWhole(t *testing.T) {
	b := start(t, spillway.Config{})
	body := strings.Repeat("€", 20_000)
	for range 70 {
		b.do("POST messages?name=q", body).expect(200)
	}
	page := b.get("messages?name=q&limit=1000").expect(200, "more", true, "messages.#", 64, "messages.5.cut", true, "messages.5.size", len(body),
		"messages.5.message.body", body[:16<<10-1])
	if whole := b.get("body?name=q&id=" + url.QueryEscape(page.at("messages.5.message.id"))).expect(200); whole.body != body {
		t.Errorf("got %d bytes of %d", len(whole.body), len(body))
	}
	b.get("body?name=q&id="+url.QueryEscape("x' OR 'a' = 'a")).fails(404, "not_found")
}

func TestConsumersDeadLettersAndSubscriptions(t *testing.T) {
	b := start(t, spillway.Config{DataDir: t.TempDir(), Policies: []spillway.Policy{{Destination: client.Topic("t"), RedeliveryDelay: time.Millisecond}}})
	conn := must(b.Connect(b.ctx, client.ClientID("billing")))
	defer conn.Close()
	consumer := must(conn.Session(client.IndividualAck()).Consumer(b.ctx, client.Topic("t"), client.Durable("audit")))
	b.sendLines("topic://t", strings.Repeat(`{"body":"x"}`+"\n", 5)).expect(200, "sent", 5)
	var got []*client.Message
	for range 5 {
		got = append(got, must(consumer.Receive(b.ctx)))
	}
	ok(t, consumer.Ack(b.ctx, got[0]))
	ok(t, consumer.DeadLetter(b.ctx, got[1], "bad"))
	ok(t, consumer.Reject(b.ctx, got[2], "again"))
	must(consumer.Receive(b.ctx))
	b.get("destination?name=topic://t").expect(200, "backlog", 3, "acked", 1, "dead_lettered", 1, "redelivered", 1, "subscriptions.0.name", "audit",
		"consumer_list.0.unacked", 3, "consumer_list.0.client_id", "billing", "consumer_list.0.subscription", "audit")
	b.get("connections?offset=1").expect(200, "total", 2, "connections.0.client_id", "billing")
	eventually(t, "the metrics", func() bool {
		m := b.probe.metrics()
		return m[`messages_redelivered_total{destination="topic://t"}`] == 1 && m[`backlog_messages{destination="queue://DLQ"}`] == 1 &&
			m["message_latency_seconds_count"] == 1 && m["fsync_seconds_count"] > 0 && m["disk_limit_bytes"] > m["disk_used_bytes"]
	})

	id := b.get("messages?name=DLQ").expect(200, "messages.0.message.properties.dlqDeliveryFailureCause", "bad").at("messages.0.message.id")
	b.do("POST requeue?name=DLQ&selector="+url.QueryEscape("JMSMessageID = 'none'"), "").expect(200, "requeued", 0)
	b.do("POST requeue?name=DLQ&selector="+url.QueryEscape("JMSMessageID = '"+id+"'"), "").expect(200, "requeued", 1)
	const unsubscribe = "DELETE subscription?subscription=audit&client_id=billing"
	b.do(unsubscribe, "").fails(409, "in_use")
	ok(t, consumer.Close())
	b.do(unsubscribe, "").expect(200)
	b.do(unsubscribe, "").fails(404, "not_found")
}

func TestListingIsFilteredSortedAndPaged(t *testing.T) {
	b := start(t, spillway.Config{})
	for i := range 30 {
		b.sendLines(fmt.Sprintf("Q%02d", i*7%30), strings.Repeat(`{"body":""}`+"\n", i*7%30+1)).expect(200)
	}
	b.do("POST messages?name=topic://news", "").expect(200)
	b.get("destinations?sort=backlog&offset=2&limit=2").expect(200, "total", 31, "destinations.#", 2, "destinations.0.destination", "queue://Q27")
	b.get("destinations?sort=backlog&order=asc&kind=queue&limit=1").expect(200, "total", 30, "destinations.0.destination", "queue://Q00")
	b.get("destinations?filter=q1&order=desc").expect(200, "total", 10, "destinations.0.destination", "queue://Q19")
	b.get("destinations?offset=99").expect(200, "destinations.#", 0)
	eventually(t, "a rate", func() bool {
		b.do("POST messages?name=Q05", "")
		top := b.get("destinations?sort=in_rate&limit=1")
		return top.at("destinations.0.in_rate") != "0" && top.at("destinations.0.destination") == "queue://Q05"
	})
}

func TestBadRequestsAreNamed(t *testing.T) {
	b := start(t, spillway.Config{})
	b.do("POST messages?name=q", "x").expect(200)
	for _, line := range []string{
		"GET destinations?limit=0", "GET destinations?offset=x", "GET destinations?sort=size", "GET destinations?kind=x", "GET destinations?order=up",
		"POST requeue?name=q&selecter=a", "POST requeue?name=q&selector=%zz", "POST purge?name=q&selector=a", "POST purge?name=q&name=r",
	} {
		b.do(line, "").fails(400, "protocol")
	}
	b.do("POST requeue?name=q", "selector=a").fails(400, "protocol")
	b.do("POST purge", "").fails(400, "invalid_destination")
	b.do("POST messages?name=a.*", "").fails(400, "invalid_destination")
	b.get("messages?name=q&selector=((").fails(400, "invalid_selector")
	b.get("purge?name=q").fails(405, "protocol")
	b.get("nothing").fails(404, "not_found")
	b.get("/debug/pprof/heap").fails(404, "not_found")
	b.get("destination?name=q").expect(200, "backlog", 1)
}
