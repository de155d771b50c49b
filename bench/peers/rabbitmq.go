package peers

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// RabbitMQ starts one node, whose PID is the Erlang VM's. Other["stream"] is
// the stream listener, and Other["stream+tls"] its secure twin.
//
// RabbitMQ's logins belong to the node, not to a listener: guest may use the
// virtual host "/", and Options.User may use that and "staging".
func RabbitMQ(ctx context.Context, options Options) (*Peer, error) {
	free, err := freeAddresses(6)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: free[0], Other: map[string]string{"stream": free[1], "mapper": free[4], "distribution": free[5]}}
	if options.CertFile != "" {
		p.SecureAddress, p.Other["stream+tls"] = free[2], free[3]
	}
	if err := startPortMapper(ctx, p, options.Dir); err != nil {
		return nil, err
	}
	node := rabbitNode{name: rabbitName(1), mapper: p.Other["mapper"], cookie: rand.Text(), plugin: "rabbitmq_stream", settings: rabbitListeners(p, options)}
	if err := node.start(ctx, p, options); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// RabbitMQCluster starts three nodes, without streams. Other["monitor"] is each one's
// management API, from which an amqp:// target's monitor parameter reads a queue's members.
func RabbitMQCluster(ctx context.Context, o Options) (Cluster, error) {
	c, err := newCluster("monitor", "mapper", "distribution")
	if err != nil {
		return nil, err
	}
	if err := startPortMapper(ctx, c[0], o.Dir); err != nil {
		return nil, err
	}
	// The API then gathers no statistics, and costs nothing under load.
	settings := "management_agent.disable_metrics_collector = true\nmanagement.tcp.ip = 127.0.0.1\n" +
		"cluster_formation.peer_discovery_backend = classic_config\n"
	for i := range c {
		settings += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i+1, rabbitName(i+1))
	}
	cookie := rand.Text()
	return c, c.start(o.Dir, func(p *Peer, number int, dir string) error {
		node := rabbitNode{
			name: rabbitName(number), mapper: c[0].Other["mapper"], cookie: cookie, plugin: "rabbitmq_management",
			settings: settings + fmt.Sprintf("management.tcp.port = %s\n", port(p.Other["monitor"])),
		}
		return node.start(ctx, p, Options{Dir: dir})
	})
}

func rabbitName(node int) string { return fmt.Sprintf("rabbit%d@localhost", node) }

// startPortMapper runs epmd as a process of p, at Other["mapper"]. Left to itself,
// Erlang would start one that outlives it, on every interface.
func startPortMapper(ctx context.Context, p *Peer, dir string) error {
	epmd, err := tool("rabbitmq", "bin", "epmd")
	if err != nil {
		return err
	}
	if err := p.start(exec.Command(epmd, "-address", "127.0.0.1", "-port", port(p.Other["mapper"])), dir); err != nil {
		return err
	}
	return p.await(ctx, listening(p.Other["mapper"]))
}

// rabbitNode is what differs between a node alone and one of a cluster.
type rabbitNode struct {
	name, mapper, cookie, plugin, settings string
}

func (n rabbitNode) start(ctx context.Context, p *Peer, options Options) error {
	root, err := tool("rabbitmq")
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return err
	}
	logins, err := json.Marshal(rabbitLogins(options))
	if err != nil {
		return err
	}
	settings, plugins, definitions := filepath.Join(dir, "rabbitmq.conf"), filepath.Join(dir, "plugins"), filepath.Join(dir, "definitions.json")
	if err := errors.Join(
		os.WriteFile(settings, []byte(fmt.Sprintf(rabbitSettings, p.Address, definitions)+n.settings), 0o600),
		os.WriteFile(plugins, []byte("["+n.plugin+"].\n"), 0o600),
		os.WriteFile(definitions, logins, 0o600),
		os.WriteFile(filepath.Join(dir, ".erlang.cookie"), []byte(n.cookie), 0o600),
	); err != nil {
		return err
	}

	server := exec.Command(filepath.Join(root, "lib", "rabbitmq", "sbin", "rabbitmq-server"))
	server.Dir = dir
	server.Env = []string{
		"PATH=" + filepath.Join(root, "bin") + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + dir,
		"LANG=C.UTF-8",
		"ERL_EPMD_PORT=" + port(n.mapper),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RUNNING_UNDER_SYSTEMD=true", // the script then becomes the VM instead of its parent
		"RABBITMQ_NODENAME=" + n.name,
		"RABBITMQ_DIST_PORT=" + port(p.Other["distribution"]),
		"RABBITMQ_CONFIG_FILE=" + settings,
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + plugins,
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE=" + dir,
		"RABBITMQ_LOGS=-",
	}
	if err := p.start(server, dir); err != nil {
		return err
	}
	// The listeners open before the node is ready for clients.
	return p.await(ctx, func() error {
		log, err := os.ReadFile(p.processes[len(p.processes)-1].log)
		if err == nil && !bytes.Contains(log, []byte("Server startup complete")) {
			return errors.New("the node is still booting")
		}
		return err
	})
}

const rabbitSettings = `listeners.tcp.1 = %s
distribution.listener.interface = 127.0.0.1
definitions.import_backend = local_filesystem
definitions.local.path = %s
`

// rabbitListeners returns the settings for streams and TLS.
func rabbitListeners(p *Peer, options Options) string {
	settings := fmt.Sprintf("stream.listeners.tcp.1 = %s\nstream.advertised_host = 127.0.0.1\n", p.Other["stream"])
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
		definitions["users"] = append(definitions["users"], map[string]string{"name": user, "password": password, "tags": "management"})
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
