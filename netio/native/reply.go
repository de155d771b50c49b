package native

import (
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

const maxWaitingReplies = 1 << 14

// replies holds the answers that have to wait.
type replies struct {
	waiting int // of every kind

	// One engine sync at a time covers all that had arrived when it began.
	unsynced []unsyncedReply
	covered  int
	outcome  atomic.Pointer[error]

	mu       sync.Mutex
	finished []*codec.Reply // by other goroutines
	any      atomic.Bool
}

type unsyncedReply struct {
	*codec.Reply
	complete func() // may be nil
}

func (s *session) reply(reply *codec.Reply) {
	if reply.ID != 0 {
		s.write(reply)
	}
}

func (s *session) replyAfterSync(reply *codec.Reply, complete func()) {
	if reply.ID != 0 {
		s.replies.unsynced = append(s.replies.unsynced, unsyncedReply{reply, complete})
		s.replies.waiting++
	}
}

// replyLater returns a function that any goroutine calls, once, to send reply.
func (s *session) replyLater(reply *codec.Reply) func(error) {
	y := &s.replies
	y.waiting++
	return func(err error) {
		reply.Error = storageError(err)
		y.mu.Lock()
		y.finished = append(y.finished, reply)
		y.any.Store(true)
		y.mu.Unlock()
		s.conn.Wake()
	}
}

// storageError takes an error that has no code of its own for the disk's.
func storageError(err error) *codec.Error {
	if err == nil {
		return nil
	}
	if coded := codec.AsError(err); coded.Code != codec.CodeInternal {
		return coded
	}
	return codec.Errorf(codec.CodeStorage, "%v", err)
}

func (s *session) sendFinished() {
	y := &s.replies
	if !y.any.Load() {
		return
	}
	y.mu.Lock()
	finished := y.finished
	y.finished = nil
	y.any.Store(false)
	y.mu.Unlock()
	for _, reply := range finished {
		s.reply(reply)
	}
	y.waiting -= len(finished)
}

func (s *session) sendSynced() {
	for y := &s.replies; len(y.unsynced) > 0; {
		if y.covered == 0 {
			y.covered = len(y.unsynced)
			s.conn.Engine().Sync(func(err error) {
				y.outcome.Store(&err)
				s.conn.Wake()
			})
		}
		outcome := y.outcome.Swap(nil)
		if outcome == nil {
			return
		}
		s.answer(y.covered, *outcome)
	}
}

// answer sends the first n replies that wait for a sync.
func (s *session) answer(n int, outcome error) {
	y := &s.replies
	for _, r := range y.unsynced[:n] {
		if r.Error = storageError(outcome); r.complete != nil {
			r.complete()
		}
		s.reply(r.Reply)
	}
	y.unsynced, y.covered, y.waiting = y.unsynced[n:], 0, y.waiting-n
}
