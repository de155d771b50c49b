package client

import (
	"errors"
	"fmt"

	"github.com/spillway-mq/spillway/codec"
)

// Test for these with errors.Is. The error that a call returns says more.
var (
	// ErrClosed means that the program has closed the object or its owner.
	ErrClosed = errors.New("already closed")
	// ErrInvalidURL means that [Dial] could not read its URL.
	ErrInvalidURL = errors.New("invalid broker URL")
	// ErrUnreachable means that no broker answered at the URL.
	ErrUnreachable = errors.New("cannot reach a broker")
	// ErrTLS means that a certificate cannot be read or has failed a check, at
	// either end, or that the broker does not speak TLS.
	ErrTLS = errors.New("cannot use TLS")
	// ErrConnectionLost means that the connection ended, and not by Close, or
	// that a reconnect interrupted the call.
	ErrConnectionLost = errors.New("lost the connection to the broker")
	// ErrUnconfirmed means that the broker may or may not have a message.
	ErrUnconfirmed = errors.New("not confirmed")
	// ErrListening means that [Consumer.Listen] is already running.
	ErrListening = errors.New("the consumer already has a listener")
	// ErrWrongMode means that a call does not suit the way that its session acknowledges.
	ErrWrongMode = errors.New("not allowed in this session's mode")
	// ErrNotHeld means that a message is not one that the consumer can still settle.
	ErrNotHeld = errors.New("the message is already settled, or has gone back to the broker")

	// ErrLogin means that the broker does not accept the user name and password.
	ErrLogin = sentinel(codec.CodeLogin, "login failed")
	// ErrNotLeader means that none of the nodes that answered leads their cluster.
	ErrNotLeader = sentinel(codec.CodeNotLeader, "no leader")
	// ErrDenied means that the user lacks a right.
	ErrDenied = sentinel(codec.CodeDenied, "not allowed")
	// ErrInvalidDestination means that a name is not allowed.
	ErrInvalidDestination = sentinel(codec.CodeDestination, "invalid destination")
	// ErrNotFound means that the broker has nothing of that name.
	ErrNotFound = sentinel(codec.CodeNotFound, "not found")
	// ErrInUse means that somebody else is using it.
	ErrInUse = sentinel(codec.CodeInUse, "in use")
	// ErrInvalidMessage means that a header or a property is not allowed.
	ErrInvalidMessage = sentinel(codec.CodeInvalidMessage, "invalid message")
	// ErrInvalidSelector means that a selector cannot be read. The error gives the position.
	ErrInvalidSelector = sentinel(codec.CodeSelector, "invalid selector")
	// ErrRolledBack means that nothing of a transaction took effect.
	ErrRolledBack = sentinel(codec.CodeRolledBack, "the transaction was rolled back")
	// ErrTooLarge means that a body or the headers are over their limit.
	ErrTooLarge = sentinel(codec.CodeTooLarge, "message too large")
	// ErrLimit means that the broker has no room for another object.
	ErrLimit = sentinel(codec.CodeLimit, "broker limit reached")
	// ErrFull means that the broker has no room for a message. The send can be tried again.
	ErrFull = sentinel(codec.CodeFull, "broker is full")
	// ErrStorage means that the broker cannot write or read its disk.
	ErrStorage = sentinel(codec.CodeStorage, "broker storage failed")
	// ErrSlowConsumer means that a topic's consumer fell too far behind.
	ErrSlowConsumer = sentinel(codec.CodeSlowConsumer, "consumer too slow")
	// ErrShutdown means that the broker is stopping.
	ErrShutdown = sentinel(codec.CodeShutdown, "broker is shutting down")
)

func unconfirmed(what string, cause error) error {
	return fmt.Errorf("%s is %w: %w", what, ErrUnconfirmed, cause)
}

func sentinel(code codec.Code, reason string) error { return &codec.Error{Code: code, Reason: reason} }
