package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// layout is what the cluster says of one topic.
type layout struct {
	topic                string
	partitions, replicas int
	// These are empty if the login may not read them.
	flushMessages, minInSync string
}

// permanent reports whether err is a refusal that trying again will not change.
func permanent(err error) bool {
	refusal, ok := errors.AsType[*kerr.Error](err)
	return ok && !refusal.Retriable || errors.Is(err, errClosed)
}

// prepare makes or checks the topics, and fills in b.info and b.origin.
func (b *broker) prepare(ctx context.Context) error {
	find := b.createTopics
	if b.spec.Existing {
		find = b.inspectTopics
	}
	layouts, err := find(ctx)
	if err != nil {
		return err
	}
	b.describe(layouts)
	if b.info.Version, err = b.version(ctx); err != nil {
		return err
	}
	if b.spec.Group != "" {
		if err := b.checkGroup(ctx); err != nil {
			return err
		}
	}
	if b.spec.DryRun {
		return nil
	}
	// A new partition tells its offset once it has a leader that takes messages.
	return poll(ctx, func() error {
		ends, err := b.admin.ListEndOffsets(ctx, b.spec.Destinations...)
		b.origin = ends.Offsets()
		return errors.Join(err, ends.Error())
	})
}

// createTopics only asks whether it could, in a dry run.
func (b *broker) createTopics(ctx context.Context) ([]layout, error) {
	configs, flushMessages := map[string]*string{}, "unlimited"
	if b.spec.Durability == driver.Synced {
		flushMessages = "1"
		configs["flush.messages"] = &flushMessages
	}
	if b.batchBytes > defaultBatchBytes {
		configs["max.message.bytes"] = new(strconv.Itoa(b.batchBytes))
	}
	create := b.admin.CreateTopics
	if b.spec.DryRun {
		create = b.admin.ValidateCreateTopics
	}
	answers, err := create(ctx, int32(b.partitions), int16(min(b.replicas, 1<<15-1)), configs, b.spec.Destinations...)
	if err != nil {
		if !b.spec.DryRun {
			b.created = b.spec.Destinations // the request may have arrived
		}
		return nil, fmt.Errorf("creating topics: %w", err)
	}
	var layouts []layout
	for _, answer := range answers.Sorted() {
		if answer.Err != nil {
			err = fmt.Errorf("creating topic %q: %w %s", answer.Topic, answer.Err, answer.ErrMessage)
		} else if !b.spec.DryRun {
			b.created = append(b.created, answer.Topic)
		}
		minInSync := answer.Configs["min.insync.replicas"]
		layouts = append(layouts, layout{answer.Topic, b.partitions, int(answer.ReplicationFactor), flushMessages, minInSync.MaybeValue()})
	}
	return layouts, err
}

// inspectTopics also lowers b.batchBytes to what the topics take.
func (b *broker) inspectTopics(ctx context.Context) ([]layout, error) {
	topics, err := b.admin.ListTopics(ctx, b.spec.Destinations...)
	if err != nil {
		return nil, fmt.Errorf("looking up topics: %w", err)
	}
	// A login that may only write can still run; describe says what is then unknown.
	configs, _ := b.admin.DescribeTopicConfigs(ctx, b.spec.Destinations...)
	var layouts []layout
	for _, name := range b.spec.Destinations {
		topic, listed := topics[name]
		if !listed {
			topic.Err = kerr.UnknownTopicOrPartition
		}
		if topic.Err != nil {
			return nil, fmt.Errorf("topic %q: %w", name, topic.Err)
		}
		if limit, err := strconv.Atoi(configValue(configs, name, "max.message.bytes")); err == nil {
			if b.spec.Size >= int64(limit) {
				return nil, fmt.Errorf("topic %q has max.message.bytes=%d, too little for a body of %d bytes", name, limit, b.spec.Size)
			}
			b.batchBytes = min(b.batchBytes, limit)
		}
		layouts = append(layouts, layout{
			name, len(topic.Partitions), topic.Partitions.NumReplicas(),
			configValue(configs, name, "flush.messages"), configValue(configs, name, "min.insync.replicas"),
		})
	}
	return layouts, nil
}

func configValue(configs kadm.ResourceConfigs, topic, key string) string {
	resource, _ := configs.On(topic, nil)
	for _, config := range resource.Configs {
		if config.Key == key {
			return config.MaybeValue()
		}
	}
	return ""
}

// version infers the release from the requests that a broker knows, since none tells it.
func (b *broker) version(ctx context.Context) (string, error) {
	brokers, err := b.admin.ApiVersions(ctx)
	if err != nil {
		return "", fmt.Errorf("asking Kafka's version: %w", err)
	}
	for _, versions := range brokers.Sorted() {
		if versions.Err == nil {
			return "Kafka " + strings.TrimPrefix(versions.VersionGuess(), "v") + " (judged by its protocol)", nil
		}
	}
	return "Kafka", nil
}

func (b *broker) removeTopics() error {
	if len(b.created) == 0 {
		return nil
	}
	answers, err := b.admin.DeleteTopics(context.Background(), b.created...)
	for _, answer := range answers {
		if answer.Err != nil && !errors.Is(answer.Err, kerr.UnknownTopicOrPartition) {
			err = answer.Err
		}
	}
	if err != nil {
		return fmt.Errorf("could not delete the run's topics, such as %q: %w", b.created[0], err)
	}
	return nil
}
