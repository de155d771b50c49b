// Package client is the Go API of a Spillway broker, over a socket or in the
// same process.
//
// A [Connection] holds [Session]s, and a session holds [Producer]s and
// [Consumer]s, as in JMS. All four are safe for concurrent use. Messages are
// persistent unless they say otherwise, and delivery is at least once. A
// connection reconnects by itself, and a resent message is stored once.
//
// Batching is automatic and uses no timer: a message goes out at once, and
// those sent while a write is under way share the next one.
package client
