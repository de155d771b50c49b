package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	cleanupTimeout = 3 * time.Second

	// The levels of the server's API that brought each kind of batch.
	atomicBatchLevel, fastBatchLevel = 2, 4

	// ackWait is long, since a scenario's consumer may stop for a while.
	ackWait = time.Hour
)

type jetStream struct {
	connections             // of producers and consumers
	control     connections // which outlasts them
	spec        driver.Spec
	js          jetstream.JetStream
	version     string
	prefetch    int
	sync        syncSetting

	streams  []jetstream.StreamConfig          // the run's own, or those that hold the user's subjects
	groups   []string                          // the durable consumers on each
	clusters map[string]*jetstream.ClusterInfo // where the server says each stream is, by name
	made     string                            // the stream that Close removes
	batching batching
	joined   atomic.Int64  // how many consumers there are
	staging  chan struct{} // holds a token for each atomic batch under way

	stopTrimming context.CancelFunc
	trimming     sync.WaitGroup
}

// OpenJetStream reaches a server, to use JetStream.
func OpenJetStream(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &jetStream{spec: spec, staging: make(chan struct{}, maxStaged), stopTrimming: func() {}, clusters: map[string]*jetstream.ClusterInfo{}}
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *jetStream) prepare(ctx context.Context) (err error) {
	address := b.spec.Address
	if err := address.CheckOptions("monitor", "prefetch", "replicas"); err != nil {
		return err
	}
	replicas, err := address.Count("replicas", 1)
	if err != nil {
		return err
	}
	if b.prefetch, err = address.Count("prefetch", int(min(max((16<<20)/max(b.spec.Size, 1), 2), 4000))); err != nil {
		return err
	}
	conn, err := b.control.connect(ctx, address)
	if err != nil {
		return err
	}
	if err := checkSpec(b.spec, conn); err != nil {
		return err
	}
	b.version = "NATS JetStream " + conn.ConnectedServerVersion()
	if b.js, err = jetstream.New(conn); err != nil {
		return err
	}
	account, err := b.js.AccountInfo(ctx)
	if err != nil {
		return err
	}
	if b.sync, err = readSyncSetting(ctx, address); err != nil {
		return err
	}
	if b.spec.Existing {
		err = b.findStreams(ctx)
	} else {
		err = b.makeStream(ctx, replicas, account.API.Level)
	}
	if err == nil {
		b.batching = b.chooseBatching()
	}
	return err
}

func (b *jetStream) findStreams(ctx context.Context) error {
	if b.spec.Consumers > 0 && (b.spec.Group == "" || b.spec.Topic && b.spec.Consumers > 1) {
		return errors.New("on an existing stream the consumers share one durable consumer, which the scenario must name as its group")
	}
	if b.spec.Group != "" {
		b.groups = []string{b.spec.Group}
	}
	for _, subject := range b.spec.Destinations {
		name, err := b.js.StreamNameBySubject(ctx, subject)
		if err != nil {
			return fmt.Errorf("the subject %s: %w", subject, err)
		}
		if slices.ContainsFunc(b.streams, func(s jetstream.StreamConfig) bool { return s.Name == name }) {
			continue
		}
		stream, err := b.js.Stream(ctx, name)
		if err == nil && b.spec.Group != "" {
			err = b.checkGroup(ctx, stream)
		}
		if err != nil {
			return fmt.Errorf("the stream %s: %w", name, err)
		}
		b.streams, b.clusters[name] = append(b.streams, stream.CachedInfo().Config), stream.CachedInfo().Cluster
	}
	return nil
}

// checkGroup makes sure that the user's durable consumer is there, and that joining it takes nothing from other subjects.
func (b *jetStream) checkGroup(ctx context.Context, stream jetstream.Stream) error {
	group, err := stream.Consumer(ctx, b.spec.Group)
	if err != nil || b.spec.Consumers == 0 {
		return err
	}
	config, held := group.CachedInfo().Config, stream.CachedInfo().Config
	subjects := config.FilterSubjects
	switch {
	case config.FilterSubject != "":
		subjects = []string{config.FilterSubject}
	case len(subjects) == 0 && len(held.Sources) > 0:
		subjects = []string{">"}
	case len(subjects) == 0:
		subjects = held.Subjects
	}
	for _, subject := range subjects {
		if !slices.Contains(b.spec.Destinations, subject) {
			return fmt.Errorf("the consumer %s also takes %s, whose messages the run would discard: name one that is filtered to the scenario's destinations", b.spec.Group, subject)
		}
	}
	return nil
}

