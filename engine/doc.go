// Package engine holds every messaging rule of the broker, once. It knows no
// socket and no frame: an adapter drives [Producer]s and [Consumer]s, and is
// told through a wake function when one of them has news.
//
// No method of a Producer or a Consumer blocks or touches the disk, so an
// event loop may call them. Each is used by one goroutine at a time.
//
// A destination keeps its messages in lanes, one for each priority and
// delivery mode in use. A queue has one subscription to its lanes and a topic
// has one for each consumer. A subscription moves messages from the lanes to
// its lock-free ring, where consumers claim them. docs/architecture.md follows
// a message all the way.
//
// Lock order: pager.spilling, the journal's apply lock, the registry, one
// destination, and last the locks of the budget, the journal's queue, the
// loader and the spill store.
package engine
