package main

import (
	"bytes"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/internal/freeport"
)

// outputOf runs a command in this process, and returns what it prints and then its error.
func outputOf(t *testing.T, args ...string) string {
	var out bytes.Buffer
	if err := run(t.Context(), args, &streams{out: &out, err: &out}); err != nil {
		out.WriteString("error: " + errorLine(err))
	}
	return out.String()
}

func TestClusterCommandsWorkThroughAnyNode(t *testing.T) {
	t.Parallel()
	peers, dirs, nodes := map[uint64]string{}, map[uint64]string{}, map[uint64]*spillway.Broker{}
	reserve := func(n uint64) {
		address, err := freeport.Address()
		if err != nil {
			t.Fatal(err)
		}
		peers[n], dirs[n] = address, t.TempDir()
	}
	start := func(n uint64) {
		b, err := spillway.Start(spillway.Config{
			DataDir: dirs[n], DiskLimit: 32 << 20, Listen: []string{"127.0.0.1:0"},
			Cluster: spillway.Cluster{Node: n, Peers: peers}, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = b.Close() })
		nodes[n] = b
	}
	through := func(n uint64, line string) string {
		return outputOf(t, append(strings.Fields("cluster "+line), "--url", nodes[n].URLs()[0])...)
	}
	expect := func(got, pattern string) {
		t.Helper()
		if !regexp.MustCompile(pattern).MatchString(got) {
			t.Fatalf("got %q, want %q", got, pattern)
		}
	}
	awaitVoters := func(count int) {
		t.Helper()
		upToDate := regexp.MustCompile(`(leader|follower) +true +0 `)
		for deadline := time.Now().Add(30 * time.Second); len(upToDate.FindAllString(through(1, "status"), -1)) != count; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal(through(1, "status"))
			}
		}
	}
	reserve(1)
	reserve(2)
	start(1)
	expect(through(1, "status"), `127.0.0.1:\d+ +node 1 has yet to join its cluster\nerror: found no leader`)
	start(2)
	awaitVoters(2)
	reserve(3)
	start(3)
	expect(through(2, fmt.Sprint("add 3=", peers[3])), "^added node 3")
	awaitVoters(3)
	expect(through(1, "transfer 3"), "^node 3 is the leader")
	awaitVoters(3)
	expect(through(2, "status --json"), `"role":"leader","leader":3`)
	expect(through(1, "remove 3"), "error: node 3 is the leader")
	expect(through(1, "remove 9"), "error: node 9 is not a member")
	expect(through(1, "remove 2 --json"), `"removed":true`)
	expect(through(3, "transfer"), "^node 1 is the leader")

	expect(outputOf(t, "cluster", "detach", dirs[1]), "error: .*stop it first")
	_ = nodes[1].Close()
	expect(outputOf(t, "check", dirs[1]), "error: .*empty directory.*cluster detach")
	expect(outputOf(t, "cluster", "detach", dirs[1]), "^detached")
	expect(outputOf(t, "check", dirs[1]), "No damage found")
}

func TestNothingQuotesTheClustersSecret(t *testing.T) {
	for _, slip := range []string{
		": hunter", ": *hunter", ": [hunter]", ": {hunter}", ": @hunter", `: "hunter`, ": a: hunter", ":hunter", ":hunter: a", "=hunter",
		" hunter: a", ": a\nhunter: a", ":\nhunter:", ": !!int hunter", ": |hunter",
	} {
		if _, err := parseConfig(t, "node: 1\npeers: 1=127.0.0.1:1\ncluster_secret"+slip); err == nil || strings.Contains(err.Error(), "unter") {
			t.Errorf("%q: %v", slip, err)
		}
	}
	for _, line := range []string{" hunter", " -hunter", " --hunter", " a hunter", "=a hunter", "=hunter-hunter-hunter", "s=hunter"} {
		got := outputOf(t, strings.Fields("serve --check --node 1 --peers 1=127.0.0.1:1 --cluster-secret"+line)...)
		if got == "" || strings.Contains(got, "unter") {
			t.Errorf("%q: %s", line, got)
		}
	}
}
