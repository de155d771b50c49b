//go:build interop && linux

package interop

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// TestCluster shows Java three nodes as one broker, whose restart kills the leader.
func TestCluster(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var peers, openwire, native []string
	for i := range 3 {
		ln, err := net.Listen("tcp", fmt.Sprintf("127.0.8.%d:0", i+1))
		must(t, err)
		peers = append(peers, fmt.Sprint(i+1, "=", ln.Addr()))
		must(t, ln.Close())
	}
	var nodes []*broker
	for i := range peers {
		b, err := startSpillway(ctx, t, "--node", fmt.Sprint(i+1), "--peers", strings.Join(peers, ","))
		must(t, err)
		nodes, openwire, native = append(nodes, b), append(openwire, b.openwire), append(native, b.native)
	}
	all := &broker{name: "spillway", openwire: strings.Join(openwire, ","), native: strings.Join(native, ",")}
	var dead *broker
	all.restart = func() error {
		if dead != nil {
			if err := dead.restart(); err != nil {
				return err
			}
		}
		leader, err := leaderOfWhole(ctx, all.native)
		if err != nil {
			return err
		}
		dead = nodes[leader-1]
		return syscall.Kill(dead.pid, syscall.SIGKILL)
	}
	runSuite(ctx, t, all, clients[len(clients)-1], []string{"Cluster"})
}

// leaderOfWhole waits until every node is up to date.
func leaderOfWhole(ctx context.Context, addresses string) (uint64, error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := client.Dial(ctx, "spillway://"+addresses, client.ReconnectFor(0))
		if err != nil {
			continue
		}
		status, err := conn.Cluster(ctx)
		_ = conn.Close()
		if err == nil && !slices.ContainsFunc(status.Members, func(m codec.ClusterMember) bool { return !m.Connected || m.Lag > 0 }) {
			return status.Leader, nil
		}
	}
	return 0, ctx.Err()
}
