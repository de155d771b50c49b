package spillway_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

var deadLetters = client.Queue("DLQ")

func patterns(texts ...string) (all []client.Destination) {
	for _, text := range texts {
		all = append(all, must(codec.ParseDestination(text)))
	}
	return all
}

// tenant has every right on some destinations.
func tenant(name string, texts ...string) spillway.User {
	own := patterns(texts...)
	return userWith(name, spillway.User{Send: own, Receive: own, Manage: own})
}

func login(t *testing.T, broker *spillway.Broker, user string, options ...client.ConnectionOption) *client.Connection {
	t.Helper()
	conn, err := client.Dial(bounded(t), broker.URLs()[0], append(options, client.Login(user, secret), client.ReconnectFor(0))...)
	ok(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func post(t *testing.T, conn *client.Connection, to client.Destination, m *client.Message) {
	t.Helper()
	p, err := conn.Session().Producer(bounded(t), to)
	ok(t, err)
	ok(t, errors.Join(p.Send(bounded(t), m), p.Close()))
}

func expectDenied(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, client.ErrDenied) {
		t.Errorf("%s gave %v", what, err)
	}
}

// expectNext takes a message, which shows that none came before it.
func expectNext(t *testing.T, from *client.Consumer, body string) {
	t.Helper()
	if got := must(from.Receive(bounded(t))); string(got.Body) != body {
		t.Errorf("got %q, want %q", got.Body, body)
	}
}

func expectBrowse(t *testing.T, conn *client.Connection, queue client.Destination, want ...string) {
	t.Helper()
	var got []string
	for m, err := range conn.Browse(bounded(t), queue) {
		ok(t, err)
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%v shows %q, want %q", queue, got, want)
	}
}

// kill dead-letters a consumer's next message, and waits until that is over.
func kill(t *testing.T, conn *client.Connection, from client.Destination, options ...client.ConsumerOption) {
	t.Helper()
	ctx := bounded(t)
	c := must(conn.Session(client.IndividualAck()).Consumer(ctx, from, options...))
	ok(t, errors.Join(c.DeadLetter(ctx, must(c.Receive(ctx)), "bad"), c.Close()))
}

func awaitDeadLetters(t *testing.T, host *client.Connection, n int64) {
	t.Helper()
	for ctx := bounded(t); backlogs(t, host)["DLQ"] != n; {
		ok(t, ctx.Err())
	}
}

func callHTTP(t *testing.T, broker *spillway.Broker, user, method, path string) (status int, body string) {
	r := must(http.NewRequestWithContext(bounded(t), method, broker.URLs()[len(broker.URLs())-1]+"/api/v1/"+path, nil))
	r.Close = true
	r.SetBasicAuth(user, secret)
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func securedOnDisk(t *testing.T, users ...spillway.User) spillway.Config {
	free := []string{"127.0.0.1:0"}
	return spillway.Config{DataDir: t.TempDir(), DiskLimit: 16 << 20, Listen: free, OpenWire: free, HTTP: free, Users: users, Logger: slog.New(slog.DiscardHandler)}
}

// eachRestart runs check on what a kill of an idle broker leaves, and on what it leaves when it stops.
func eachRestart(t *testing.T, broker *spillway.Broker, cfg spillway.Config, check func(*testing.T, *spillway.Broker)) {
	killed := cfg
	killed.DataDir = t.TempDir()
	ok(t, os.CopyFS(killed.DataDir, os.DirFS(cfg.DataDir)))
	ok(t, broker.Close())
	t.Run("killed", func(t *testing.T) { check(t, start(t, killed)) })
	t.Run("stopped", func(t *testing.T) { check(t, start(t, cfg)) })
}

func TestTenantsSeeOnlyTheirOwnDeadLetters(t *testing.T) {
	t.Parallel()
	cfg := securedOnDisk(t, tenant("bank", "bank", "topic://rates", "DLQ"), tenant("shop", "shop", "DLQ"), tenant("queues", ">"))
	broker := start(t, cfg)
	bank, shop, host := login(t, broker, "bank"), login(t, broker, "shop"), connect(t, broker)
	// This one has no room for its history, and claims to be the shop's.
	crowded := client.Text("bank's full one")
	for crowded.Properties.Set(codec.PropertyOriginalDestination, "queue://shop"); crowded.Properties.Len() < codec.MaxProperties; {
		crowded.Properties.Set(fmt.Sprint("p", crowded.Properties.Len()), true)
	}
	post(t, bank, client.Queue("bank"), crowded)
	kill(t, bank, client.Queue("bank"))
	awaitDeadLetters(t, host, 1)
	ok(t, must(bank.Session().Consumer(bounded(t), client.Topic("rates"), client.Durable("s"))).Close())
	post(t, bank, client.Topic("rates"), client.Text("bank's rate"))
	kill(t, bank, client.Topic("rates"), client.Durable("s"))
	awaitDeadLetters(t, host, 2)
	post(t, shop, client.Queue("shop"), client.Text("shop's"))
	kill(t, shop, client.Queue("shop"))
	awaitDeadLetters(t, host, 3)
	must(host.Requeue(bounded(t), deadLetters, "false")) // which waits for the disk

	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		ctx, bank, shop := bounded(t), login(t, broker, "bank"), login(t, broker, "shop")
		expectBrowse(t, bank, deadLetters, "bank's full one", "bank's rate")
		expectBrowse(t, shop, deadLetters, "shop's")
		if _, page := callHTTP(t, broker, "shop", "GET", "messages?name=DLQ"); strings.Contains(page, "bank") || !strings.Contains(page, "shop's") {
			t.Errorf("HTTP shows %.300s", page)
		}
		_, err := shop.Purge(ctx, deadLetters)
		expectDenied(t, "a purge", err)
		expectDenied(t, "a deletion", shop.Delete(ctx, deadLetters))
		if n := must(shop.Requeue(ctx, deadLetters, "")); n != 1 {
			t.Errorf("the shop requeued %d", n)
		}
		expectBrowse(t, shop, client.Queue("shop"), "shop's")

		// One that dies again stays its owner's, and one that is sent there is anybody's.
		kill(t, bank, deadLetters)
		post(t, shop, deadLetters, client.Text("sent"))
		own := must(shop.Session().Consumer(ctx, deadLetters))
		expectNext(t, own, "sent")
		if n := must(bank.Requeue(ctx, deadLetters, "")); n != 1 {
			t.Errorf("the bank requeued %d", n)
		}
		post(t, shop, deadLetters, client.Text("last"))
		expectNext(t, own, "last")
		expectNext(t, must(bank.Session().Consumer(ctx, client.Topic("rates"), client.Durable("s"))), "bank's rate")
	})
}

