// Package stomp drives a broker over STOMP 1.2, with the headers of ActiveMQ,
// which Spillway shares, or those of Artemis.
package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	// flightBytes shrinks the default window and prefetch for large messages.
	flightBytes = 16 << 20
	// cleanupTimeout bounds the removal of durable subscriptions.
	cleanupTimeout = 5 * time.Second
)

type broker struct {
	spec    driver.Spec
	sockets driver.Sockets
	host    string // the first that answered
	server  string

	window, prefetch int
	transaction      int  // the most messages in one, or 0 for none
	syncs            bool // on the user's word

	mu       sync.Mutex
	durables []string // the client ids that may have durable subscriptions
	readers  sync.WaitGroup
}

// Open reaches a broker.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &broker{spec: spec}
	if err := b.readOptions(); err != nil {
		return nil, err
	}
	if spec.Exchange != "" || spec.Group != "" {
		return nil, errors.New("STOMP has no exchange or consumer group: name a queue or a topic")
	}
	var errs []error
	for _, b.host = range spec.Address.Hosts {
		c, err := b.connect(ctx, "")
		if err == nil {
			b.server = c.server
			_ = c.request(ctx, nil, stomp.Disconnect) // the login is all that was asked
			c.Close()
			return b, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

func (b *broker) readOptions() error {
	a, fits := b.spec.Address, int(max(flightBytes/max(b.spec.Size, 1), 2))
	var errs [4]error
	b.window, errs[0] = a.Count("window", min(20_000, fits))
	b.prefetch, errs[1] = a.Count("prefetch", min(10_000, fits))
	b.transaction, errs[2] = a.Count("transaction", 0)
	if b.syncs, errs[3] = strconv.ParseBool(cmp.Or(a.Options["syncs"], "false")); errs[3] != nil {
		errs[3] = errors.New("the target parameter syncs must be true or false")
	}
	if !b.persistent() || b.spec.AwaitConfirm {
		b.transaction = 0 // there is no sync to share
	}
	return cmp.Or(a.CheckOptions("prefetch", "syncs", "transaction", "window"), cmp.Or(errs[:]...))
}

func (b *broker) connect(ctx context.Context, clientID string) (*connection, error) {
	return connect(ctx, &b.sockets, b.spec.Address, b.host, clientID)
}

func (b *broker) persistent() bool { return b.spec.Durability != driver.Transient }

func (b *broker) durable() bool { return b.spec.Topic && b.persistent() }

func (b *broker) artemis() bool { return strings.Contains(b.server, "Artemis") }

// destination leaves alone a name that has its prefix. Artemis has none unless
// it is set up to, and is told the routing type instead.
func (b *broker) destination(i int) (name, routingType string) {
	name, prefix, routingType := b.spec.Destinations[i], "/queue/", "ANYCAST"
	if b.spec.Topic {
		prefix, routingType = "/topic/", "MULTICAST"
	}
	switch {
	case b.artemis():
		return name, routingType
	case strings.HasPrefix(name, "/"):
		return name, ""
	}
	return prefix + name, ""
}

func (b *broker) Info() driver.Info {
	info := driver.Info{Version: cmp.Or(strings.Replace(b.server, "/", " ", 1), "an unnamed STOMP broker"), Confirms: true}
	say := func(format string, args ...any) { info.Settings = append(info.Settings, fmt.Sprintf(format, args...)) }
	say("STOMP 1.2, a connection per producer and consumer, persistent:%v", b.persistent())
	switch {
	case b.spec.AwaitConfirm:
		say("each SEND waits for its receipt")
	case b.transaction > 0:
		say("transactions of up to %d messages, one at a time, with a receipt for each COMMIT", b.transaction)
	case b.persistent():
		say("a receipt for each SEND, with up to %d unanswered", b.window)
	default:
		say("a receipt for the last SEND of each write, with up to %d messages unanswered", b.window)
	}
	if b.spec.Acked {
		say("ack:client with a prefetch of %d; one ACK for each read, or quarter of the prefetch", b.prefetch)
	} else {
		say("ack:auto with a prefetch of %d", b.prefetch)
	}
	if b.durable() {
		say("each consumer has durable subscriptions")
	}
	if b.spec.Keyed {
		say("a key is the header JMSXGroupID")
	}
	if b.spec.Existing {
		say("STOMP cannot check that a destination exists, and most brokers make one on first use")
	} else {
		say("STOMP cannot remove a destination: the run's stay on the broker, with any messages left in them")
	}
	if b.spec.Durability == driver.Synced && b.syncs {
		say("the broker syncs before a receipt, as the target's parameter says")
	} else if b.spec.Durability == driver.Synced {
		info.Shortfalls = append(info.Shortfalls, "STOMP does not tell whether a receipt follows a sync; add syncs=true to the target if it does")
	}
	return info
}

func (b *broker) Backlog(context.Context) (int64, bool) { return 0, false }

func (b *broker) Spilled(context.Context) (int64, bool) { return 0, false }

// newClientID returns an id for a consumer, if it needs one.
func (b *broker) newClientID() string {
	if !b.durable() {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.durables = append(b.durables, "load-"+strings.ToLower(rand.Text()[:12]))
	return b.durables[len(b.durables)-1]
}

func (b *broker) Close() error {
	b.sockets.Close()
	b.readers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for _, clientID := range b.durables {
		if err := b.unsubscribe(ctx, clientID); err != nil {
			errs = append(errs, fmt.Errorf("removing the durable subscriptions of the client %s: %w", clientID, err))
		}
	}
	b.durables = nil
	return errors.Join(errs...)
}

// unsubscribe tries again until the broker has seen the consumer's connection close.
func (b *broker) unsubscribe(ctx context.Context, clientID string) error {
	var sockets driver.Sockets
	defer sockets.Close()
	for next := 0; ; {
		c, err := connect(ctx, &sockets, b.spec.Address, b.host, clientID)
		for err == nil && next < len(b.spec.Destinations) {
			id := strconv.Itoa(next)
			if err = c.request(ctx, nil, stomp.Unsubscribe, "id", id, "activemq.subscriptionName", id); err == nil {
				next++
			} else {
				c.Close()
			}
		}
		if err == nil {
			_ = c.request(ctx, nil, stomp.Disconnect) // the subscriptions have gone already
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
