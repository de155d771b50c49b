package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// queueBroker is a run on classic or quorum queues.
type queueBroker struct {
	spec             driver.Spec
	kind             string // of queue
	window, prefetch int
	control          *connection
	members          string // what the management API says of the queues

	// queues has those that hold each destination's messages: one, or one for each subscriber.
	queues [][]string

	alive context.Context
	end   context.CancelCauseFunc

	mu          sync.Mutex
	connections []*connection
	consumers   int
	removals    []func(*amqp.Channel) error // of what the run has made
}

// Open reaches RabbitMQ over AMQP 0-9-1. It takes the options queue (classic or
// quorum), window (unconfirmed messages), prefetch and monitor (the management API).
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &queueBroker{spec: spec}
	if err := b.configure(); err != nil {
		return nil, err
	}
	b.alive, b.end = context.WithCancelCause(context.Background())
	var err error
	if b.control, err = b.connect(ctx); err != nil {
		return nil, err
	}
	switch {
	case spec.Existing:
		err = within(ctx, b.check)
	case !spec.DryRun:
		err = within(ctx, func() error { return b.control.briefly(b.declare) })
	}
	if err == nil && (spec.Existing || !spec.DryRun) {
		b.members, err = readMembers(ctx, spec.Address, slices.Concat(b.queues...))
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *queueBroker) configure() error {
	spec, address := b.spec, b.spec.Address
	var badWindow, badPrefetch error
	b.window, badWindow = windowSize(spec, 4096)
	b.prefetch, badPrefetch = address.Count("prefetch", fitting(spec, heldBytes, 2000))
	if err := errors.Join(address.CheckOptions("queue", "window", "prefetch", "monitor"), badWindow, badPrefetch); err != nil {
		return err
	}
	kind, given := address.Options["queue"]
	switch {
	case b.prefetch > 65535:
		return errors.New("the target parameter prefetch can be 65535 at most")
	case spec.Existing && spec.Topic && spec.Consumers > 1:
		return errors.New("the consumers of an existing RabbitMQ queue compete, so it cannot serve as a topic")
	case given && kind != amqp.QueueTypeClassic && kind != amqp.QueueTypeQuorum:
		return errors.New("the target parameter queue must be classic or quorum")
	case given:
		b.kind = kind
	case spec.Durability == driver.Synced:
		b.kind = amqp.QueueTypeQuorum
	default:
		b.kind = amqp.QueueTypeClassic
	}

	if spec.Existing && spec.Exchange != "" && spec.Group != "" {
		b.queues = [][]string{{spec.Group}}
		return nil
	}
	for _, name := range spec.Destinations {
		queues := []string{name}
		if b.fansOut() {
			queues = nil
			for i := range spec.Consumers {
				queues = append(queues, fmt.Sprintf("%s.%d", name, i))
			}
		}
		b.queues = append(b.queues, queues)
	}
	return nil
}

// fansOut reports whether each destination is an exchange of the run's own.
func (b *queueBroker) fansOut() bool { return b.spec.Topic && !b.spec.Existing }

func (b *queueBroker) connect(ctx context.Context) (*connection, error) {
	b.mu.Lock()
	n := len(b.connections)
	b.mu.Unlock()
	c, err := firstHost(ctx, b.spec.Address, n, dial)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive.Err() != nil {
		_ = c.socket.Close()
		return nil, errClosed
	}
	b.connections = append(b.connections, c)
	return c, nil
}

// check makes sure that the user's exchange and queues are there.
func (b *queueBroker) check() error {
	if b.spec.Exchange != "" {
		if err := b.control.briefly(func(channel *amqp.Channel) error {
			return channel.ExchangeDeclarePassive(b.spec.Exchange, "", false, false, false, false, nil)
		}); err != nil {
			return fmt.Errorf("exchange %q: %w", b.spec.Exchange, err)
		}
		if b.spec.Consumers == 0 && b.spec.Group == "" {
			return nil // the destinations may be routing keys and nothing more
		}
	}
	_, err := b.ready()
	return err
}

func (b *queueBroker) declare(channel *amqp.Channel) error {
	for i, name := range b.spec.Destinations {
		if b.fansOut() {
			b.onClose(func(channel *amqp.Channel) error { return channel.ExchangeDelete(name, false, false) })
			if err := channel.ExchangeDeclare(name, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
				return b.refused(name, err)
			}
		}
		for _, queue := range b.queues[i] {
			b.onClose(func(channel *amqp.Channel) error {
				_, err := channel.QueueDelete(queue, false, false, false)
				return err
			})
			if _, err := channel.QueueDeclare(queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: b.kind}); err != nil {
				return b.refused(queue, err)
			}
			if b.fansOut() {
				if err := channel.QueueBind(queue, "", name, false, nil); err != nil {
					return fmt.Errorf("binding %q: %w", queue, err)
				}
			}
		}
	}
	return nil
}

