package spillway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// durable reports whether the run makes a durable subscription for each
// consumer, without which a topic stores nothing.
func (b *broker) durable() bool {
	return b.spec.Topic && !b.spec.Existing && b.spec.Durability != driver.Transient
}

func subscription(topic client.Destination, consumer int) string {
	return fmt.Sprint(topic.Name, "-", consumer)
}

func (b *broker) prepareDestinations(ctx context.Context) error {
	for _, name := range b.spec.Destinations {
		d := client.Queue(name)
		if b.spec.Topic {
			d = client.Topic(name)
		}
		if err := d.Validate(); err != nil {
			return err
		}
		b.destinations = append(b.destinations, d)
	}
	switch {
	case b.spec.Group != "" && (!b.spec.Topic || b.spec.Consumers > 0):
		// Joining with another selector would replace the subscription.
		return errors.New("on Spillway a group names a topic's subscription, whose backlog is read: it needs a topic and no consumers")
	case b.spec.Existing:
		_, err := b.backlog(ctx)
		return err
	}
	for _, d := range b.destinations {
		// The name is new, so this only shows whether the run could clear up after itself.
		if err := b.control.Delete(ctx, d); errors.Is(err, client.ErrDenied) {
			return fmt.Errorf("%w; a run needs that right to remove what it makes", err)
		}
	}
	if b.spec.DryRun {
		return nil
	}
	session := b.control.Session()
	for _, d := range b.destinations {
		b.made = append(b.made, d)
		if _, err := session.Producer(ctx, d); err != nil {
			return err
		}
		for i := 0; b.durable() && i < b.spec.Consumers; i++ {
			if _, err := session.Consumer(ctx, d, client.Durable(subscription(d, i))); err != nil {
				return err
			}
		}
	}
	return session.Close()
}

func (b *broker) Backlog(ctx context.Context) (int64, bool) {
	total, err := b.backlog(ctx)
	return total, err == nil
}

func (b *broker) backlog(ctx context.Context) (total int64, err error) {
	all, err := b.control.Destinations(ctx)
	if err != nil {
		return 0, err
	}
	known := make(map[client.Destination]*client.DestinationInfo, len(all))
	for i := range all {
		known[all[i].Destination] = &all[i]
	}
	for _, d := range b.destinations {
		info := known[d]
		if info == nil {
			return 0, fmt.Errorf("the broker has no %v", d)
		}
		if b.spec.Group == "" {
			total += info.Backlog
			continue
		}
		i := slices.IndexFunc(info.Subscriptions, func(s client.SubscriptionInfo) bool { return s.Name == b.spec.Group })
		if i < 0 {
			return 0, fmt.Errorf("%v has no subscription %q", d, b.spec.Group)
		}
		total += info.Subscriptions[i].Backlog
	}
	return total, nil
}

func (b *broker) removeDestinations() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// The broker may not yet have seen that a connection has gone.
	remove := func(try func() error) error {
		err := try()
		for ; errors.Is(err, client.ErrInUse) && ctx.Err() == nil; err = try() {
			time.Sleep(10 * time.Millisecond)
		}
		if errors.Is(err, client.ErrNotFound) {
			return nil
		}
		return err
	}
	for ; len(b.made) > 0; b.made = b.made[1:] {
		d := b.made[0]
		var err error
		for i := 0; b.durable() && i < b.spec.Consumers && err == nil; i++ {
			err = remove(func() error { return b.control.Unsubscribe(ctx, subscription(d, i)) })
		}
		if err == nil {
			err = remove(func() error { return b.control.Delete(ctx, d) })
		}
		if err != nil {
			return fmt.Errorf("%d of the run's destinations may remain, from %v on: %w", len(b.made), d, err)
		}
	}
	return nil
}
