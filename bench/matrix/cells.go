package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// shape is a scenario of the load generator, as the keys that differ from a
// durable stream of 100 B messages from one producer to one consumer.
type shape struct {
	name    string
	size    int
	keys    string
	options string // of the target
	against yardstick
}

const transient = "persistent: false\n"

// everywhere goes through each interface that the load generator has.
var everywhere = []shape{
	{name: "transient", keys: transient, against: transientStream},
	{name: "durable", against: durableStream},
	{name: "durable-16KiB", size: 16 << 10, against: durableStream},
	{name: "fan-out-8", keys: transient + "destination: topic\nconsumers: 8", against: transientStream},
	{name: "groups", keys: "keys: random\nconsumers: 4", against: durableStream},
	{name: "properties", keys: `headers: {region: eu, channel: web}`, against: durableStream},
	{name: "backlog", size: 1000, keys: "consume_after_sending: true", against: durableStream},
	{name: "await-1", keys: "await_confirm: true", against: syncedTrip},
	{name: "await-16", keys: "await_confirm: true\nproducers: 16", against: syncedTrip},
	{name: "prefetch-1", keys: transient + "in_flight: 16KiB", options: "prefetch=1", against: roundTrip},
}

// scales goes over TCP.
func scales() []shape {
	all := []shape{
		{name: "await-transient", keys: transient + "await_confirm: true", against: roundTrip},
		{name: "await-1000", keys: "await_confirm: true\nproducers: 1000", against: syncedTrip},
		{name: "transient-16KiB", size: 16 << 10, keys: transient, against: transientStream},
		{name: "mixed-sizes", size: 1490, keys: "sizes: [{size: 60, weight: 97}, {size: 2160, weight: 2}, {size: 138860, weight: 1}]", against: durableStream},
		{name: "skewed", keys: "destinations: 37\nskew: 1.2\nproducers: 5\nconsumers: 3", against: durableStream},
	}
	for _, size := range []int{16, 700, 2100, 300_000, 1<<20 + 2, 16 << 20} {
		name := humanize.IBytes(uint64(size))
		all = append(all, shape{name: "durable " + name, size: size, against: durableStream},
			shape{name: "transient " + name, size: size, keys: transient, against: transientStream})
	}
	for _, n := range []int{30, 1000} {
		all = append(all,
			shape{name: fmt.Sprint("producers-", n), keys: fmt.Sprint("producers: ", n), against: durableStream},
			shape{name: fmt.Sprint("consumers-", n), keys: fmt.Sprint("consumers: ", n), against: durableStream},
			shape{name: fmt.Sprint("fan-out-", n), keys: fmt.Sprint(transient, "in_flight: 1MiB\ndestination: topic\nconsumers: ", n), against: transientStream})
	}
	for _, n := range []int{100, 10_000} {
		all = append(all, shape{name: fmt.Sprint("destinations-", n), keys: fmt.Sprint("destinations: ", n), against: durableStream})
	}
	return all
}

// slowSync is what the cells of a slow disk add to each sync.
const slowSync = 5 * time.Millisecond

func (r *rig) cells() (all []*cell) {
	add := func(via string, shapes ...shape) {
		for _, s := range shapes {
			if s.size == 0 {
				s.size = 100
			}
			all = append(all, &cell{via: via, what: s.name, size: s.size, against: s.against, measure: func(ctx context.Context) (float64, error) {
				return r.load(ctx, via, s)
			}})
		}
	}
	for _, via := range []string{"tcp", "unix", "tls", "inproc", "stomp"} {
		add(via, everywhere...)
	}
	add("tcp", scales()...)
	oneSyncEach := func(senders float64) yardstick {
		return yardstick{name: "one sync for each send", limit: senders / slowSync.Seconds()}
	}
	add("slow-disk", shape{name: "durable", against: durableStream},
		shape{name: "await-1", keys: "await_confirm: true", against: oneSyncEach(1)},
		shape{name: "await-64", keys: "await_confirm: true\nproducers: 64", against: oneSyncEach(64)})

	other := func(via, what string, against yardstick, measure func(context.Context) (float64, error)) {
		all = append(all, &cell{via: via, what: what, size: 100, against: against, measure: measure})
	}
	twoTrips := roundTrip
	twoTrips.name += ", of which it takes two"
	for _, via := range []string{"tcp", "unix", "tls"} {
		other(via, "request-reply", twoTrips, func(ctx context.Context) (float64, error) { return r.requests(ctx, via) })
	}
	other("openwire", "transient", transientStream, func(ctx context.Context) (float64, error) { return r.jms(ctx, 1, false) })
	other("openwire", "await-1", syncedTrip, func(ctx context.Context) (float64, error) { return r.jms(ctx, 1, true) })
	other("openwire", "await-16", syncedTrip, func(ctx context.Context) (float64, error) { return r.jms(ctx, 16, true) })
	other("cli", "send-receive", durableStream, r.pipeLines)
	other("http", "await-1", syncedTrip, func(ctx context.Context) (float64, error) { return r.post(ctx, 1) })
	other("http", "lines-10000", durableStream, func(ctx context.Context) (float64, error) { return r.post(ctx, 10_000) })
	return all
}