func TestAWildcardOverQueuesReadsNoTopic(t *testing.T) {
	t.Parallel()
	broker := securedBroker(t, tenant("queues", ">"), tenant("both", ">", "topic://>"))
	ctx, queues, both := bounded(t), login(t, broker, "queues"), login(t, broker, "both")
	topic, early, late := client.Topic("VirtualTopic.pay"), client.Queue("Consumer.a.VirtualTopic.pay"), client.Queue("Consumer.b.VirtualTopic.pay")
	for i, door := range doors {
		for _, a := range [][2]string{{"send", early.Name}, {"receive", early.Name}, {"receive", "Consumer.a.VirtualTopic.>"}} {
			if err := door.try(t, must(url.Parse(broker.URLs()[i])), attempt{"queues", secret, a[0], a[1]}); !errors.Is(err, errUnspoken) {
				expectDenied(t, fmt.Sprint(door.name, a), err)
			}
		}
	}
	post(t, queues, deadLetters, &client.Message{Properties: client.PropertiesOf(map[string]any{codec.PropertyOriginalDestination: early.String()})})
	if n := must(queues.Requeue(ctx, deadLetters, "")); n != 0 {
		t.Error("a requeue has made a virtual queue")
	}
	must(both.Purge(ctx, deadLetters))

	post(t, both, early, client.Text("dead"))
	kill(t, both, early)
	awaitDeadLetters(t, both, 1)
	all := must(queues.Session().Consumer(ctx, client.Queue(">")))
	post(t, both, late, client.Text("first"))
	post(t, both, topic, client.Text("pay"))
	post(t, queues, late, client.Text("last")) // it exists, so to send there is enough
	post(t, queues, orders, client.Text("own"))
	expectNext(t, all, "own")
	expectBrowse(t, both, deadLetters, "dead")
	expectBrowse(t, both, early, "pay")
	expectBrowse(t, both, late, "first", "pay", "last")
	post(t, queues, orders, client.Text("own again"))
	expectNext(t, all, "own again")
}

