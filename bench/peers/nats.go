package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS starts nats-server with JetStream. Other["monitor"] is its monitoring
// port, from which a jetstream:// target's monitor parameter reads the sync setting.
// It has one port for clients, so a certificate and a login apply to Address too.
func NATS(ctx context.Context, o Options) (*Peer, error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0], Other: map[string]string{"monitor": addresses[1]}}
	config := ""
	if o.CertFile != "" {
		p.SecureAddress = p.Address
		config += fmt.Sprintf("tls { cert_file: %q, key_file: %q }\n", o.CertFile, o.KeyFile)
	}
	if o.User != "" {
		config += fmt.Sprintf("authorization { user: %q, password: %q }\n", o.User, o.Password)
	}
	if err := startNATS(p, o, config); err != nil {
		return nil, err
	}
	return p, p.await(ctx, listening(p.Address))
}

// NATSCluster starts three servers like that of [NATS]. Each stream chooses its own number of replicas.
func NATSCluster(ctx context.Context, o Options) (Cluster, error) {
	c, err := newCluster("monitor", "route")
	if err != nil {
		return nil, err
	}
	var routes []string
	for _, p := range c {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+p.Other["route"]))
	}
	return c, c.start(o.Dir, func(p *Peer, node int, dir string) error {
		config := fmt.Sprintf("server_name: n%d\ncluster { name: peers, listen: %q, routes: [%s] }\n", node, p.Other["route"], strings.Join(routes, ", "))
		if err := startNATS(p, Options{Dir: dir, Synced: o.Synced}, config); err != nil {
			return err
		}
		return p.await(ctx, func() error { return natsReplicates(ctx, p, fmt.Sprint("probe", node)) })
	})
}

func startNATS(p *Peer, o Options, config string) error {
	server, err := tool("bin", "nats-server")
	if err != nil {
		return err
	}
	sync := "2m" // the default
	if o.Synced {
		sync = "always"
	}
	config += fmt.Sprintf("listen: %q\nhttp: %q\njetstream { store_dir: %q, sync_interval: %q }\n", p.Address, p.Other["monitor"], o.Dir, sync)
	file := filepath.Join(o.Dir, "nats.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	return p.start(exec.Command(server, "--config", file), o.Dir)
}

// natsReplicates returns nil once p can make a stream on every node. It removes that again.
func natsReplicates(ctx context.Context, p *Peer, stream string) error {
	conn, err := nats.Connect(p.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a cluster with no leader may not answer
	defer cancel()
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: stream, Replicas: clusterSize}); err != nil {
		return err
	}
	return js.DeleteStream(ctx, stream)
}
