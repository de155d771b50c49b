package admin_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
)

type node struct {
	*spillway.Broker
	site
	probe  site
	number int
}

// startCluster returns once all three nodes are ready.
func startCluster(t *testing.T) (leader node, followers []node) {
	peers, anyPort := map[uint64]string{}, []string{"127.0.0.1:0"}
	for n := range uint64(3) {
		ln := must(net.Listen("tcp", anyPort[0]))
		peers[1+n] = ln.Addr().String()
		ok(t, ln.Close())
	}
	var all []node
	for n := range peers {
		b := must(spillway.Start(spillway.Config{
			DataDir: t.TempDir(), DiskLimit: 32 << 20, STOMP: anyPort, HTTP: anyPort, Probe: anyPort,
			Cluster: spillway.Cluster{Node: n, Peers: peers}, Logger: slog.New(slog.DiscardHandler),
		}))
		t.Cleanup(func() { ok(t, b.Close()) })
		all = append(all, node{b, newSite(t, b.URLs()[1]), newSite(t, b.URLs()[2]), int(n)})
		if len(all) == 1 {
			eventually(t, "a node that waits for its peers", func() bool { return all[0].probe.get("/readyz").expect(503, "leader", 0).at("role") == "joining" })
		}
	}
	eventually(t, "a leader and two followers", func() bool {
		followers = nil
		for _, n := range all {
			if n.probe.get("/readyz?leader").status == 200 {
				leader = n
			} else if n.probe.get("/readyz").status == 200 {
				followers = append(followers, n)
			}
		}
		return leader.Broker != nil && len(followers) == 2
	})
	return leader, followers
}

func TestAFollowerNamesTheLeader(t *testing.T) {
	t.Parallel()
	leader, followers := startCluster(t)
	f := followers[0]
	leader.do("POST messages?name=orders", "x").expect(200)
	leader.get("/readyz").expect(200, "role", "leader", "leader", leader.number)
	f.get("/readyz?leader").expect(503, "role", "follower", "leader", leader.number, "caught_up", true)
	f.get("overview").expect(200, "cluster.role", "follower", "cluster.members.#", 3, fmt.Sprintf("cluster.members.%d.urls.#", leader.number-1), 2)
	for _, line := range []string{"POST messages?name=orders", "POST purge?name=orders", "GET destinations", "GET messages?name=orders"} {
		f.do(line, "").expect(503, "error.code", "not_leader", "error.leader", leader.url)
	}
	lag := fmt.Sprintf(`cluster_member_lag_entries{member="%d"}`, f.number)
	if m := f.metrics(); m[`cluster_role{role="follower"}`] != 1 || m["cluster_leader"] != float64(leader.number) || m["cluster_term"] == 0 {
		t.Errorf("a follower has %v", m)
	}

	socket := must(net.Dial("tcp", strings.TrimPrefix(f.URLs()[0], "stomp://")))
	defer socket.Close()
	ok(t, socket.SetDeadline(time.Now().Add(15*time.Second)))
	must(io.WriteString(socket, "CONNECT\naccept-version:1.2\nhost:x\n\n\x00"))
	if got := string(must(io.ReadAll(socket))); !strings.HasPrefix(got, "ERROR\n") || !strings.Contains(strings.ReplaceAll(got, `\c`, ":"), leader.URLs()[0]) {
		t.Errorf("a STOMP client got %q", got)
	}

	ok(t, f.Close())
	leader.do("POST messages?name=orders", "x").expect(200)
	eventually(t, "the lag of a node that is down", func() bool { return leader.metrics()[lag] > 0 })
}

func TestAChangeInFlightWhenTheLeaderStepsDownIsUnconfirmed(t *testing.T) {
	t.Parallel()
	leader, followers := startCluster(t)
	leader.do("POST messages?name=orders", "x").expect(200)
	for _, f := range followers {
		ok(t, f.Close())
	}
	// On a slow machine it has stepped down already, and then nothing may have been done.
	if a := leader.do("POST purge?name=orders", ""); a.status != 503 {
		a.fails(504, "unconfirmed")
	} else if reason := a.at("error.reason"); strings.Contains(reason, "waited") {
		t.Errorf("a purge that had begun gave %s", a.body)
	} else {
		t.Skip("the leader was gone before the request:", reason)
	}
	eventually(t, "a node that knows of no leader", func() bool { return leader.get("/readyz").at("role") == "candidate" })
	leader.get("/readyz").expect(503, "leader", 0)
}
