package stomp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	wire "github.com/spillway-mq/spillway/codec/stomp"
)

func TestBehaviours(t *testing.T) {
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(start(t)) })
	}
}

const (
	stored       = "persistent:true"
	individually = "ack:client-individual"
)

func (c *client) sendAll(bodies ...string) *client {
	c.t.Helper()
	for _, body := range bodies {
		c.send("/queue/$", body, stored)
	}
	return c
}

func eachVersion(test func(*broker, wire.Version)) func(*broker) {
	return func(b *broker) {
		for v := wire.V10; v <= wire.V12; v++ {
			b.name += "x"
			test(b, v)
		}
	}
}

// behaviours are those that Spillway shares with ActiveMQ, on which they also run.
var behaviours = map[string]func(*broker){
	"negotiation": func(b *broker) {
		c := b.dial()
		c.write("STOMP", "", "accept-version:1.0,1.1,2.0", "heart-beat:30000,20000")
		c.expect(wire.Connected, "version:1.1", "heart-beat:20000,30000")
		c = b.dial()
		c.write("CONNECT", "")
		c.expect(wire.Connected, "version:1.0")
	},
	"headers": eachVersion(func(b *broker, v wire.Version) {
		c, expires := b.connectAs(v), fmt.Sprint("expires:", time.Now().Add(time.Hour).UnixMilli())
		headers := []string{stored, expires, "priority:7", "correlation-id:c", "reply-to:/topic/r", "type:t", "timestamp:1234", "你:好", "empty:", "twice:1"}
		c.send("$", "text", append(headers, "twice:2")...)
		c.subscribe("/queue/$").message("text", append(headers, "destination:/queue/$", "subscription:s", "content-length", "receipt", "ack", "redelivered")...)
		c.send("$", "", "reply-to:anything")
		c.message("", "reply-to:anything", "priority:4", "expires:0")
	}),
	"escapes": func(b *broker) {
		c := b.connect().subscribe("$")
		c.send("$", "", `a:b\c\n\r\\ `)
		c.message("", "a:b:\n\r\\ ")
	},
	"body kinds": func(b *broker) {
		c := b.connect().subscribe("$")
		c.send("$", "a\x00b", "content-length:3", "content-type:text/plain")
		c.message("a\x00b", "content-length:3", "content-type:text/plain")
		c.send("$", "ab", "amq-msg-type:bytes")
		c.message("ab", "content-length:2")
	},
	"cumulative ack": eachVersion(func(b *broker, v wire.Version) {
		c := b.connectAs(v).sendAll("1", "2", "3").subscribe("$", "ack:client")
		c.message("1")
		c.settle("ACK", c.message("2"))
		c.message("3")
		c.do("DISCONNECT")
		b.connect().subscribe("$").message("3", "redelivered:true")
	}),
	"individual ack": eachVersion(func(b *broker, v wire.Version) {
		c := b.connectAs(v).sendAll("1", "2", "3").subscribe("$", individually)
		c.message("1")
		c.settle("ACK", c.message("2"))
		c.message("3")
		c.do("UNSUBSCRIBE", "id:s")
		c.subscribe("$").message("1", "redelivered:true")
		c.message("3", "redelivered:true")
	}),
	"prefetch": func(b *broker) {
		c := b.connect().sendAll("1", "2", "3").subscribe("$", individually, "activemq.prefetchSize:1")
		first := c.message("1")
		other := b.connect().subscribe("$", individually, "activemq.prefetchSize:1")
		other.message("2")
		c.settle("ACK", first)
		c.message("3")
	},
	"nack": func(b *broker) {
		c := b.connect().subscribe("$", individually)
		c.send("$", "bad", stored, "of:$")
		c.settle("NACK", c.message("bad"))
		c.nothingMore("$")
		b.connect().subscribe("/queue/ActiveMQ.DLQ", "selector:of = '$'").
			message("bad", "destination:/queue/ActiveMQ.DLQ", "original-destination:/queue/$")
	},
	"selector": func(b *broker) {
		c := b.connect()
		for _, n := range []string{"2", "10", "3", "4"} {
			c.send("$", n, "n:"+n)
		}
		c.subscribe("$", "selector:n > 3").message("10")
		c.message("4")
	},
	"request and reply": func(b *broker) {
		asker, stranger := b.connect().subscribe("/temp-queue/r"), b.connect().subscribe("/temp-queue/r")
		server := b.connect().subscribe("$")
		asker.send("$", "question", "reply-to:/temp-queue/r")
		to := server.message("question").headers["reply-to"]
		if !strings.HasPrefix(to, "/remote-temp-queue/") {
			b.t.Fatalf("the reply-to is %q", to)
		}
		server.send(to, "answer")
		asker.message("answer", "destination:/temp-queue/r")
		stranger.nothingMore("/temp-queue/r")
	},
	"durable subscription": func(b *broker) {
		const name = "activemq.subscriptionName:d"
		b.connect("client-id:$").subscribe("/topic/$", name).do("DISCONNECT")
		b.connect().send("/topic/$", "kept", stored)
		c := b.connect("client-id:$").subscribe("/topic/$", name, individually)
		c.message("kept")
		c.do("UNSUBSCRIBE", "id:s")
		c.do("UNSUBSCRIBE", "id:s", name)
		c.subscribe("/topic/$", name).nothingMore("/topic/$")
	},
	"no-local": func(b *broker) {
		c := b.connect().subscribe("/topic/$", "activemq.noLocal:true")
		c.send("/topic/$", "own")
		b.connect().send("/topic/$", "other")
		c.message("other")
	},
	"exclusive": func(b *broker) {
		first, second := b.connect().subscribe("$", "activemq.exclusive:true"), b.connect().subscribe("$")
		second.sendAll("1", "2")
		first.message("1")
		first.message("2")
		first.do("DISCONNECT")
		second.nothingMore("$")
	},
	"transactions": func(b *broker) {
		c := b.connect().subscribe("$")
		for _, id := range []string{"a", "b", "c"} {
			c.do("BEGIN", "transaction:"+id)
			c.send("$", id, stored, "transaction:"+id)
		}
		c.do("ABORT", "transaction:a")
		c.do("COMMIT", "transaction:b")
		c.message("b", "transaction")
		c.do("DISCONNECT")
		b.connect().subscribe("$").nothingMore("$")
	},
	"aborted ack": func(b *broker) {
		c := b.connect().sendAll("1", "2").subscribe("$", individually)
		one, two := c.message("1"), c.message("2")
		c.do("BEGIN", "transaction:a")
		c.settle("ACK", two, "transaction:a")
		c.do("ABORT", "transaction:a")
		c.nothingMore("$")
		c.do("BEGIN", "transaction:a")
		c.settle("ACK", one, "transaction:a")
		c.do("COMMIT", "transaction:a")
		c.do("DISCONNECT")
		b.connect().subscribe("$").message("2")
	},
	"browser": func(b *broker) {
		c := b.connect().sendAll("1", "2").subscribe("$", "browser:true")
		c.message("1")
		c.message("2")
		c.message("", "browser:end", "subscription:s", "destination:/queue/$")
		c.do("UNSUBSCRIBE", "id:s")
		c.subscribe("$").message("1")
	},
	"wildcards and composites": func(b *broker) {
		topics, both := b.connect().subscribe("/topic/$.>"), b.connect().subscribe("/queue/$.a,/queue/$.b")
		b.connect().send("/topic/$.t,/queue/$.b", "m")
		topics.message("m", "destination:/topic/$.t")
		both.message("m", "destination:/queue/$.b")
		both.nothingMore("/queue/$.a")
	},
	"virtual topic": func(b *broker) {
		c := b.connect().subscribe("/queue/Consumer.A.VirtualTopic.$")
		c.send("/topic/VirtualTopic.$", "m")
		c.message("m", "destination:/queue/Consumer.A.VirtualTopic.$")
	},
	"delay": func(b *broker) {
		c := b.connect()
		c.send("$", "late", "AMQ_SCHEDULED_DELAY:3600000")
		c.subscribe("$").nothingMore("$")
	},
	"errors name their frame": func(b *broker) {
		c := b.connect()
		c.write("SEND", "", "receipt:7")
		c.expect(wire.Error, "receipt-id:7")
		b.connect("client-id:$")
		c = b.dial()
		c.write("CONNECT", "", "client-id:$")
		c.expect(wire.Error)
	},
}
