// Package ringbuf is a bounded first-in, first-out queue for any number of
// producers and consumers. It takes no lock and allocates nothing after [New].
//
// A slot holds a run: one value that stands for a number of units, such as a
// batch of messages. [Ring.Claim] shares a run out among consumers, in order,
// and each unit goes to exactly one of them. [Ring.Push] adds a run of one
// unit, and [Ring.Pop] takes whatever remains of the oldest run, so a caller
// that uses only those has an ordinary queue.
//
// # Progress
//
// Every operation has two steps. A producer reserves slots with one
// compare-and-swap, then fills and publishes each. A consumer claims units with
// one compare-and-swap, then reads each slot; the last reader frees it. Values
// leave in the order in which their slots were reserved.
//
// No call waits for another goroutine. A call retries only when another call
// has succeeded, so some call always returns, though one may lose many times
// in a row. A goroutine suspended between its two steps cannot stop any call
// from returning, but it does keep its slots:
//
//   - A suspended producer hides its unpublished slots and all later ones.
//     Consumers take what came before, then find the ring empty, even if later
//     pushes have returned. Other producers carry on until the ring is full.
//   - A suspended consumer keeps its slots from being reused. Other consumers
//     carry on, with the rest of the same run too. Producers find the ring full
//     when they come round to such a slot, even if [Ring.Len] is zero.
//
// So the calls are lock-free, but the ring is not a lock-free queue in the strict
// sense: a caller that retries until it succeeds may be waiting for a suspended
// goroutine. These are the only failures:
//
//   - A push fails, or stops short, only if the next slot still holds a unit
//     from the previous lap that is unclaimed, or claimed by a call in progress.
//   - A pop, claim or drain finds nothing, or stops short, only if the next
//     slot is unreserved, or reserved by a call in progress.
//
// Losing a race is never reported as full or empty. If consumers sleep when the
// ring is empty, every producer must wake them after its push returns, and a
// woken consumer must take until it finds nothing: one push may uncover many.
// The same holds for producers that sleep when it is full.
//
// Positions wrap after 2^47 slots, which is harmless unless a goroutine stays
// suspended inside one call for that many pushes (16 days at 100 million a
// second).
package ringbuf
