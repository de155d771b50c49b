package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// streamBroker is a run on streams.
type streamBroker struct {
	spec             driver.Spec
	window, subEntry int
	control          *stream.Environment
	version          string
	release          func() // closes control, once

	// streams has each destination's partitions. Every reader of a stream gets
	// all of it, so consumers compete by having a partition each.
	streams [][]string

	alive context.Context
	end   context.CancelCauseFunc

	mu           sync.Mutex
	environments []*stream.Environment // of the producers and consumers
	consumers    int
	made         []string
}

// OpenStream reaches RabbitMQ over the stream protocol. It takes the options
// window (unconfirmed messages) and sub-entry (messages stored as one entry).
func OpenStream(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &streamBroker{spec: spec}
	if err := b.configure(); err != nil {
		return nil, err
	}
	b.alive, b.end = context.WithCancelCause(context.Background())
	var err error
	if b.control, err = firstHost(ctx, b.spec.Address, 0, dialStream); err != nil {
		return nil, err
	}
	b.release = sync.OnceFunc(func() { go b.control.Close() }) // it may wait for the broker
	b.version = "RabbitMQ " + serverVersion(b.control)
	for _, partitions := range b.streams {
		for _, name := range partitions {
			if err := within(ctx, func() error { return b.prepare(name) }); err != nil {
				return nil, errors.Join(fmt.Errorf("stream %q: %w", name, err), b.Close())
			}
		}
	}
	return b, nil
}

func (b *streamBroker) configure() error {
	spec, address := b.spec, b.spec.Address
	var badWindow, badSubEntry error
	b.window, badWindow = windowSize(spec, 20000)
	// An entry must fit in a frame of 1 MiB, with its headers.
	b.subEntry, badSubEntry = address.Count("sub-entry", fitting(spec, 256<<10, 100))
	if err := errors.Join(address.CheckOptions("window", "sub-entry"), badWindow, badSubEntry); err != nil {
		return err
	}
	competing := !spec.Topic && spec.Consumers > 1
	switch {
	case b.subEntry > frameMessages:
		return fmt.Errorf("the target parameter sub-entry can be %d at most", frameMessages)
	case spec.Size > largestStreamBody:
		return fmt.Errorf("a stream's frames have room for bodies of %d bytes, not %d", largestStreamBody, spec.Size)
	case spec.Exchange != "":
		return errors.New("the stream protocol has no exchanges; publish through one over AMQP")
	case spec.Existing && competing:
		return errors.New("every consumer of an existing stream gets all of it: use one consumer, or a topic")
	}
	for _, name := range spec.Destinations {
		partitions := []string{name}
		for i := 1; competing && i < spec.Consumers; i++ {
			partitions = append(partitions, fmt.Sprintf("%s.%d", name, i))
		}
		b.streams = append(b.streams, partitions)
	}
	return nil
}

// attach gives a producer or consumer connections of its own.
func (b *streamBroker) attach(ctx context.Context, use func(*stream.Environment) error) error {
	environment, err := firstHost(ctx, b.spec.Address, 0, dialStream)
	if err != nil {
		return err
	}
	return within(ctx, func() error {
		err := use(environment)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.alive.Err() != nil {
			go environment.Close()
			return errClosed
		}
		b.environments = append(b.environments, environment)
		return err
	})
}

func (b *streamBroker) prepare(name string) error {
	switch {
	case b.spec.Existing:
		_, err := b.control.StreamMetaData(name)
		return err
	case b.spec.DryRun:
		return nil
	}
	b.mu.Lock()
	b.made = append(b.made, name) // first, since Open may be interrupted
	b.mu.Unlock()
	return b.control.DeclareStream(name, stream.NewStreamOptions())
}

func (b *streamBroker) Info() driver.Info {
	info := driver.Info{
		Version:  b.version,
		Confirms: true,
		Settings: []string{
			client("rabbitmq-stream-go-client"),
			fmt.Sprintf("up to %d messages in a frame and %d in a sub-entry, uncompressed, sent without delay", frameMessages, b.subEntry),
			fmt.Sprintf("publisher confirms, %d outstanding at most", b.window),
			fmt.Sprintf("%d chunks of credit", credits),
		},
	}
	if len(b.streams) > 0 && len(b.streams[0]) > 1 {
		info.Unordered = true
		info.Settings = append(info.Settings, fmt.Sprintf("%d streams for each destination, one for each consumer", len(b.streams[0])))
	}
	switch {
	case b.storesOffsets():
		info.Settings = append(info.Settings, fmt.Sprintf("offsets stored every %d messages or %v", offsetEvery, offsetDelay))
	case b.spec.Acked && b.spec.Consumers > 0:
		info.Shortfalls = append(info.Shortfalls, "consumers store no offsets in an existing stream without a group")
	}
	switch b.spec.Durability {
	case driver.Synced:
		info.Shortfalls = append(info.Shortfalls, "streams do not sync before confirming")
	case driver.Transient:
		info.Shortfalls = append(info.Shortfalls, "streams write every message to a file, which is more than was asked")
	}
	return info
}

// Backlog is unknown: the protocol tells where a stream's last chunk starts, but not where it ends.
func (*streamBroker) Backlog(context.Context) (int64, bool) { return 0, false }

func (*streamBroker) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *streamBroker) Close() error {
	b.end(errClosed)
	b.mu.Lock()
	environments, made := b.environments, b.made
	b.environments, b.made = nil, nil
	b.mu.Unlock()
	var closing sync.WaitGroup
	for _, environment := range environments {
		closing.Go(func() { _ = patiently(environment.Close) })
	}
	closing.Wait()
	defer b.release()
	for _, name := range made {
		if err := patiently(func() error { return b.control.DeleteStream(name) }); err != nil && !errors.Is(err, stream.StreamDoesNotExist) {
			return fmt.Errorf("the run's streams may be left on RabbitMQ: %w", err)
		}
	}
	return nil
}

// watchStream calls fail with the reason once a producer or consumer has closed.
func watchStream(closed stream.ChannelClose, fail func(error)) {
	go func() {
		event := <-closed
		fail(fmt.Errorf("RabbitMQ ended the use of stream %q: %s", event.StreamName, event.Reason))
	}()
}
