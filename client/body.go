package client

import "github.com/spillway-mq/spillway/codec"

// Text returns a message whose body is s, which should be UTF-8.
func Text(s string) *Message { return codec.Text(s) }

// Bytes returns a message whose body is b, not a copy of it.
func Bytes(b []byte) *Message { return codec.Bytes(b) }

// Map returns a message whose body is named values, of the types that
// [Properties] takes. Each keeps its type.
func Map(values map[string]any) (*Message, error) { return codec.Map(values) }

// Stream returns a message whose body is a sequence of values, of the types
// that [Properties] takes. Each keeps its type.
func Stream(values ...any) (*Message, error) { return codec.Stream(values...) }

// Object returns a message whose body is any Go value, as msgpack.
func Object(v any) (*Message, error) { return codec.Object(v) }