// onClose comes before each declaration, which may succeed after Open has been interrupted.
func (b *queueBroker) onClose(remove func(*amqp.Channel) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removals = append(b.removals, remove)
}

// refused takes back the last onClose: what the run did not make is not its to remove.
func (b *queueBroker) refused(name string, err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if reason, ok := errors.AsType[*amqp.Error](err); ok && reason.Server && len(b.removals) > 0 {
		b.removals = b.removals[:len(b.removals)-1]
	}
	return fmt.Errorf("declaring %q: %w", name, err)
}

// persistent reports whether messages are marked so.
func (b *queueBroker) persistent() bool { return b.spec.Durability != driver.Transient }

// ackEvery is how many messages one acknowledgement covers at most.
func (b *queueBroker) ackEvery() int { return max(1, b.prefetch/10) }

func (b *queueBroker) Info() driver.Info {
	queues, messages, acks := "durable "+b.kind+" queues", "transient messages", "automatic acknowledgement"
	switch {
	case b.spec.Existing:
		queues = "existing queues"
	case b.fansOut():
		queues += ", one for each subscriber, on a fanout exchange"
	}
	if b.persistent() {
		messages = "persistent messages"
	}
	if b.spec.Acked {
		acks = fmt.Sprintf("prefetch %d, one acknowledgement for every %d messages or %v", b.prefetch, b.ackEvery(), ackDelay)
	}
	info := driver.Info{
		Version:  fmt.Sprint("RabbitMQ ", b.control.Properties["version"]),
		Confirms: true,
		Settings: []string{client("amqp091-go"), queues, messages, fmt.Sprintf("publisher confirms, %d outstanding at most", b.window), acks},
	}
	if b.members != "" {
		info.Settings = append(info.Settings, b.members)
	}
	synced := b.spec.Durability == driver.Synced
	switch {
	case b.spec.Existing && synced && b.spec.Address.Options["queue"] == "":
		info.Shortfalls = []string{"only quorum queues sync before confirming, and AMQP does not tell an existing queue's type"}
	case synced && b.kind == amqp.QueueTypeClassic:
		info.Shortfalls = []string{"classic queues do not sync before confirming"}
	case !synced && b.kind == amqp.QueueTypeQuorum:
		info.Shortfalls = []string{"quorum queues sync before confirming, which is more than was asked"}
	}
	return info
}

// ready counts the messages that await delivery: for a topic, to its slowest subscriber.
func (b *queueBroker) ready() (messages int64, err error) {
	err = b.control.briefly(func(channel *amqp.Channel) error {
		for _, queues := range b.queues {
			longest := 0
			for _, name := range queues {
				queue, err := channel.QueueDeclarePassive(name, false, false, false, false, nil)
				if err != nil {
					return fmt.Errorf("queue %q: %w", name, err)
				}
				longest = max(longest, queue.Messages)
			}
			messages += int64(longest)
		}
		return nil
	})
	return messages, err
}

func (b *queueBroker) Backlog(ctx context.Context) (int64, bool) {
	var messages int64
	if err := within(ctx, func() (err error) {
		messages, err = b.ready()
		return err
	}); err != nil {
		return 0, false
	}
	return messages, true
}

func (*queueBroker) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *queueBroker) Close() error {
	b.end(errClosed)
	b.mu.Lock()
	connections := b.connections
	b.connections = nil
	b.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range connections {
		closing.Go(c.hangUp)
	}
	closing.Wait()
	if err := b.remove(); err != nil {
		return fmt.Errorf("the run's queues may be left on RabbitMQ: %w", err)
	}
	return nil
}

// remove uses a new connection, since the others may be broken or blocked.
func (b *queueBroker) remove() error {
	b.mu.Lock()
	removals := b.removals
	b.removals = nil
	b.mu.Unlock()
	if len(removals) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errSilent)
	defer cancel()
	c, err := firstHost(ctx, b.spec.Address, 0, dial)
	if err != nil {
		return err
	}
	for _, remove := range slices.Backward(removals) {
		if err := patiently(func() error { return c.briefly(remove) }); err != nil {
			_ = c.socket.Close()
			return err
		}
	}
	c.hangUp()
	return nil
}
