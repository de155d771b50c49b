// Package engine holds every messaging rule of the broker, once. It knows no
// socket and no frame: an adapter opens a [Client], drives its [Producer]s,
// [Consumer]s and [Transaction]s, and is told through a wake function when one
// of them has news.
//
// None of their methods blocks or touches the disk, so an event loop may call
// them.
//
// A destination keeps its messages in lanes, one for each priority and
// durability in use. A queue has one subscription to its lanes, and a topic any
// number. A subscription moves plain messages from the lanes to its lock-free
// ring, where consumers claim them. docs/architecture.md follows a message all
// the way.
//
// Lock order: the store's keeping and spilling, the journal's apply lock, a
// stream, the registry, one destination, and last the locks of the budget, the key and
// stream tables, the journal's queue, the loader, the reaper and the spill store.
package engine
