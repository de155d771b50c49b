package peers

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
)

// ActiveMQ starts ActiveMQ Classic on KahaDB, with OpenWire at Address and STOMP
// at Other["stomp"]. It has priorities and the scheduler on, and no TLS or login.
// Synced makes it store every persistent message that it confirms, even one that
// is consumed at once.
func ActiveMQ(ctx context.Context, o Options) (*Peer, error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0], Other: map[string]string{"stomp": addresses[1]}}
	if err := RestartActiveMQ(ctx, p, o); err != nil {
		return nil, err
	}
	return p, nil
}

// RestartActiveMQ kills p, if it runs, and starts it on the same ports and on the data in o.Dir.
func RestartActiveMQ(ctx context.Context, p *Peer, o Options) error {
	libs, err := tool("activemq", "libs")
	if err != nil {
		return err
	}
	p.Stop()
	// The heap is that of the distribution's bin/setenv.
	server := exec.Command("java", "-Xms64M", "-Xmx2G", "-cp", libs+":"+filepath.Join(libs, "*"),
		"ActiveMQPeer", p.Address, p.Other["stomp"], strconv.FormatBool(o.Synced))
	server.Dir = o.Dir
	if err := p.start(server, o.Dir); err != nil {
		return err
	}
	return p.await(ctx, listening(p.Other["stomp"])) // which opens last
}
