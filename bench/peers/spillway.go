package peers

import (
	"context"
	"os/exec"
	"path/filepath"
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
