package native

import "github.com/spillway-mq/spillway/codec"

const maxWaitingReplies = 1 << 14

func (s *session) reply(reply *codec.Reply) {
	if reply.ID != 0 {
		s.write(reply)
	}
}

// replyAfterSync calls complete, unless it is nil, just before the reply.
func (s *session) replyAfterSync(reply *codec.Reply, complete func()) {
	if reply.ID == 0 {
		return
	}
	s.conn.Waits().AfterSync(func(err error) {
		if reply.Error = storageError(err); complete != nil {
			complete()
		}
		s.reply(reply)
	})
}

// replyLater returns a function that any goroutine calls, once, to send reply.
func (s *session) replyLater(reply *codec.Reply) func(error) {
	return s.conn.Waits().Later(func(err error) {
		reply.Error = storageError(err)
		s.reply(reply)
	})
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
