package codec

import (
	"errors"
	"fmt"
)

// Code is the kind of an [Error]. Codes are part of the protocol.
type Code string

// The codes that a broker sends.
const (
	CodeProtocol       Code = "protocol"
	CodeVersion        Code = "version"
	CodeLogin          Code = "login_failed"
	CodeNotLeader      Code = "not_leader"
	CodeDenied         Code = "denied"
	CodeDestination    Code = "invalid_destination"
	CodeNotFound       Code = "not_found"
	CodeInUse          Code = "in_use"
	CodeInvalidMessage Code = "invalid_message"
	CodeSelector       Code = "invalid_selector"
	CodeRolledBack     Code = "rolled_back"
	CodeEnd            Code = "end"
	CodeTooLarge       Code = "too_large"
	CodeLimit          Code = "limit"
	CodeFull           Code = "full"
	CodeStorage        Code = "storage"
	CodeSlowConsumer   Code = "slow_consumer"
	CodeTimeout        Code = "timeout"
	CodeShutdown       Code = "shutdown"
	CodeInternal       Code = "internal"
)

// Error is a failure that can cross the wire. Under errors.Is, two errors
// match when their codes do.
type Error struct {
	Code   Code   `msgpack:"code"`
	Reason string `msgpack:"reason"`
	// Leader, with [CodeNotLeader], is the leader's URL if that is known.
	Leader string `msgpack:"leader,omitempty"`
}

// Errorf returns an [Error] with a formatted reason.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// AsError returns the [Error] in err's chain, or else an internal one.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf(CodeInternal, "%v", err)
}

func (e *Error) Error() string { return e.Reason }

// Is reports whether target is an [Error] with the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}
