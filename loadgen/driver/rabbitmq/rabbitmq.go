// Package rabbitmq drives RabbitMQ: classic and quorum queues over AMQP 0-9-1,
// and streams over the stream protocol.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	// patience is how long Close waits for one answer.
	patience = 2 * time.Second
	// heldBytes bounds the bodies that one connection has under way.
	heldBytes = 64 << 20
	// keyHeader carries a message's key where it is not the routing key.
	keyHeader = "key"
)

var errClosed = errors.New("the run has let go of RabbitMQ")

// login returns the address's credentials, or RabbitMQ's defaults.
func login(a driver.Address) (user, password, vhost string) {
	vhost = cmp.Or(a.Path, "/")
	if a.User == "" {
		return "guest", cmp.Or(a.Password, "guest"), vhost
	}
	return a.User, a.Password, vhost
}

// firstHost logs in at the first host that lets it, starting from the nth.
func firstHost[T any](ctx context.Context, address driver.Address, n int, dial func(context.Context, driver.Address, string) (*T, error)) (*T, error) {
	var failures []error
	for i := range address.Hosts {
		host := address.Hosts[(n+i)%len(address.Hosts)]
		c, err := dial(ctx, address, host)
		if err == nil {
			return c, nil
		}
		failures = append(failures, fmt.Errorf("at %s: %w", host, err))
	}
	return nil, fmt.Errorf("cannot log in to RabbitMQ %w", errors.Join(failures...))
}

// fitting returns how many of the largest bodies fit in bytes, from 1 to most.
func fitting(spec driver.Spec, bytes int64, most int) int {
	return int(max(1, min(int64(most), bytes/max(spec.Size, 1))))
}

// headers returns the key and headers of a batch's ith message, or nil.
func headers(batch *driver.Batch, i int, withKey bool) map[string]any {
	withKey = withKey && batch.Keys != nil
	if !withKey && batch.Headers == nil {
		return nil
	}
	table := map[string]any{}
	if withKey {
		table[keyHeader] = string(batch.Keys[i])
	}
	if batch.Headers != nil {
		for _, header := range batch.Headers[i] {
			table[header.Name] = header.Value
		}
	}
	return table
}

// within runs call, which takes no context, and abandons it if ctx ends first.
func within(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var errSilent = errors.New("RabbitMQ does not answer")

// patiently is within for the calls of Close.
func patiently(call func() error) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errSilent)
	defer cancel()
	return within(ctx, call)
}

// client names a client library, with the version that is linked in.
func client(name string) string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if strings.HasSuffix(module.Path, "/"+name) {
				return name + " " + module.Version
			}
		}
	}
	return name
}
