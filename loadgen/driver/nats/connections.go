package nats

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// writeBuffer lets a busy producer make fewer system calls than the default
// 32 KiB. An idle one still writes at once.
const writeBuffer = 256 << 10

// keyHeader carries a message's key, for which NATS has no place of its own.
const keyHeader = "Key"

// connections is those that close together.
type connections struct {
	sockets driver.Sockets
	mu      sync.Mutex
	conns   []*nats.Conn
}

type dialFunc func(address string) (net.Conn, error)

func (f dialFunc) Dial(_, address string) (net.Conn, error) { return f(address) }

func (c *connections) connect(ctx context.Context, a driver.Address) (*nats.Conn, error) {
	options := []nats.Option{
		nats.SetCustomDialer(dialFunc(func(address string) (net.Conn, error) { return c.sockets.Dial(ctx, address) })),
		nats.NoReconnect(),
		nats.IgnoreDiscoveredServers(),
		nats.WriteBufferSize(writeBuffer),
		nats.SkipSubjectValidation(),
		// The default prints to stderr. Dropped messages show in the audit.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if a.User != "" {
		options = append(options, nats.UserInfo(a.User, a.Password))
	} else if a.Password != "" {
		options = append(options, nats.Token(a.Password))
	}
	if a.TLS != nil {
		options = append(options, nats.Secure(a.TLS))
	}
	conn, err := nats.Connect(strings.Join(a.Hosts, ","), options...)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns = append(c.conns, conn)
	return conn, nil
}

// connectToLeader prefers the host that leads a stream or a consumer, since any other has to relay each message.
func (c *connections) connectToLeader(ctx context.Context, a driver.Address, cluster *jetstream.ClusterInfo) (*nats.Conn, error) {
	if cluster != nil && len(a.Hosts) > 1 {
		for _, host := range a.Hosts {
			one := a
			one.Hosts = []string{host}
			conn, err := c.connect(ctx, one)
			if err != nil {
				continue
			}
			if conn.ConnectedServerName() == cluster.Leader {
				return conn, nil
			}
			conn.Close()
		}
	}
	return c.connect(ctx, a)
}

func (c *connections) close() {
	c.sockets.Close() // first, since a Publish blocked on one holds the lock that Conn.Close needs
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
}

// checkSpec makes once the checks that the client is told to skip for each message.
func checkSpec(spec driver.Spec, conn *nats.Conn) error {
	if spec.Exchange != "" {
		return fmt.Errorf("NATS has no exchange such as %q: name a subject", spec.Exchange)
	}
	for _, subject := range spec.Destinations {
		if strings.ContainsAny(subject, " \t\r\n*>") || strings.Contains("."+subject+".", "..") {
			return fmt.Errorf("%q is not a subject that can be published to", subject)
		}
	}
	if spec.Size > conn.MaxPayload() {
		return fmt.Errorf("a body of %d bytes is over the server's max_payload of %d", spec.Size, conn.MaxPayload())
	}
	return nil
}

// fill makes m carry these, and reuses its map of headers.
func fill(m *nats.Msg, body, key []byte, headers []driver.Header) {
	m.Data = body
	clear(m.Header)
	if key != nil {
		m.Header.Set(keyHeader, string(key))
	}
	for _, h := range headers {
		m.Header.Add(h.Name, h.Value)
	}
}
