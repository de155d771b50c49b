package journal

import (
	"fmt"
	"time"
)

// commitLoop is the committer: it writes, syncs and applies until Close.
func (j *Journal[T]) commitLoop() {
	var (
		b      batch[T]
		gather gatherer
	)
	for gather.first(&j.queue); j.queue.take(&b); gather.first(&j.queue) {
		var queued int
		for done := 0; done < len(b.records); {
			n := j.commit(b.staged, b.records[done:])
			queued = j.queue.awaited()
			j.deliver(b.values[done : done+n])
			done += n
		}
		confirmed, length := b.atLeast[Awaited], b.length
		b.reset()
		if length < gatherLimit {
			gather.wait(&j.queue, confirmed, queued, j.writer.took)
		}
	}
}

// commit makes a group of the first records and returns how many it took. They
// are durable, unless j.abandoned is set.
func (j *Journal[T]) commit(staged []byte, records []record) int {
	if j.abandoned != nil {
		return len(records)
	}
	n := j.writer.compose(staged, records)
	var retry backoff
	for closing := false; ; {
		err := j.writer.write()
		if err == nil {
			j.synced(j.writer.took)
			return n
		}
		if closing {
			j.abandoned = fmt.Errorf("journal: closed with records unwritten: %w", err)
			return len(records)
		}
		select {
		case <-time.After(retry.next()):
		case <-j.queue.closing:
			closing = true
		}
	}
}

// deliver applies one group.
func (j *Journal[T]) deliver(values []T) {
	j.applying.Lock()
	moved := j.applied.Segment != j.writer.committed.Segment
	j.applied = j.writer.committed
	if j.apply(values, j.abandoned); j.abandoned == nil {
		j.passed(j.applied)
	}
	j.applying.Unlock()
	if moved {
		j.changed()
	}
}

// backoff paces retries. The first is immediate.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	delay := time.Duration(*b)
	*b = backoff(min(max(2*delay, time.Millisecond), 250*time.Millisecond))
	return delay
}
