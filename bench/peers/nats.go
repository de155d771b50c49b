package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// NATS starts nats-server with JetStream. Other["monitor"] is its monitoring
// port, from which a jetstream:// target's monitor parameter reads the sync setting.
// It has one port for clients, so a certificate and a login apply to Address too.
func NATS(ctx context.Context, o Options) (*Peer, error) {
	server, err := tool("bin", "nats-server")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0], Other: map[string]string{"monitor": addresses[1]}}
	sync := "2m" // the default
	if o.Synced {
		sync = "always"
	}
	config := fmt.Sprintf("listen: %q\nhttp: %q\njetstream { store_dir: %q, sync_interval: %q }\n", p.Address, addresses[1], o.Dir, sync)
	if o.CertFile != "" {
		p.SecureAddress = p.Address
		config += fmt.Sprintf("tls { cert_file: %q, key_file: %q }\n", o.CertFile, o.KeyFile)
	}
	if o.User != "" {
		config += fmt.Sprintf("authorization { user: %q, password: %q }\n", o.User, o.Password)
	}
	file := filepath.Join(o.Dir, "nats.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	if err := p.start(exec.Command(server, "--config", file), o.Dir); err != nil {
		return nil, err
	}
	return p, p.await(ctx, listening(p.Address))
}
