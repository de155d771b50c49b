package peers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// RabbitMQ starts one node, whose PID is the Erlang VM's. Other["stream"] is
// the stream listener, and Other["stream+tls"] its secure twin.
//
// RabbitMQ's logins belong to the node, not to a listener: guest may use the
// virtual host "/", and Options.User may use that and "staging".
func RabbitMQ(ctx context.Context, options Options) (*Peer, error) {
	root, err := tool("rabbitmq")
	if err != nil {
		return nil, err
	}
	free, err := freeAddresses(6)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: free[0], Other: map[string]string{"stream": free[1]}}
	if options.CertFile != "" {
		p.SecureAddress, p.Other["stream+tls"] = free[2], free[3]
	}
	mapper, distribution := free[4], free[5]
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	logins, err := json.Marshal(rabbitLogins(options))
	if err != nil {
		return nil, err
	}
	settings, plugins, definitions := filepath.Join(dir, "rabbitmq.conf"), filepath.Join(dir, "plugins"), filepath.Join(dir, "definitions.json")
	if err := errors.Join(
		os.WriteFile(settings, []byte(rabbitSettings(p, options, definitions)), 0o600),
		os.WriteFile(plugins, []byte("[rabbitmq_stream].\n"), 0o600),
		os.WriteFile(definitions, logins, 0o600),
	); err != nil {
		return nil, err
	}

	// Left to itself, Erlang would start a port mapper that outlives it, on every interface.
	const loopback = "127.0.0.1:"
	epmd := exec.Command(filepath.Join(root, "bin", "epmd"), "-address", "127.0.0.1", "-port", strings.TrimPrefix(mapper, loopback))
	if err := p.start(epmd, dir); err != nil {
		return nil, err
	}
	if err := p.await(ctx, listening(mapper)); err != nil {
		return nil, err
	}

	server := exec.Command(filepath.Join(root, "lib", "rabbitmq", "sbin", "rabbitmq-server"))
	server.Dir = dir
	server.Env = []string{
		"PATH=" + filepath.Join(root, "bin") + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + dir,
		"LANG=C.UTF-8",
		"ERL_EPMD_PORT=" + strings.TrimPrefix(mapper, loopback),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RUNNING_UNDER_SYSTEMD=true", // the script then becomes the VM instead of its parent
		"RABBITMQ_NODENAME=rabbit@localhost",
		"RABBITMQ_DIST_PORT=" + strings.TrimPrefix(distribution, loopback),
		"RABBITMQ_CONFIG_FILE=" + settings,
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + plugins,
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE=" + dir,
		"RABBITMQ_LOGS=-",
	}
	if err := p.start(server, dir); err != nil {
		p.Stop()
		return nil, err
	}
	// The listeners open before the node is ready for clients.
	if err := p.await(ctx, func() error {
		log, err := os.ReadFile(p.processes[1].log)
		if err == nil && !bytes.Contains(log, []byte("Server startup complete")) {
			return errors.New("the node is still booting")
		}
		return err
	}); err != nil {
		return nil, err
	}
	return p, nil
}

func rabbitSettings(p *Peer, options Options, definitions string) string {
	settings := fmt.Sprintf(`listeners.tcp.1 = %s
stream.listeners.tcp.1 = %s
stream.advertised_host = 127.0.0.1
distribution.listener.interface = 127.0.0.1
definitions.import_backend = local_filesystem
definitions.local.path = %s
`, p.Address, p.Other["stream"], definitions)
	if p.SecureAddress != "" {
		settings += fmt.Sprintf(`listeners.ssl.1 = %s
stream.listeners.ssl.1 = %s
stream.advertised_tls_host = 127.0.0.1
ssl_options.certfile = %s
ssl_options.keyfile = %s
ssl_options.verify = verify_none
`, p.SecureAddress, p.Other["stream+tls"], options.CertFile, options.KeyFile)
	}
	return settings
}

// rabbitLogins returns a definitions file.
func rabbitLogins(options Options) map[string][]map[string]string {
	definitions := map[string][]map[string]string{"vhosts": {{"name": "/"}}}
	admit := func(user, password string, vhosts ...string) {
		definitions["users"] = append(definitions["users"], map[string]string{"name": user, "password": password, "tags": ""})
		for _, vhost := range vhosts {
			definitions["permissions"] = append(definitions["permissions"],
				map[string]string{"user": user, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"})
		}
	}
	admit("guest", "guest", "/")
	if options.User != "" {
		definitions["vhosts"] = append(definitions["vhosts"], map[string]string{"name": "staging"})
		admit(options.User, options.Password, "/", "staging")
	}
	return definitions
}
