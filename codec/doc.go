// Package codec holds Spillway's message and the frames of its native
// protocol, as docs/protocol.md specifies them.
//
// A message is encoded once, by its sender. The same bytes travel to the
// broker, to its disk and to the consumer. Every decoder here checks lengths
// and depth against its input before it allocates.
package codec
