package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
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
//
// Any node of a cluster leads Dial to the leader. While there is none, it waits
// for a few seconds, and then fails with [ErrNotLeader].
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
		c.targets = append(c.targets, l.target(address, c.tls))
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

// AddressErrors is in the error of a [Dial] that has tried several addresses,
// and has what each one gave.
type AddressErrors map[string]error

func (e AddressErrors) Error() string {
	var parts []string
	for _, address := range slices.Sorted(maps.Keys(e)) {
		parts = append(parts, address+": "+e[address].Error())
	}
	return strings.Join(parts, "; ")
}

func (e AddressErrors) Unwrap() (all []error) {
	for _, address := range slices.Sorted(maps.Keys(e)) {
		all = append(all, e[address])
	}
	return all
}

func (l location) target(address string, config *tls.Config) *target {
	secure := l.secure || config != nil
	dial := func(ctx context.Context) (io.ReadWriteCloser, error) {
		if secure {
			return dialTLS(ctx, l, address, config)
		}
		return dialSocket(ctx, l.network, address)
	}
	follow := func(url string) *target {
		leader, err := parseURL(url)
		if err != nil || leader.network != "tcp" || secure && !leader.secure {
			return nil
		}
		// Another machine's loopback address would be some other broker here.
		if l.network == "tcp" && isLocal(leader.addresses[0]) && !isLocal(address) {
			return nil
		}
		next := l // a node chooses neither the login nor the files
		next.network, next.secure = leader.network, leader.secure
		return next.target(leader.addresses[0], config)
	}
	return &target{address, dial, follow}
}

func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip := net.ParseIP(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

func dialSocket(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, opErr.Err // the caller names the address
	}
	return socket, err
}
