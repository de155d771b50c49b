package spillway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/engine/cluster"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/peer"
)

// Cluster describes a broker's place in a cluster. docs/cluster.md explains it.
type Cluster struct {
	// Node is this broker's number, from 1.
	Node uint64
	// Peers has the "host:port" at which each node reaches another, this one included.
	Peers map[uint64]string
	// Listen is the address to bind for them, if that is not this node's own in Peers.
	Listen string
	// Secret is what the nodes know each other by, and turns TLS on between them.
	// Only a cluster on loopback, without users, may have none.
	Secret string
	// Async confirms a plain send once the leader alone has synced it, so that a
	// failover may lose it.
	Async bool
}

// ErrNoSecret means that a cluster needs [Cluster.Secret].
var ErrNoSecret = errors.New("a cluster that has users, or that other machines can reach, needs a secret")

func (cfg Config) clustered() bool { return len(cfg.Cluster.Peers) > 0 }

func (cfg Config) validateCluster() error {
	switch c := cfg.Cluster; {
	case !cfg.clustered() && (c.Node != 0 || c.Listen != "" || c.Async):
		return errors.New("a node of a cluster needs its peers")
	case !cfg.clustered():
		return nil
	case c.Node == 0:
		return errors.New("a node of a cluster needs its own number")
	case cfg.InMemory:
		return errors.New("a node of a cluster needs a data directory")
	case c.Secret != "" && len(c.Secret) < peer.MinSecretSize:
		return fmt.Errorf("the cluster's secret must have at least %d bytes", peer.MinSecretSize)
	case c.Secret == "" && len(cfg.Users) > 0:
		return ErrNoSecret
	}
	c := cfg.Cluster
	if err := cluster.Validate(c.Node, c.Peers); err != nil || c.Secret != "" {
		return err
	}
	for _, address := range append(slices.Collect(maps.Values(c.Peers)), c.Listen) {
		if _, err := netio.Resolve("peer", address, false); errors.Is(err, ErrExposed) {
			return ErrNoSecret
		}
	}
	return nil
}

// clusterHeartbeat has clients leave a leader that hangs within seconds.
const clusterHeartbeat = time.Second

func (cfg Config) heartbeat() time.Duration {
	if cfg.clustered() {
		return cmp.Or(cfg.Heartbeat, clusterHeartbeat)
	}
	return cfg.Heartbeat
}

func (cfg Config) listenForPeers() (net.Listener, error) {
	c := cfg.Cluster
	return netio.Listen("peer", cmp.Or(c.Listen, c.Peers[c.Node]), c.Secret != "")
}

func (b *Broker) joinCluster(listener net.Listener) error {
	c, log := b.cfg.Cluster, b.cfg.Logger
	network, err := peer.New(listener, c.Secret, log)
	if err != nil {
		return err
	}
	urls := b.URLs()[:len(b.urls)-len(b.cfg.Probe)] // nobody is sent to a probe
	node, err := cluster.Start(cluster.Config{
		Node: c.Node, Peers: maps.Clone(c.Peers), Async: c.Async, Network: network, URLs: urls, Logger: log,
		Engine: b.engineConfig, Serve: b.serve, Withdraw: b.withdraw,
	})
	if err != nil {
		return errors.Join(err, network.Close())
	}
	b.closers = append(b.closers, node.Close)
	return nil
}

// withdraw undoes serve.
func (b *Broker) withdraw() {
	b.mu.Lock()
	b.engine = nil
	b.mu.Unlock()
	b.admin.Ready(nil)
	b.server.Withdraw()
	_ = b.native.Close() // it only waits
}

// Detach turns the data directory of a stopped node into that of a single
// broker, with all that the node has received. It is the way out when most of
// a cluster is lost for good. The other nodes must never run again as they are.
func Detach(path string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(cluster.Detach(dir), dir.Close())
}
