package client_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

var allTopics = client.Topic(">")

func inProcess(t *testing.T, test func(*rig), settings ...setting) {
	over(t, []string{"inprocess"}, test, settings)
}

func underOneKey(n int) *client.Message {
	m := numbered(n)
	m.DedupKey = "k"
	return m
}

func TestATopicsDedupKeyHoldsWhileSubscribersComeAndGo(t *testing.T) {
	inProcess(t, func(r *rig) {
		c := r.consumer(r.session(), prices)
		r.send(prices, underOneKey(0))
		r.consumer(r.session(), allTopics)
		r.send(prices, underOneKey(1))
		r.consumer(r.session(), prices, client.Durable("audit"))
		r.send(prices, underOneKey(2))
		r.expectOnly(c, 0)
	})
}

func TestAWildcardKeepsToTheTopicsDedupWindow(t *testing.T) {
	inProcess(t, func(r *rig) {
		c := r.consumer(r.session(), allTopics)
		r.send(prices, underOneKey(0))
		r.expectOnly(c, 0)
		r.send(prices, underOneKey(1))
		r.expectOnly(c, 1)
	}, policy(prices, spillway.Policy{DedupWindow: time.Microsecond}))
}

// Otherwise the next connection would have other terms, and drop the backlog.
func TestADurableNoLocalSubscriptionNeedsAClientID(t *testing.T) {
	inProcess(t, func(r *rig) {
		options := []client.ConsumerOption{client.Durable("audit"), client.NoLocal()}
		if _, err := r.session().Consumer(r.ctx, prices, options...); err == nil || !strings.Contains(err.Error(), "client id") {
			r.Fatalf("got %v, want an error that asks for a client id", err)
		}
		r.consumer(r.connect(client.ClientID("shop")).Session(), prices, options...)
	})
}

func TestAGroupDoesNotMoveWhileItsMessageIsInFlight(t *testing.T) {
	inProcess(t, func(r *rig) {
		const groups = 2000
		messages := series(groups, func(n int, m *client.Message) { m.Group = strconv.Itoa(n) })
		s := r.session(client.ClientAck())
		first := r.consumer(s, orders)
		r.send(orders, messages...)
		r.expect(first, 0, groups, 0)
		r.ok(s.Acknowledge(r.ctx))
		r.send(orders, &client.Message{Body: []byte("0"), Group: "0"})
		r.expectOnly(first, 0)

		second := r.consumer(r.session(), orders)
		r.send(orders, &client.Message{Body: []byte("1"), Group: "0"})
		r.expectOnly(second)
		r.expectOnly(first, 1)
	})
}

// copies are the ways to a new data directory. Each stops the broker.
var copies = map[string]func(r *rig, into string){
	"backup": func(r *rig, into string) {
		r.ok(r.broker.Backup(r.ctx, into))
		r.ok(r.broker.Close())
	},
	"repair": func(r *rig, into string) {
		_, err := spillway.Repair(r.ctx, r.crashImage(), into)
		r.ok(err)
	},
}

// crashImage copies the directory of a broker that is idle, and then stops that.
func (r *rig) crashImage() string {
	image := filepath.Join(r.TempDir(), "image")
	r.ok(os.CopyFS(image, os.DirFS(r.config.DataDir)))
	r.ok(r.broker.Close())
	return image
}

func (r *rig) leaveSubscription(to client.Destination, options ...client.ConsumerOption) {
	conn := r.connect()
	r.consumer(conn.Session(), to, options...)
	r.ok(conn.Close())
}

func TestACopyKeepsSubscriptionsAndKeysButNoOpenTransaction(t *testing.T) {
	for name, copyTo := range copies {
		t.Run(name, func(t *testing.T) {
			inProcess(t, func(r *rig) {
				odd := []client.ConsumerOption{client.Durable("odd"), client.Selector("n = 1 OR n = 3")}
				r.leaveSubscription(prices, odd...)
				r.leaveSubscription(allTopics, client.Durable("all"))
				r.send(prices, series(2, withProperty)...)
				r.restart()
				r.ok(r.producer(r.session(client.Transacted()), prices).Send(r.ctx, numbered(9)))
				r.send(prices, series(4, withProperty)[2:]...)
				r.send(orders, underOneKey(0))

				into := filepath.Join(r.TempDir(), "copy")
				copyTo(r, into)
				r.config.DataDir = into
				r.start()
				r.expectOnly(r.consumer(r.session(), prices, odd...), 1, 3)
				r.expectOnly(r.consumer(r.session(), allTopics, client.Durable("all")), 0, 1, 2, 3)
				r.send(orders, underOneKey(1))
				r.expectOnly(r.consumer(r.session(), orders), 0)
			})
		})
	}
}

func TestARepairWithoutAManifestKeepsTheJournalsSubscriptions(t *testing.T) {
	inProcess(t, func(r *rig) {
		r.leaveSubscription(prices, client.Durable("audit"))
		one := []client.ConsumerOption{client.Durable("one"), client.Selector("n = 1")}
		r.leaveSubscription(prices, one...)
		r.send(prices, series(3, withProperty)...)
		image := r.crashImage()
		manifests, _ := filepath.Glob(filepath.Join(image, "manifest*"))
		if len(manifests) == 0 {
			r.Fatal("there is no manifest to damage")
		}
		for _, path := range manifests {
			r.ok(os.WriteFile(path, []byte("damaged"), 0o600))
		}
		r.config.DataDir = filepath.Join(r.TempDir(), "copy")
		_, err := spillway.Repair(r.ctx, image, r.config.DataDir)
		r.ok(err)
		r.start()
		r.expectOnly(r.consumer(r.session(), prices, client.Durable("audit")), 0, 1, 2)
		r.expectOnly(r.consumer(r.session(), prices, one...), 1)
	})
}