func (b *jetStream) makeStream(ctx context.Context, replicas, level int) error {
	config := jetstream.StreamConfig{
		Name:               strings.ReplaceAll(b.spec.Destinations[0], ".", "-"),
		Subjects:           b.spec.Destinations,
		Replicas:           replicas,
		AllowAtomicPublish: level >= atomicBatchLevel,
		AllowBatchPublish:  level >= fastBatchLevel,
	}
	if b.spec.Durability == driver.Transient {
		config.Storage = jetstream.MemoryStorage
	}
	b.streams, b.groups = []jetstream.StreamConfig{config}, []string{"load-0"}
	for i := 1; b.spec.Topic && i < b.spec.Consumers; i++ {
		b.groups = append(b.groups, fmt.Sprint("load-", i))
	}
	if b.spec.DryRun {
		return nil
	}
	stream, err := b.js.CreateStream(ctx, config)
	if _, refused := errors.AsType[*jetstream.APIError](err); !refused && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		b.made = config.Name // even if no answer came
	}
	if err != nil {
		return err
	}
	b.clusters[config.Name] = stream.CachedInfo().Cluster
	for _, name := range b.groups {
		_, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: name, AckPolicy: b.ackPolicy(), AckWait: ackWait, MaxAckPending: -1})
		if err != nil {
			return err
		}
	}
	ctx, b.stopTrimming = context.WithCancel(context.WithoutCancel(ctx))
	b.trimming.Go(func() { driver.Trim(ctx, func() { b.trim(ctx, stream) }) })
	return nil
}

// ackPolicy is AckAll where it is safe: a shared consumer's would cover the others' messages.
func (b *jetStream) ackPolicy() jetstream.AckPolicy {
	switch {
	case !b.spec.Acked:
		return jetstream.AckNonePolicy
	case b.spec.Topic || b.spec.Consumers < 2:
		return jetstream.AckAllPolicy
	}
	return jetstream.AckExplicitPolicy
}

// trim drops what every consumer has finished with, which costs far less than
// a retention policy that does so message by message.
func (b *jetStream) trim(ctx context.Context, stream jetstream.Stream) {
	var floors []uint64
	for info := range stream.ListConsumers(ctx).Info() {
		floors = append(floors, info.AckFloor.Stream)
	}
	if len(floors) == len(b.groups) && slices.Min(floors) > 1 {
		_ = stream.Purge(ctx, jetstream.WithPurgeSequence(slices.Min(floors))) // the next one makes up for it
	}
}

// Backlog is that of the slowest durable consumer. A user's stream with none
// named has one only if it drops what is consumed.
func (b *jetStream) Backlog(ctx context.Context) (total int64, known bool) {
	for _, config := range b.streams {
		var most uint64
		for _, name := range b.groups {
			c, err := b.js.Consumer(ctx, config.Name, name)
			if err != nil {
				return 0, false
			}
			most = max(most, c.CachedInfo().NumPending+uint64(c.CachedInfo().NumAckPending))
		}
		if len(b.groups) == 0 {
			stream, err := b.js.Stream(ctx, config.Name)
			if err != nil || config.Retention == jetstream.LimitsPolicy {
				return 0, false
			}
			most = stream.CachedInfo().State.Msgs
		}
		total += int64(most)
	}
	return total, true
}

func (b *jetStream) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *jetStream) Close() error {
	b.stopTrimming()
	b.close()
	defer b.trimming.Wait()
	defer b.control.close()
	name := b.made
	if b.made = ""; name == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	if err := b.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("the stream %s may remain: %w", name, err)
	}
	return nil
}
