// Package stomp reads and writes the frames of STOMP 1.0, 1.1 and 1.2, for
// either side of a connection. It allocates nothing per frame.
package stomp

import "github.com/spillway-mq/spillway/codec"

// Limits on what precedes a frame's body.
const (
	// MaxHeadSize bounds the command and the headers, as they are sent.
	MaxHeadSize = codec.MaxHeaderSize
	// MaxHeaders leaves room for a message's own headers beside its properties.
	MaxHeaders = codec.MaxProperties + 32
)

// Version decides how headers are escaped.
type Version uint8

// The versions. Headers are taken as they are until one has been agreed.
const (
	Unagreed Version = iota
	V10
	V11
	V12
)

func (v Version) String() string { return [...]string{"", "1.0", "1.1", "1.2"}[v] }

// Command is the first line of a frame.
type Command uint8

// The commands, commonest first. Heartbeat stands for line ends between frames.
const (
	Heartbeat Command = iota
	Send
	Message
	Ack
	Receipt
	Nack
	Begin
	Commit
	Abort
	Subscribe
	Unsubscribe
	Connect
	Stomp
	Connected
	Disconnect
	Error
)

var commandNames = [...]string{
	"", "SEND", "MESSAGE", "ACK", "RECEIPT", "NACK", "BEGIN", "COMMIT", "ABORT",
	"SUBSCRIBE", "UNSUBSCRIBE", "CONNECT", "STOMP", "CONNECTED", "DISCONNECT", "ERROR",
}

func (c Command) String() string { return commandNames[c] }

// Header is a name and a value, with escapes undone.
type Header struct{ Name, Value []byte }

// Frame aliases the input that it was parsed from, and memory of its own that
// the next parse into it reuses.
type Frame struct {
	Command Command
	Headers []Header // in order, with any repeats
	Body    []byte
	Sized   bool // it has a content-length

	unescaped []byte
}

// Get returns a header's value, or nil if there is none. An empty value is not
// nil. Of a repeated header, the first counts.
func (f *Frame) Get(name string) []byte {
	for i := range f.Headers {
		if h := &f.Headers[i]; string(h.Name) == name {
			return h.Value
		}
	}
	return nil
}

// Release lets go of the input, and keeps the frame's own memory.
func (f *Frame) Release() {
	clear(f.Headers[:cap(f.Headers)])
	f.Headers, f.Body = f.Headers[:0], nil
}