// openWireClient is ActiveMQ's failover client, as far as these tests need it.
type openWireClient struct {
	t *testing.T
	net.Conn
	id    []byte
	heard []byte
}

func loginOpenWire(t *testing.T, broker *spillway.Broker, user, id string) *openWireClient {
	c := &openWireClient{t: t, Conn: dialRaw(t, must(url.Parse(broker.URLs()[1]))), id: []byte(id)}
	t.Cleanup(func() { _ = c.Close() })
	must(c.Write(openwire.AppendWireFormatInfo(nil, &openwire.WireFormatInfo{Version: openwire.MaxVersion})))
	c.call(openwire.Command{Type: openwire.TypeConnectionInfo, Connection: openwire.ConnectionInfo{ID: c.id, User: []byte(user), Password: []byte(secret), FaultTolerant: true}})
	return c
}

func (c *openWireClient) read() *openwire.Command {
	var frame strings.Builder
	got := must(openwiretest.Read(io.TeeReader(c, &frame), openwire.MaxVersion))
	if c.heard = append(c.heard, frame.String()...); got.Type == openwire.TypeExceptionResponse {
		c.t.Fatalf("%s", got.Response.Exception.Message)
	}
	return got
}

func (c *openWireClient) call(command openwire.Command) {
	command.ResponseRequired = true
	for must(c.Write(openwiretest.Frame(&command, openwire.MaxVersion))); c.read().Type != openwire.TypeResponse; {
		continue
	}
}

func (c *openWireClient) knows(d client.Destination) bool {
	return strings.Contains(string(c.heard), d.Name)
}

func (c *openWireClient) await(d client.Destination) {
	for !c.knows(d) {
		c.read()
	}
}

func (c *openWireClient) send(seq int64, body string) {
	producer := openwire.ProducerID{Connection: c.id}
	c.call(openwire.Command{Type: openwire.TypeTextMessage, Message: openwire.Message{
		Producer: producer, ID: openwire.MessageID{Present: true, Producer: producer, Sequence: seq},
		Destination: openwire.Destination{Name: []byte("q")}, Priority: 4, Persistent: true, Content: openwiretest.Text(body),
	}})
}

func TestOnlyWhoeverMayGetARequestKnowsWhereToReply(t *testing.T) {
	t.Parallel()
	users := []spillway.User{
		userWith("asker", spillway.User{Send: patterns("rpc.*.eu")}), userWith("service", spillway.User{Receive: patterns("rpc.price.>")}), tenant("other", "rpc.price.us"),
	}
	ctx, broker := bounded(t), securedBroker(t, users...)
	asker, other := login(t, broker, "asker"), login(t, broker, "other")
	watch := func(user string) *openWireClient {
		c := loginOpenWire(t, broker, user, rand.Text())
		topic := openwire.Destination{Kind: codec.Topic, Name: []byte("ActiveMQ.Advisory.TempQueue")}
		c.call(openwire.Command{Type: openwire.TypeConsumerInfo, Consumer: openwire.ConsumerInfo{ID: openwire.ConsumerID{Connection: c.id}, Destination: topic}})
		return c
	}
	early := must(asker.TemporaryQueue(ctx))
	serviceWatch, otherWatch := watch("service"), watch("other")
	late := must(asker.TemporaryQueue(ctx))
	serviceWatch.await(early)
	serviceWatch.await(late)
	for range 2 { // the news of one turn comes in any order
		otherWatch.await(must(other.TemporaryQueue(ctx)))
	}
	if otherWatch.knows(early) || otherWatch.knows(late) {
		t.Error("a stranger was told")
	}
	_, err := other.Session().Producer(ctx, late)
	expectDenied(t, "a stranger's reply", err)
	post(t, login(t, broker, "service"), late, client.Text("reply"))
	post(t, login(t, broker, "asker"), late, client.Text("from another connection"))
	expectBrowse(t, asker, late, "reply", "from another connection")

	users[2].Receive = patterns("rpc.>")
	ok(t, broker.Reload(users, nil))
	otherWatch.await(early)
	post(t, other, early, client.Text("reply"))
}

