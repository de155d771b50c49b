package openwire

import (
	"cmp"
	"errors"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
)

// request is what an answer needs to know of its command.
type request struct {
	command int32
	awaited bool
}

// exception is an error whose code does not give its class.
type exception struct {
	class string
	error
}

var exceptionClasses = map[codec.Code]string{
	codec.CodeDestination:    "InvalidDestinationException",
	codec.CodeNotFound:       "InvalidDestinationException",
	codec.CodeSelector:       "InvalidSelectorException",
	codec.CodeInvalidMessage: "MessageFormatException",
	codec.CodeRolledBack:     "TransactionRolledBackException",
	codec.CodeFull:           "ResourceAllocationException",
	codec.CodeLimit:          "ResourceAllocationException",
	codec.CodeStorage:        "ResourceAllocationException",
}

// answer tells the outcome of a command. The failure of one that is not
// awaited goes to the application's ExceptionListener.
func (s *session) answer(r request, err error) {
	if err == nil {
		if r.awaited {
			var frame [32]byte
			s.conn.Write(wire.AppendResponse(frame[:0], r.command))
		}
		return
	}
	own, _ := errors.AsType[exception](err)
	class := s.peer.JMSClass(cmp.Or(own.class, exceptionClasses[codec.AsError(err).Code], "JMSException"))
	if code := codec.AsError(err).Code; code == codec.CodeLogin || code == codec.CodeDenied {
		class = "java.lang.SecurityException" // which clients after 5.7 turn into a JMSSecurityException
	}
	if r.awaited {
		s.conn.Write(wire.AppendExceptionResponse(nil, r.command, class, err.Error()))
	} else {
		s.conn.Write(wire.AppendConnectionError(nil, nil, class, err.Error()))
	}
}

// answerAfterSync returns what a command should, whose outcome is err, and
// which is final only on disk if it is durable.
func (s *session) answerAfterSync(r request, err error, durable bool) error {
	if err != nil || !durable || !r.awaited {
		return err
	}
	s.conn.Waits().AfterSync(func(err error) { s.answer(r, err) })
	return errAnswered
}
