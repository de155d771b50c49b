package spillway_test

import (
	"errors"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestASubscriptionOutlivesTheUsersAndTheirReturn(t *testing.T) {
	t.Parallel()
	news, app, users := client.Topic("news"), client.ClientID("app"), []spillway.User{tenant("ann", "topic://news"), tenant("bob", "topic://news")}
	cfg := securedOnDisk(t, users...)
	broker := start(t, cfg)
	open := func(conn *client.Connection, name string) (*client.Consumer, error) {
		return conn.Session().Consumer(bounded(t), news, client.Durable(name), client.NoLocal())
	}
	ann, bob := login(t, broker, "ann", app), login(t, broker, "bob", app)
	ok(t, errors.Join(must(open(ann, "s")).Close(), must(open(ann, "both")).Close(), must(open(bob, "both")).Close()))
	post(t, bob, news, client.Text("kept"))

	cfg.Users = nil
	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		conn := login(t, broker, "ann", app)
		if _, err := open(conn, "both"); !errors.Is(err, client.ErrInUse) {
			t.Errorf("to open one of two gave %v", err)
		}
		c := must(open(conn, "s"))
		post(t, conn, news, client.Text("own"))
		post(t, connect(t, broker), news, client.Text("next"))
		expectNext(t, c, "kept")
		expectNext(t, c, "next")
		ok(t, c.Close())
		post(t, connect(t, broker), news, client.Text("while away"))

		ok(t, broker.Reload(users, nil))
		ok(t, must(open(login(t, broker, "bob", app), "s")).Close())
		ann := login(t, broker, "ann", app)
		c = must(open(ann, "s"))
		post(t, ann, news, client.Text("own again"))
		post(t, connect(t, broker), news, client.Text("last"))
		expectNext(t, c, "while away")
		expectNext(t, c, "last")
	})
}

func TestAResendIsStoredOnceWhileUsersComeAndGo(t *testing.T) {
	t.Parallel()
	cfg, users := securedOnDisk(t), []spillway.User{tenant("ann", "q")}
	broker := start(t, cfg)
	resend := func(t *testing.T, broker *spillway.Broker, bodies ...string) {
		c := loginOpenWire(t, broker, "ann", "same")
		for i, body := range bodies {
			c.send(int64(i+1), body)
		}
	}
	resend(t, broker, "1")
	ok(t, broker.Reload(users, nil))
	resend(t, broker, "1 again", "2")

	eachRestart(t, broker, cfg, func(t *testing.T, broker *spillway.Broker) {
		resend(t, broker, "1 again", "2 again", "3")
		ok(t, broker.Reload(users, nil))
		resend(t, broker, "1 again", "2 again", "3 again", "4")
		expectBrowse(t, connect(t, broker), client.Queue("q"), "1", "2", "3", "4")
	})
}
