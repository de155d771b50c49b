package spillway_test

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

const secret = "s3cret: ü"

func userWith(name string, u spillway.User) spillway.User {
	u.Name, u.PasswordHash = name, string(must(bcrypt.GenerateFromPassword([]byte(secret), bcrypt.MinCost)))
	return u
}

func securedBroker(t *testing.T, users ...spillway.User) *spillway.Broker {
	free := []string{"127.0.0.1:0"}
	return start(t, spillway.Config{
		InMemory: true, Listen: free, OpenWire: free, STOMP: free, HTTP: free, Users: users, Logger: slog.New(slog.DiscardHandler),
	})
}

// attempt is one thing that a user tries, on a connection of its own.
type attempt struct{ user, password, verb, queue string }

var errUnspoken = errors.New("the protocol has no such thing")

// doors has each protocol's way to make an attempt, in the order of the broker's URLs.
var doors = []struct {
	name string
	try  func(*testing.T, *url.URL, attempt) error
}{{"native", tryNative}, {"openwire", tryOpenWire}, {"stomp", trySTOMP}, {"http", tryHTTP}}

func tryNative(t *testing.T, at *url.URL, a attempt) error {
	ctx, queue := bounded(t), client.Queue(a.queue)
	if strings.Contains(a.queue, ",") {
		return errUnspoken
	}
	conn, err := client.Dial(ctx, at.String(), client.Login(a.user, a.password))
	if err != nil {
		return err
	}
	defer conn.Close()
	switch a.verb {
	case "send":
		_, err = conn.Session().Producer(ctx, queue)
	case "receive":
		_, err = conn.Session().Consumer(ctx, queue)
	case "browse":
		for _, err = range conn.Browse(ctx, queue) {
			break
		}
	case "purge":
		_, err = conn.Purge(ctx, queue)
	case "requeue":
		_, err = conn.Requeue(ctx, queue, "")
	case "delete":
		err = conn.Delete(ctx, queue)
	}
	return err
}

