// Package kafka drives Apache Kafka through franz-go. A destination is a topic.
// A queue's consumers share one group, and a topic's have a group each.
package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	leaveTimeout  = time.Second     // for the last commit, and for leaving a group
	removeTimeout = 3 * time.Second // for deleting the run's topics and groups
	pollInterval  = 20 * time.Millisecond
)

var errClosed = errors.New("the connection to Kafka is closed")

type broker struct {
	spec driver.Spec
	settings
	info driver.Info

	admin       *kadm.Client
	stopAdmin   context.CancelFunc
	life        context.Context // of the producers' and consumers' clients
	end         context.CancelFunc
	created     []string     // the topics to remove
	origin      kadm.Offsets // where the topics ended when the run began
	groupPrefix string
	close       func() error

	mu      sync.Mutex
	closed  bool
	clients []*kgo.Client
	groups  []*group
}

// Open connects to a Kafka cluster, and makes or checks the run's topics.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	s, err := newSettings(spec)
	if err != nil {
		return nil, err
	}
	adminLife, stopAdmin := context.WithCancel(context.Background())
	client, err := kgo.NewClient(append(s.connection(spec.Address), kgo.WithContext(adminLife))...)
	if err != nil {
		stopAdmin()
		return nil, err
	}
	b := &broker{spec: spec, settings: s, admin: kadm.NewClient(client), stopAdmin: stopAdmin, groupPrefix: "spillway-load-" + rand.Text()[:10]}
	b.life, b.end = context.WithCancel(context.Background())
	b.close = sync.OnceValue(b.release)

	// The client's handshake heeds only its own context.
	connected := context.AfterFunc(ctx, stopAdmin)
	err = client.Ping(ctx)
	if !connected() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to Kafka: %w", err), b.Close())
	}
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *broker) Info() driver.Info { return b.info }

func (b *broker) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *broker) Close() error { return b.close() }

// connect returns a client that Close closes.
func (b *broker) connect(opts ...kgo.Opt) (*kgo.Client, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errClosed
	}
	client, err := kgo.NewClient(slices.Concat(b.connection(b.spec.Address), opts, []kgo.Opt{kgo.WithContext(b.life)})...)
	if err == nil {
		b.clients = append(b.clients, client)
	}
	return client, err
}

func (b *broker) release() error {
	b.mu.Lock()
	b.closed = true
	clients, groups := b.clients, b.groups
	b.mu.Unlock()

	// Only an empty group can be deleted, and the user's should not wait for members that are gone.
	leaving, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(func() {
			client.AllowRebalance()
			_ = client.LeaveGroupContext(leaving) // the broker drops a silent member by itself
		})
	}
	all.Wait()
	b.end()
	for _, client := range clients {
		all.Go(client.CloseAllowingRebalance)
	}
	all.Wait()

	defer b.admin.Close()
	defer b.stopAdmin()
	defer time.AfterFunc(removeTimeout, b.stopAdmin).Stop()
	b.removeGroups(groups)
	return b.removeTopics()
}

// poll calls ready until it returns nil. If ctx ends first, it gives ready's last reason.
func poll(ctx context.Context, ready func() error) error {
	for {
		err := ready()
		if err == nil || permanent(err) {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}
