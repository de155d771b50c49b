package engine

import (
	"strings"

	"github.com/spillway-mq/spillway/codec"
)

// The queue Consumer.NAME.VirtualTopic.X gets a copy of whatever is sent to the
// topic VirtualTopic.X. It is a subscription, so it lasts until it is deleted.
const (
	virtualQueuePrefix = "Consumer."
	virtualTopicPrefix = "VirtualTopic."
)

// virtualTopicOf returns the topic, or pattern, that a queue's name stands for,
// and what precedes it there.
func virtualTopicOf(queue codec.Destination) (topic codec.Destination, prefix string, ok bool) {
	rest, ok := strings.CutPrefix(queue.Name, virtualQueuePrefix)
	consumer, name, _ := strings.Cut(rest, ".")
	if !ok || queue.Kind != codec.Queue || consumer == "*" || !strings.HasPrefix(name, virtualTopicPrefix) {
		return topic, "", false
	}
	return codec.Destination{Kind: codec.Topic, Name: name}, strings.TrimSuffix(queue.Name, name), true
}

func (d *destination) isVirtualQueue() bool { return d.name.Kind == codec.Queue && d.source.Name != "" }

// addVirtualQueue gives a wildcard consumer of virtual queues the one for a
// topic, which nothing else would make. The caller holds the registry's lock.
func (e *Engine) addVirtualQueue(c *Consumer, topic codec.Destination) {
	if pattern, prefix, ok := virtualTopicOf(c.from); ok && !topic.IsPattern() && pattern.Matches(topic) {
		if queue := (codec.Destination{Name: prefix + topic.Name}); queue.Validate() == nil {
			e.findOrCreate(queue)
		}
	}
}

// declareOp keeps a destination that has no messages.
type declareOp struct{ dest *destination }

func (o *declareOp) encode(w *opWriter) {
	w.begin(opDeclare).key(appendDestination(nil, o.dest.name)).end()
}

func (o *declareOp) apply() {
	o.dest.journalled.Store(true)
	o.dest.noteChange()
}
