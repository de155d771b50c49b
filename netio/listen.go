package netio

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ErrExposed means that an address can be reached from other machines.
var ErrExposed = errors.New("it is not a loopback address, and anyone who reaches it could read and send messages")

var secureSchemes = map[string]string{"spillway": "spillways", "tcp": "ssl", "stomp": "stomp+ssl", "http": "https"}

// Listener is a bound TCP address or unix socket.
type Listener struct {
	net.Listener
	// TLS, if it is set before the listener is served, is what its clients must speak.
	TLS    *tls.Config
	scheme string
}

// Listen binds "host:port" or "unix:PATH", for the clients whose URLs have that
// scheme. Unless exposed is set, a TCP address must be a loopback one.
func Listen(scheme, address string, exposed bool) (*Listener, error) {
	var ln net.Listener
	addr, err := Resolve(scheme, address, exposed)
	switch addr := addr.(type) {
	case *net.TCPAddr:
		ln, err = net.ListenTCP("tcp", addr)
	case *net.UnixAddr:
		ln, err = listenUnix(addr.Name)
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		err = syscallErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return &Listener{Listener: ln, scheme: scheme}, nil
}

// Resolve returns what may be bound for address, which is spelled as a client
// would spell it.
func Resolve(ownScheme, address string, exposed bool) (net.Addr, error) {
	address = strings.TrimSpace(address)
	switch scheme, rest, _ := strings.Cut(address, ":"); {
	case strings.EqualFold(scheme, "unix"):
		return resolveUnix(strings.TrimPrefix(rest, "//"))
	case strings.EqualFold(scheme, ownScheme) && strings.HasPrefix(rest, "//"):
		address = strings.Trim(rest, "/")
	}
	// An empty address or port would resolve to any address or port.
	if _, port, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("expected HOST:PORT or unix:PATH: %w", err)
	} else if port == "" {
		return nil, errors.New("expected HOST:PORT, but the port is empty")
	}
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !exposed && !addr.IP.IsLoopback() {
		return nil, ErrExposed
	}
	return addr, nil
}

func resolveUnix(path string) (net.Addr, error) {
	if path == "" {
		return nil, errors.New("expected the path of a socket after unix")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path); len(path) >= limit {
		return nil, fmt.Errorf("a socket's full path must be shorter than %d bytes", limit)
	}
	return &net.UnixAddr{Net: "unix", Name: path}, nil
}

func listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, errors.New("something that is not a socket is at that path")
		}
		// Only a socket that a killed process has left behind is replaced.
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
	return net.Listen("unix", path)
}

// Exposed reports whether other machines can reach the listener.
func (ln *Listener) Exposed() bool {
	addr, ok := ln.Addr().(*net.TCPAddr)
	return ok && !addr.IP.IsLoopback()
}

// URL returns what a client dials to reach the listener.
func (ln *Listener) URL() string {
	if addr, ok := ln.Addr().(*net.UnixAddr); ok {
		return "unix://" + addr.Name
	}
	if ln.TLS != nil {
		return secureSchemes[ln.scheme] + "://" + ln.Addr().String()
	}
	return ln.scheme + "://" + ln.Addr().String()
}
