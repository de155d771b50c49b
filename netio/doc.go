// Package netio owns the broker's listeners and connections. It moves bytes
// between a transport and a protocol's [Session], and holds what all protocols
// share: bounded output, heartbeats, orderly endings, and the rule that one
// connection's fault costs only that connection.
//
// Sockets run on gnet event loops. A [Server.Pipe] runs the same connection
// core on its caller's goroutines.
package netio
