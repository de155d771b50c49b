// Package route chooses among independent masters, for the client and the load generator alike.
package route

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	// Run is the weight of the messages that go to one master before the next
	// has its turn: enough for full batches, and far less than a send window.
	Run = 256 << 10
	// Overhead is what a message weighs besides its body.
	Overhead = 256
)

// Name returns what a master is called by default, which does not depend on the
// order of its addresses, their case, or whether the default port is spelt out.
func Name(addresses []string) string {
	var hosts []string
	for _, address := range addresses {
		hosts = append(hosts, strings.TrimSuffix(strings.ToLower(strings.TrimSpace(address)), ":7420"))
	}
	slices.Sort(hosts)
	return strings.Join(hosts, ",")
}

// Router gives indexes into the names that it was made with. It is safe for concurrent use.
type Router struct {
	seeds  []uint64
	weight atomic.Uint64 // of all that Next has placed
}

// New returns a Router that starts anywhere, so that short-lived producers spread too.
func New(names []string) *Router {
	r := &Router{}
	for _, name := range names {
		r.seeds = append(r.seeds, xxhash.Sum64String(name))
	}
	r.weight.Store(Run * uint64(rand.N(len(names)))) //nolint:gosec // only balance
	return r
}

// Home returns a key's master by rendezvous hashing: the one that scores highest
// with it. So a new master takes its share of keys, and no other key moves.
// Programs of every version must agree on this function.
func (r *Router) Home(key string) (home int) {
	hash, best := xxhash.Sum64String(key), uint64(0)
	for i, seed := range r.seeds {
		score := hash ^ seed // then SplitMix64's finalizer
		score = (score ^ score>>30) * 0xbf58476d1ce4e5b9
		score = (score ^ score>>27) * 0x94d049bb133111eb
		if score ^= score >> 31; score > best {
			home, best = i, score
		}
	}
	return home
}

// Next returns the master whose turn it is, and counts weight against its run.
func (r *Router) Next(weight int) int {
	w := uint64(min(weight, Run)) // more would jump over a master
	return r.turn(r.weight.Add(w) - w)
}

// Skip ends a master's run, if it has the turn.
func (r *Router) Skip(master int) {
	if w := r.weight.Load(); r.turn(w) == master {
		r.weight.CompareAndSwap(w, w-w%Run+Run)
	}
}

func (r *Router) turn(weight uint64) int { return int(weight / Run % uint64(len(r.seeds))) }
