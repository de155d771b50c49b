package engine

import (
	"errors"
	"syscall"
	"time"
)

// Observer is told of events, from any goroutine. It must not block or call the engine.
type Observer interface {
	// Recovering names the step that [Open] has reached.
	Recovering(step string)
	// Replayed gives the size of a journal record that Open has read.
	Replayed(bytes int)
	// Synced gives the time that one write and sync of the journal took.
	Synced(took time.Duration)
	// Acked gives the age of the first message of some acks: at most one in
	// [AckSampling] of a destination's messages.
	Acked(age time.Duration)
}

// AckSampling keeps the clock out of most acks of single messages.
const AckSampling = 16

type noObserver struct{}

func (noObserver) Recovering(string)    {}
func (noObserver) Replayed(int)         {}
func (noObserver) Synced(time.Duration) {}
func (noObserver) Acked(time.Duration)  {}

// countAcks is called under the destination's lock, before messages are settled.
func (l *lane) countAcks(messages *seqSet) {
	acked := &l.dest.counts.Acked
	untilSample := -*acked & (AckSampling - 1)
	n := messages.count(everything)
	if *acked += n; n > untilSample {
		if sent := l.timestamp(messages.first()); sent != 0 {
			l.dest.engine.observer.Acked(max(time.Since(time.UnixMicro(sent)), 0))
		}
	}
}

// timestamp returns that of message seq, or 0 if the lane no longer has it. For
// one that is only on disk, it is the earliest of its chunk.
func (l *lane) timestamp(seq uint64) int64 {
	if b := l.inMemory(seq); b != nil {
		return b.value.Timestamp
	}
	if c := l.stored.find(seq); c != nil {
		return c.value.oldest
	}
	return 0
}

// Storage is the state of the data directory.
type Storage struct {
	Limit int64 // of its size: the configured one, or what the volume leaves
	// Full says that some or all destinations take no messages for lack of
	// space, and Failed that none does because of another error.
	Full, Failed bool
	// Cause names no file and no destination, so anyone may read it.
	Cause string
}

// Storage takes no lock and does not touch the disk. It is zero without a data directory.
func (e *Engine) Storage() Storage {
	s := e.store
	if s == nil {
		return Storage{}
	}
	state := Storage{Limit: s.volume.Load()}
	if s.diskLimit > 0 {
		state.Limit = min(state.Limit, s.diskLimit)
	}
	free, why := s.room()
	if d := s.crowded.Load(); d != nil {
		free -= d.held.Load() / floodRatio
	}
	switch err := s.failure(); {
	case err != nil:
		state.Full, state.Cause = s.outOfSpace(), "the broker cannot write to its disk"
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			state.Cause += ": " + errno.Error()
		}
		state.Failed = !state.Full
	case why == diskFull && free < s.fileSize:
		state.Full, state.Cause = true, s.describeLimit()
	}
	return state
}