func TestATemporaryQueueIsNoWayIntoTheDeadLetterQueue(t *testing.T) {
	t.Parallel()
	broker := securedBroker(t, tenant("none"), tenant("sender", "DLQ"))
	for _, user := range []string{"none", "sender"} {
		conn := login(t, broker, user)
		queue := must(conn.TemporaryQueue(bounded(t)))
		post(t, conn, queue, client.Text(user))
		kill(t, conn, queue)
	}
	host := connect(t, broker)
	expectNext(t, must(host.Session().Consumer(bounded(t), deadLetters)), "sender")
}

func TestEachUserHasClientIDsAndSubscriptionsOfTheirOwn(t *testing.T) {
	t.Parallel()
	news := client.Topic("news")
	reader := spillway.User{Send: []client.Destination{news}, Receive: []client.Destination{news}}
	cfg := securedOnDisk(t, userWith("ann", reader), userWith("bob", reader), userWith("ops", spillway.User{Admin: true}))
	ctx, broker, app := bounded(t), start(t, cfg), client.ClientID("app")
	bob, ann := login(t, broker, "bob", app), login(t, broker, "ann", app)
	ok(t, must(ann.Session().Consumer(ctx, news, client.Durable("s"), client.NoLocal())).Close())
	shared := must(ann.Session().Consumer(ctx, news, client.Shared("s")))
	bobs := must(bob.Session().Consumer(ctx, news, client.Shared("s")))
	post(t, ann, news, client.Text("ann's"))
	post(t, bob, news, client.Text("bob's"))
	for _, c := range []*client.Consumer{shared, bobs} {
		expectNext(t, c, "ann's")
		expectNext(t, c, "bob's")
	}
	if err := bob.Unsubscribe(ctx, "s"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("to end another's gave %v", err)
	}
	ok(t, must(bob.Session().Consumer(ctx, news, client.Durable("s"), client.Selector("false"))).Close())
	for _, s := range must(bob.Destinations(ctx))[0].Subscriptions {
		if s.User != "bob" {
			t.Errorf("bob sees %+v", s)
		}
	}

	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		ops := login(t, broker, "ops", app)
		if err := ops.Unsubscribe(ctx, "s"); !errors.Is(err, client.ErrInUse) {
			t.Errorf("to end one of two gave %v", err)
		}
		if status, body := callHTTP(t, broker, "ops", "DELETE", "subscription?subscription=s&client_id=app&user=bob"); status != http.StatusOK {
			t.Error(body)
		}
		c := must(login(t, broker, "ann", app).Session().Consumer(ctx, news, client.Durable("s"), client.NoLocal()))
		expectNext(t, c, "bob's")
		ok(t, errors.Join(c.Close(), ops.Unsubscribe(ctx, "s")))
	})
}

func TestASubscriptionFromBeforeTheUsersGoesToTheFirstWhoOpensIt(t *testing.T) {
	t.Parallel()
	ctx, cfg, news, app := bounded(t), securedOnDisk(t), client.Topic("news"), client.ClientID("app")
	broker := start(t, cfg)
	open := func(conn *client.Connection) *client.Consumer {
		return must(conn.Session().Consumer(ctx, news, client.Durable("s"), client.NoLocal()))
	}
	ok(t, open(login(t, broker, "anyone", app)).Close())
	post(t, login(t, broker, "anyone"), news, client.Text("old"))
	cfg.Users = []spillway.User{tenant("ann", "topic://news"), tenant("bob", "topic://news")}
	ok(t, broker.Reload(cfg.Users, nil))
	ann := login(t, broker, "ann", app)
	c := open(ann)
	expectNext(t, c, "old")
	ok(t, c.Close())
	post(t, ann, news, client.Text("ann's"))
	post(t, login(t, broker, "bob"), news, client.Text("kept"))

	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		bobs := open(login(t, broker, "bob", app))
		ann := login(t, broker, "ann", app)
		post(t, ann, news, client.Text("ann's again"))
		expectNext(t, bobs, "ann's again")
		post(t, login(t, broker, "bob"), news, client.Text("last"))
		c := open(ann)
		expectNext(t, c, "kept")
		expectNext(t, c, "last")
	})
}

