// Package openwire is the byte format of ActiveMQ's protocol, versions 9 to 12,
// as a broker needs it. It knows only the loose encoding, with a size prefix and
// without a cache or stack traces, which the broker's handshake forces on a client.
//
// The broker stores every message in the native form. A [Converter] makes that
// of a Java message, and [AppendDispatch] makes a Java message of it.
//
// Text is UTF-8 throughout the API, though Java's modified form on the wire.
package openwire
