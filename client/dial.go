package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// DefaultURL is where a broker listens by default.
const DefaultURL = "spillway://127.0.0.1:" + defaultPort

const defaultPort = "7420"

// Dial connects to the broker at "spillway://host:port" or "unix:///path".
// Given "spillway://host:port,host:port", it takes the first that answers.
// ctx bounds only the dialling, which fails at once if no broker is there.
func Dial(ctx context.Context, url string, options ...ConnectionOption) (*Connection, error) {
	network, addresses, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	var dialers []dialer
	for _, address := range addresses {
		dialers = append(dialers, socketDialer(network, address))
	}
	conn, err := open(ctx, dialers, options)
	if err != nil && !errors.Is(err, ErrInUse) {
		err = fmt.Errorf("%w at %s: %w", ErrUnreachable, strings.Join(addresses, ", "), err)
	}
	return conn, err
}

func socketDialer(network, address string) dialer {
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			return nil, opErr.Err // the caller names the address
		}
		return socket, err
	}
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
