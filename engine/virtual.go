package engine

import (
	"strings"

	"github.com/spillway-mq/spillway/codec"
)

// The queue Consumer.NAME.VirtualTopic.X gets a copy of whatever is sent to the
// topic VirtualTopic.X. It is a subscription, so it lasts until it is deleted.
// So does such a name with wildcards, which holds nothing itself, but makes the
// queue for each topic that matches.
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

func isVirtual(queue codec.Destination) bool {
	_, _, ok := virtualTopicOf(queue)
	return ok
}

// checkCollect passes any queue but a virtual one whose topic the user may not receive from.
func (a *Access) checkCollect(queue codec.Destination) error {
	if topic, _, ok := virtualTopicOf(queue); ok && !a.May(Receive, topic) {
		return codec.Errorf(codec.CodeDenied, "the user %q may not receive from %v, and so may neither create nor receive from %v", a.User(), topic, queue)
	}
	return nil
}

// checkCreate is for a sender, since to make a virtual queue is to subscribe.
func (e *Engine) checkCreate(name codec.Destination, by *Access) error {
	if err := by.checkCollect(name); err != nil && !e.exists(name) {
		return err
	}
	return nil
}

// introduceVirtual keeps a new virtual queue or pattern, and makes the queues
// that d completes. The caller holds the registry's lock.
func (e *Engine) introduceVirtual(d *destination) {
	if !isVirtual(d.name) {
		e.addVirtualQueues(d.name)
		return
	}
	if e.store != nil && e.running.Load() {
		d.journalled.Store(true)
		e.store.append(Record{op: &declareOp{d}})
	}
	if d.name.IsPattern() {
		e.virtualPatterns = append(e.virtualPatterns, d)
		for name := range e.byName {
			e.addVirtualQueue(d, name)
		}
	}
}

// completeVirtual follows recovery, which makes only the queues that are stored.
func (e *Engine) completeVirtual() {
	e.naming.Lock()
	defer e.naming.Unlock()
	for name := range e.byName {
		e.addVirtualQueues(name)
	}
}

// restoreVirtual follows a deletion, since a pattern must not miss a topic that is still there.
func (e *Engine) restoreVirtual(queue codec.Destination) {
	e.naming.Lock()
	defer e.naming.Unlock()
	if topic, _, ok := virtualTopicOf(queue); ok && e.byName[topic] != nil {
		e.addVirtualQueues(topic)
	}
}

func (e *Engine) addVirtualQueues(topic codec.Destination) {
	for _, pattern := range e.virtualPatterns {
		e.addVirtualQueue(pattern, topic)
	}
}

func (e *Engine) addVirtualQueue(pattern *destination, topic codec.Destination) {
	if topics, prefix, _ := virtualTopicOf(pattern.name); e.running.Load() && !topic.IsPattern() && topics.Matches(topic) {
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