func dialRaw(t *testing.T, at *url.URL) net.Conn {
	conn := must(net.Dial("tcp", at.Host))
	ok(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func tryOpenWire(t *testing.T, at *url.URL, a attempt) error {
	id, queue := []byte(rand.Text()), openwire.Destination{Name: []byte(a.queue)}
	producer := openwire.ProducerID{Connection: id}
	command, spoken := map[string]openwire.Command{
		"send":    {Type: openwire.TypeMessage, Message: openwire.Message{Producer: producer, ID: openwire.MessageID{Present: true, Producer: producer}, Destination: queue}},
		"receive": {Type: openwire.TypeConsumerInfo, Consumer: openwire.ConsumerInfo{ID: openwire.ConsumerID{Connection: id}, Destination: queue}},
		"browse":  {Type: openwire.TypeConsumerInfo, Consumer: openwire.ConsumerInfo{ID: openwire.ConsumerID{Connection: id}, Destination: queue, Browser: true}},
		"delete":  {Type: openwire.TypeDestinationInfo, Destination: openwire.DestinationInfo{Connection: id, Destination: queue, Remove: true}},
	}[a.verb]
	if !spoken {
		return errUnspoken
	}
	conn := dialRaw(t, at)
	defer conn.Close()
	must(conn.Write(openwire.AppendWireFormatInfo(nil, &openwire.WireFormatInfo{Version: openwire.MaxVersion})))
	login := openwire.Command{Type: openwire.TypeConnectionInfo, Connection: openwire.ConnectionInfo{ID: id, User: []byte(a.user), Password: []byte(a.password)}}
	for _, c := range []openwire.Command{login, command} {
		c.ResponseRequired = true
		must(conn.Write(openwiretest.Frame(&c, openwire.MaxVersion)))
		for got := new(openwire.Command); got.Type != openwire.TypeResponse; {
			if got = must(openwiretest.Read(conn, openwire.MaxVersion)); got.Type != openwire.TypeExceptionResponse {
				continue
			}
			if e := got.Response.Exception; string(e.Class) == "java.lang.SecurityException" {
				return refusalIn(string(e.Message))
			}
			return errors.New(string(got.Response.Exception.Message))
		}
	}
	return nil
}

// refusalIn is for a protocol that gives only a text.
func refusalIn(text string) error {
	switch {
	case strings.Contains(text, "may not"):
		return client.ErrDenied
	case strings.Contains(text, "password"):
		return client.ErrLogin
	}
	return errors.New(text)
}

func trySTOMP(t *testing.T, at *url.URL, a attempt) error {
	frame, spoken := map[string]string{"send": "SEND\n", "receive": "SUBSCRIBE\nid:1\nack:client\n", "browse": "SUBSCRIBE\nid:1\nbrowser:true\n"}[a.verb]
	if !spoken {
		return errUnspoken
	}
	conn := dialRaw(t, at)
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s\n\n\x00%sdestination:%s\nreceipt:1\n\n\x00", a.user, a.password, frame, a.queue)
	for in := bufio.NewReader(conn); ; {
		if got := strings.TrimSpace(must(in.ReadString(0))); strings.HasPrefix(got, "RECEIPT") {
			return nil
		} else if strings.HasPrefix(got, "ERROR") {
			return refusalIn(got)
		}
	}
}

func tryHTTP(t *testing.T, at *url.URL, a attempt) error {
	route, spoken := httpRoutes[a.verb]
	if !spoken || strings.ContainsAny(a.queue, ",*>") {
		return errUnspoken
	}
	method, path, _ := strings.Cut(route, " ")
	r := must(http.NewRequestWithContext(bounded(t), method, at.String()+"/api/v1/"+path+"?name="+url.QueryEscape(a.queue), strings.NewReader(map[string]string{"send": "x"}[a.verb])))
	if r.Close = true; a.user != "" {
		r.SetBasicAuth(a.user, a.password)
	}
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil
	}
	refusals := map[int]error{http.StatusUnauthorized: client.ErrLogin, http.StatusForbidden: client.ErrDenied}
	return cmp.Or(refusals[response.StatusCode], errors.New(string(must(io.ReadAll(response.Body)))))
}

var httpRoutes = map[string]string{
	"send": "POST messages", "browse": "GET messages", "purge": "POST purge", "requeue": "POST requeue", "delete": "DELETE destination",
}

func TestEachRightOnEachProtocol(t *testing.T) {
	t.Parallel()
	shop := []client.Destination{client.Queue("shop.*"), client.Topic(">")}
	broker := securedBroker(t, userWith("none", spillway.User{}), userWith("admin", spillway.User{Admin: true}),
		userWith("send", spillway.User{Send: shop}), userWith("receive", spillway.User{Receive: shop}), userWith("manage", spillway.User{Manage: shop}))
	host, made := must(broker.Connect(bounded(t))), 0
	defer host.Close()
	for i, door := range doors {
		for _, test := range []struct{ verb, queue, right string }{
			{"send", "shop.N", "send"}, {"receive", "shop.N", "receive"}, {"browse", "shop.N", "receive"},
			{"purge", "shop.N", "manage"}, {"delete", "shop.N", "manage"}, {"requeue", "shop.N", "manage"},
			{"send", "bank.N", "admin"}, {"receive", "bank.N", "admin"}, {"browse", "bank.N", "admin"},
			{"purge", "bank.N", "admin"}, {"delete", "bank.N", "admin"}, {"requeue", "bank.N", "admin"},
			{"send", "shop.N,shop.b", "send"}, {"send", "shop.N,bank.b", "admin"}, {"receive", "shop.N,bank.b", "admin"},
			{"receive", "shop.*", "receive"}, {"receive", "shop.>", "admin"}, {"receive", "*.b", "admin"},
		} {
			for _, user := range []string{"none", "send", "receive", "manage", "admin"} {
				made++
				queue := strings.Replace(test.queue, "N", fmt.Sprint(made), 1)
				if strings.HasSuffix(test.queue, "N") {
					ok(t, must(host.Session().Producer(bounded(t), client.Queue(queue))).Close())
				}
				want := client.ErrDenied
				if user == test.right || user == "admin" {
					want = nil
				}
				err := door.try(t, must(url.Parse(broker.URLs()[i])), attempt{user, secret, test.verb, queue})
				// A wildcard's connection may still be closing, which is no matter of rights.
				if inUse := err != nil && want == nil && strings.Contains(err.Error(), "is in use"); !errors.Is(err, want) && !errors.Is(err, errUnspoken) && !inUse {
					t.Errorf("%s: %s %s as %q gave %v, want %v", door.name, test.verb, queue, user, err, want)
				}
			}
		}
	}
}

func TestWithUsersNothingElseLogsIn(t *testing.T) {
	t.Parallel()
	open, secured := securedBroker(t), securedBroker(t, userWith("ops", spillway.User{Admin: true}))
	for i, door := range doors {
		t.Run(door.name, func(t *testing.T) {
			t.Parallel()
			for _, login := range [][2]string{{"", ""}, {"admin" + door.name, "admin"}, {"ops", secret + "x"}} {
				a := attempt{login[0], login[1], "browse", "q"}
				if err := door.try(t, must(url.Parse(secured.URLs()[i])), a); !errors.Is(err, client.ErrLogin) {
					t.Errorf("%q got %v", login, err)
				}
				if err := door.try(t, must(url.Parse(open.URLs()[i])), a); errors.Is(err, client.ErrLogin) {
					t.Errorf("without users, %q got %v", login, err)
				}
			}
		})
	}
	_ = refused(t, spillway.Config{InMemory: true, Line: []string{"127.0.0.1:0"}, Users: []spillway.User{userWith("ops", spillway.User{})}})
}

func TestAUserReachesNothingOfAnothersByASideDoor(t *testing.T) {
	t.Parallel()
	ctx, salaries, own := bounded(t), client.Topic("salaries"), []client.Destination{client.Topic("own"), deadLetters}
	broker := securedBroker(t, userWith("hr", spillway.User{Admin: true}), userWith("intern", spillway.User{Send: own, Receive: own, Manage: own}))
	hr := must(client.Dial(ctx, broker.URLs()[0], client.Login("hr", secret), client.ClientID("app")))
	ok(t, must(hr.Session().Consumer(ctx, salaries, client.Durable("audit"))).Close())
	ok(t, hr.Close())

	intern := must(client.Dial(ctx, broker.URLs()[0], client.Login("intern", secret), client.ClientID("app")))
	defer intern.Close()
	ok(t, must(intern.Session().Consumer(ctx, own[0], client.Durable("audit"))).Close())
	ok(t, intern.Unsubscribe(ctx, "audit"))
	if err := intern.Unsubscribe(ctx, "audit"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("to end another's subscription gave %v", err)
	}
	ok(t, login(t, broker, "hr", client.ClientID("app")).Unsubscribe(ctx, "audit"))
	expectDenied(t, "a backup", intern.Backup(ctx, io.Discard))
	forged := &client.Message{Properties: client.PropertiesOf(map[string]any{codec.PropertyOriginalDestination: "queue://payments"})}
	ok(t, must(intern.Session().Producer(ctx, deadLetters)).Send(ctx, forged))
	if n := must(intern.Requeue(ctx, deadLetters, "")); n != 0 {
		t.Error("a forged dead letter was requeued")
	}
	if all := must(intern.Destinations(ctx)); slices.ContainsFunc(all, func(d client.DestinationInfo) bool { return !slices.Contains(own, d.Destination) }) {
		t.Errorf("it sees %v", all)
	}
}

func TestAReloadDisconnectsOnlyWhoeverLosesSomething(t *testing.T) {
	t.Parallel()
	ctx, broker := bounded(t), securedBroker(t)
	dial := func(user string) *client.Connection {
		conn := must(client.Dial(ctx, broker.URLs()[0], client.Login(user, secret), client.ReconnectFor(0)))
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	expectEnd := func(conn *client.Connection) {
		t.Helper()
		select {
		case <-conn.Done():
		case <-ctx.Done():
			t.Fatal("it is still connected")
		}
	}
	anonymous := dial("anyone")
	gainer, loser := userWith("gainer", spillway.User{}), userWith("loser", spillway.User{Send: []client.Destination{orders}})
	ok(t, broker.Reload([]spillway.User{gainer, loser}, nil))
	expectEnd(anonymous)

	gaining, losing := dial("gainer"), dial("loser")
	gainer.Send, loser.Send = loser.Send, nil
	ok(t, broker.Reload([]spillway.User{gainer, loser}, nil))
	expectEnd(losing)
	ok(t, must(gaining.Session().Producer(ctx, orders)).Send(ctx, client.Text("x")))

	if err := broker.Reload([]spillway.User{{Name: "gainer", PasswordHash: secret}}, nil); err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("a password in place of its hash gave %v", err)
	}
	must(gaining.Stats(ctx))
}

func TestLimitsOnConnectionsDestinationsAndLogins(t *testing.T) {
	t.Parallel()
	ctx, free := bounded(t), []string{"127.0.0.1:0"}
	broker := start(t, spillway.Config{InMemory: true, Listen: free, MaxConnections: 1, MaxDestinations: 1, Logger: slog.New(slog.DiscardHandler)})
	conn := must(client.Dial(ctx, broker.URLs()[0]))
	defer conn.Close()
	must(conn.Session().Producer(ctx, orders))
	_, connection := client.Dial(ctx, broker.URLs()[0])
	_, queue := conn.Session().Producer(ctx, client.Queue("more"))
	_, temporary := conn.TemporaryQueue(ctx)
	for _, err := range []error{connection, queue, temporary} {
		if !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), "limit of 1") {
			t.Errorf("got %v", err)
		}
	}

	for cause, test := range map[string]struct {
		timeout time.Duration
		input   string
	}{"did not log in": {time.Millisecond, ""}, "before it logged in": {time.Hour, strings.Repeat("\n", 100<<10)}} {
		broker := start(t, spillway.Config{InMemory: true, STOMP: free, LoginTimeout: test.timeout, Logger: slog.New(slog.DiscardHandler)})
		raw := dialRaw(t, must(url.Parse(broker.URLs()[0])))
		must(io.WriteString(raw, test.input))
		if got := string(must(io.ReadAll(raw))); !strings.Contains(got, cause) {
			t.Errorf("got %q, want %q", got, cause)
		}
		ok(t, raw.Close())
	}
}