func TestOneUsersSendsAreNeverTakenForRepeatsOfAnothers(t *testing.T) {
	t.Parallel()
	cfg := securedOnDisk(t, tenant("ann", "q"), tenant("bob", "q"))
	broker, queue := start(t, cfg), client.Queue("q")
	keyed := func(body string) *client.Message { return &client.Message{Body: []byte(body), DedupKey: "key"} }
	loginOpenWire(t, broker, "ann", "same").send(1, "ann 1")
	post(t, login(t, broker, "ann"), queue, keyed("ann's key"))

	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		loginOpenWire(t, broker, "bob", "same").send(1000, "bob 1000")
		ann := loginOpenWire(t, broker, "ann", "same")
		ann.send(1, "ann 1 again")
		ann.send(2, "ann 2")
		post(t, login(t, broker, "bob"), queue, keyed("bob's key"))
		post(t, login(t, broker, "ann"), queue, keyed("ann's key again"))
		expectBrowse(t, connect(t, broker), queue, "ann 1", "ann's key", "bob 1000", "ann 2", "bob's key")
	})
}

func TestNoUserCanGiveAMessageTheIDOfAnothers(t *testing.T) {
	t.Parallel()
	broker := securedBroker(t, tenant("ann", "q"), tenant("bob", "q"))
	loginOpenWire(t, broker, "ann", "same").send(1, "ann's")
	loginOpenWire(t, broker, "bob", "same").send(1, "bob's")
	c := must(connect(t, broker).Session().Consumer(bounded(t), client.Queue("q")))
	if first, second := must(c.Receive(bounded(t))), must(c.Receive(bounded(t))); first.ID.Stream == second.ID.Stream {
		t.Errorf("both have the stream %x", first.ID.Stream)
	}
}

func TestARequeueDoesNotSearchAnothersDeadLetters(t *testing.T) {
	t.Parallel()
	shop := tenant("shop", "DLQ")
	shop.Send = patterns("bank")
	broker := securedBroker(t, shop, tenant("bank", "bank", "DLQ"))
	bank := login(t, broker, "bank")
	post(t, bank, client.Queue("bank"), &client.Message{Properties: client.PropertiesOf(map[string]any{"card": "4111"})})
	kill(t, bank, client.Queue("bank"))
	awaitDeadLetters(t, bank, 1)
	if n := must(login(t, broker, "shop").Requeue(bounded(t), deadLetters, "card LIKE '4%'")); n != 0 {
		t.Error("the shop has learnt of a property")
	}
	if n := must(bank.Requeue(bounded(t), deadLetters, "")); n != 1 {
		t.Errorf("the bank requeued %d", n)
	}
}

func TestADeadLetterThatIsRequeuedToWhereItIsStaysItsOwners(t *testing.T) {
	t.Parallel()
	broker := securedBroker(t, tenant("bank", "topic://rates", "DLQ"), tenant("shop", "DLQ"))
	bank, rates := login(t, broker, "bank"), client.Topic("rates")
	// It has no room for the history of a subscription, but for that of a queue.
	crowded := client.Text("rate")
	for crowded.Properties.Len() < codec.MaxProperties-2 {
		crowded.Properties.Set(fmt.Sprint("p", crowded.Properties.Len()), true)
	}
	ok(t, must(bank.Session().Consumer(bounded(t), rates, client.Durable("s"))).Close())
	post(t, bank, rates, crowded)
	kill(t, bank, rates, client.Durable("s"))
	kill(t, bank, deadLetters)
	for ctx := bounded(t); must(bank.Requeue(ctx, deadLetters, "")) == 0; {
		continue
	}
	expectBrowse(t, login(t, broker, "shop"), deadLetters)
	expectBrowse(t, bank, deadLetters, "rate")
}

func TestTheDeadLettersOfATemporaryQueueAreItsMakers(t *testing.T) {
	t.Parallel()
	broker := securedBroker(t, tenant("ann", "DLQ"), tenant("bob", "DLQ"))
	ann := login(t, broker, "ann")
	queue := must(ann.TemporaryQueue(bounded(t)))
	post(t, ann, queue, client.Text("reply"))
	kill(t, ann, queue)
	awaitDeadLetters(t, ann, 1)
	expectBrowse(t, login(t, broker, "bob"), deadLetters)
	expectBrowse(t, ann, deadLetters, "reply")
}
