package peers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Redis starts redis-server. It keeps an append-only file only if Stored or
// Synced, and never rewrites that. It has one set of users, so a login applies to Address too.
func Redis(ctx context.Context, o Options) (*Peer, error) {
	server, err := tool("redis", "bin", "redis-server")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0]}
	config := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nsave \"\"\nauto-aof-rewrite-percentage 0\n", port(p.Address), o.Dir)
	if o.Synced {
		config += "appendonly yes\nappendfsync always\n"
	} else if o.Stored {
		config += "appendonly yes\nappendfsync everysec\n"
	}
	if o.CertFile != "" {
		p.SecureAddress = addresses[1]
		config += fmt.Sprintf("tls-port %s\ntls-cert-file %q\ntls-key-file %q\ntls-auth-clients no\n", port(p.SecureAddress), o.CertFile, o.KeyFile)
	}
	if o.User != "" {
		config += fmt.Sprintf("user default off\nuser %q on %q ~* +@all\n", o.User, ">"+o.Password)
	}
	file := filepath.Join(o.Dir, "redis.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	if err := p.start(exec.Command(server, file), o.Dir); err != nil {
		return nil, err
	}
	return p, p.await(ctx, listening(p.Address))
}
