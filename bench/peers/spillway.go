package peers

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// SpillwaySTOMP starts a Spillway binary with only its STOMP listener, at Address.
func SpillwaySTOMP(ctx context.Context, binary string, o Options) (*Peer, error) {
	addresses, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0]}
	server := exec.Command(binary, "serve", "--data", filepath.Join(o.Dir, "data"), "--listen", "off", "--openwire", "off", "--http", "off", "--stomp", p.Address)
	if err := p.start(server, o.Dir); err != nil {
		return nil, err
	}
	return p, p.await(ctx, listening(p.Address))
}

// SpillwayCluster starts three nodes of a Spillway binary, with synchronous replication.
func SpillwayCluster(ctx context.Context, binary string, o Options) (Cluster, error) {
	c, err := newCluster("peer")
	if err != nil {
		return nil, err
	}
	var members, hosts []string
	for i, p := range c {
		members, hosts = append(members, fmt.Sprintf("%d=%s", i+1, p.Other["peer"])), append(hosts, p.Address)
	}
	return c, c.start(o.Dir, func(p *Peer, node int, dir string) error {
		server := exec.Command(binary, "serve", "--data", filepath.Join(dir, "data"), "--node", strconv.Itoa(node),
			"--peers", strings.Join(members, ","), "--listen", p.Address, "--openwire", "off", "--stomp", "off", "--http", "off")
		if err := p.start(server, dir); err != nil {
			return err
		}
		return p.await(ctx, func() error { return spillwayVoting(ctx, hosts) })
	})
}

// spillwayVoting returns nil once the leader says that every other node follows it and has a vote.
func spillwayVoting(ctx context.Context, hosts []string) error {
	conn, err := client.Dial(ctx, "spillway://"+strings.Join(hosts, ","))
	if err != nil {
		return err
	}
	defer conn.Close()
	status, err := conn.Cluster(ctx)
	if err != nil {
		return err
	}
	followers := 0
	for _, m := range status.Members {
		if m.Role == codec.RoleFollower && m.Connected {
			followers++
		}
	}
	if followers != len(hosts)-1 {
		return fmt.Errorf("the leader has %d followers", followers)
	}
	return nil
}
