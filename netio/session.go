package netio

import "github.com/spillway-mq/spillway/codec"

// Protocol starts a session on a new connection.
type Protocol func(*Conn) Session

// Session is one connection's side of a protocol. Its methods are never called
// concurrently and must not block. An error from one ends the connection.
type Session interface {
	// Receive handles input, which it may not keep.
	Receive(data []byte) error
	// Flush writes whatever has become due. It follows input and wakes.
	Flush() error
	// Heartbeat is called once every heartbeat interval.
	Heartbeat() error
	// Farewell writes the last output: final confirms, and why the connection ends.
	Farewell(reason *codec.Error)
	// Close releases everything. It is the last call.
	Close()
}

// Pausable is the session of a protocol whose senders have no window. It can
// stop the reading of its socket, and it outlives the end of its input.
type Pausable interface {
	Session
	// Paused reports that it wants no input for now.
	Paused() bool
	// EndOfInput says that the peer has closed, if only its own half. The
	// session ends the connection when it has finished with what it was sent.
	EndOfInput()
}

// ErrDone is how a session ends a connection when nothing is wrong.
var ErrDone = codec.Errorf(codec.CodeEnd, "the client has finished")
