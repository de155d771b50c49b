package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// DefaultURL is where a broker listens by default.
const DefaultURL = "spillway://127.0.0.1:" + defaultPort

const defaultPort = "7420"

// Dial connects to the broker at "spillway://host:port" or "unix:///path".
// Given "spillway://host:port,host:port", it takes the first that answers.
// "user:password@" may come before the hosts. "spillways://" is for TLS, and
// takes the parameters ca, cert and key, which name PEM files.
// ctx bounds only the dialling, which fails at once if no broker is there.
func Dial(ctx context.Context, url string, options ...ConnectionOption) (*Connection, error) {
	l, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	c := newConnection(options)
	c.hello.User, c.hello.Password = cmp.Or(l.user, c.hello.User), cmp.Or(l.password, c.hello.Password)
	if c.tls != nil && l.network == "unix" {
		return nil, invalidURL("a unix socket has no TLS")
	}
	for _, address := range l.addresses {
		c.dialers = append(c.dialers, func(ctx context.Context) (io.ReadWriteCloser, error) {
			if l.secure || c.tls != nil {
				return dialTLS(ctx, l, address, c.tls)
			}
			return dialSocket(ctx, l.network, address)
		})
	}
	switch err := c.open(ctx); {
	case err == nil:
		return c, nil
	case errors.Is(err, ErrInUse), errors.Is(err, ErrLogin), errors.Is(err, ErrTLS):
		return nil, err
	default:
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, strings.Join(l.addresses, ", "), err)
	}
}

func dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, opErr.Err // the caller names the address
	}
	return socket, err
}
