package kafka

import (
	"fmt"
	"slices"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// describe says in b.info how the Spec was met.
func (b *broker) describe(layouts []layout) {
	b.info.Confirms = b.acks != "0"
	partitions := 0
	for _, l := range layouts {
		partitions += l.partitions
		b.info.Unordered = b.info.Unordered || l.partitions > 1
		b.describeTopic(l)
	}

	delivery := "idempotent"
	if b.acks != "all" {
		delivery = "not idempotent"
	}
	b.setting("franz-go producers: acks=%s, %s, linger %v, batches of up to %d bytes, %d requests in flight, no compression",
		b.acks, delivery, b.linger, b.batchBytes, requestsInFlight)
	switch {
	case b.acks == "0":
		b.shortfall("with acks=0 nothing is confirmed")
	case b.spec.Durability == driver.Transient:
		b.shortfall("gives more than asked: Kafka has no transient messages, and writes each to its log, unsynced")
	}
	if b.login != nil {
		b.setting("SASL %s", b.login.Name())
	}
	if b.spec.Consumers > 0 {
		b.describeConsumers(partitions)
	}
}

func (b *broker) describeTopic(l layout) {
	b.setting("topics: partitions=%d, replicas=%d", l.partitions, l.replicas)
	if l.replicas > 1 && l.minInSync != "" {
		b.setting("min.insync.replicas=%s", l.minInSync)
	}
	switch {
	case l.flushMessages == "1" && b.spec.Durability == driver.Synced:
		b.setting("flush.messages=1: each batch is synced before its confirm")
	case l.flushMessages == "1":
		b.shortfall("gives more than asked: topic %q has flush.messages=1, and syncs each batch", l.topic)
	case b.spec.Durability != driver.Synced:
	case l.flushMessages == "":
		b.shortfall("topic %q may confirm before it syncs: its flush.messages could not be read", l.topic)
	default:
		b.shortfall("topic %q confirms before it syncs: it lacks flush.messages=1", l.topic)
	}
	if b.acks == "1" && l.replicas > 1 && b.spec.Durability != driver.Transient {
		b.shortfall("with acks=1 a confirmed message is lost if its leader fails before it is copied")
	}
}

func (b *broker) describeConsumers(partitions int) {
	if b.spec.Topic {
		b.setting("consumers: a group each, fetching up to %d bytes a partition", b.fetchBytes)
	} else {
		b.setting("consumers: one group, fetching up to %d bytes a partition", b.fetchBytes)
		if idle := b.spec.Consumers - partitions; idle > 0 {
			b.shortfall("%d of %d consumers get no partition, and so no messages", idle, b.spec.Consumers)
		}
	}
	if b.spec.Acked {
		b.setting("acknowledged by committing offsets every %v, not message by message", commitInterval)
	} else {
		b.setting("no offsets are committed")
	}
}

func (b *broker) setting(format string, args ...any) {
	b.info.Settings = addOnce(b.info.Settings, fmt.Sprintf(format, args...))
}

func (b *broker) shortfall(format string, args ...any) {
	b.info.Shortfalls = addOnce(b.info.Shortfalls, fmt.Sprintf(format, args...))
}

func addOnce(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}
