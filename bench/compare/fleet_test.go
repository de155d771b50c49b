package main

import (
	"context"
	"slices"
	"testing"

	"github.com/spillway-mq/spillway/bench/peers"
)

func TestServersRunFromTheirFirstComparisonToTheirLast(t *testing.T) {
	f, starts := newFleet(&options{}, t.TempDir()), map[*server]int{}
	for _, r := range f.routes {
		r.server.warmUp = nil
		r.server.launch = func(context.Context, peers.Options) (peers.Cluster, error) {
			starts[r.server]++
			return peers.Cluster{{Address: "127.0.0.1:1"}}, nil
		}
	}
	uses := func(comparisons []comparison, s *server) bool {
		return slices.ContainsFunc(comparisons, func(c comparison) bool {
			return slices.ContainsFunc(c.targets, func(t target) bool { return f.routes[t].server == s })
		})
	}
	for i, c := range matrix {
		for _, target := range c.targets {
			if _, err := f.url(t.Context(), target); err != nil {
				t.Fatal(err)
			}
		}
		for _, r := range f.routes {
			want := uses(matrix[:i+1], r.server) && uses(matrix[i:], r.server)
			if running := r.server.nodes != nil; running != want || starts[r.server] > 1 {
				t.Errorf("during %s, %s has started %d times, and running is %t", c.name, r.query, starts[r.server], running)
			}
		}
		f.keepFor(matrix[i+1:])
	}
}
