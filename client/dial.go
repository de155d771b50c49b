package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

// DefaultURL is where a broker listens by default.
const DefaultURL = "spillway://127.0.0.1:" + defaultPort

const (
	defaultPort = "7420"
	dialTimeout = 10 * time.Second // for each address, handshake included
)

// Dial connects to the broker at "spillway://host:port" or "unix:///path".
// Given "spillway://host:port,host:port", it takes the first that answers.
// ctx bounds only the dialling.
func Dial(ctx context.Context, url string) (*Connection, error) {
	network, addresses, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		var conn *Connection
		if conn, err = dial(ctx, network, address); err == nil {
			return conn, nil
		}
	}
	return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, strings.Join(addresses, ", "), err)
}

func dial(ctx context.Context, network, address string) (*Connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return nil, opErr.Err // the caller names the address
	} else if err != nil {
		return nil, err
	}
	return Open(ctx, socket)
}

// parseURL never quotes the whole URL, which may hold a password.
func parseURL(url string) (network string, addresses []string, err error) {
	url = strings.TrimSpace(url)
	scheme, rest, _ := strings.Cut(url, ":")
	switch {
	case strings.EqualFold(scheme, "unix"): // unix:PATH too, as a listener spells it
		if rest = strings.TrimPrefix(rest, "//"); rest == "" {
			return "", nil, fmt.Errorf("%w: unix:// needs the path of a socket", ErrInvalidURL)
		}
		return "unix", []string{rest}, nil
	case !strings.Contains(url, "://"):
		rest = url
	case strings.EqualFold(scheme, "spillway"):
		rest = strings.TrimPrefix(rest, "//")
	default:
		return "", nil, fmt.Errorf("%w: it must start with spillway:// or unix://", ErrInvalidURL)
	}
	hosts := strings.TrimSuffix(rest[strings.LastIndex(rest, "@")+1:], "/")
	for address := range strings.SplitSeq(hosts, ",") {
		address = strings.TrimSpace(address)
		if !strings.Contains(address[strings.LastIndex(address, "]")+1:], ":") {
			address += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil || host == "" || strings.ContainsAny(host, "/?#=; ") {
			return "", nil, fmt.Errorf("%w: expected spillway://host:port", ErrInvalidURL)
		}
		addresses = append(addresses, address)
	}
	return "tcp", addresses, nil
}
