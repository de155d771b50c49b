package netio

import (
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

// Listener is a bound TCP address or unix socket.
type Listener struct{ net.Listener }

// Listen binds "host:port" or "unix:PATH". Unless exposed is set, a TCP
// address must be a loopback one.
func Listen(address string, exposed bool) (*Listener, error) {
	var ln net.Listener
	var err error
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		ln, err = listenUnix(strings.TrimPrefix(path, "//"))
	} else {
		ln, err = listenTCP(strings.TrimPrefix(address, "spillway://"), exposed)
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok {
		err = syscallErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return &Listener{ln}, nil
}

func listenTCP(address string, exposed bool) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !exposed && !addr.IP.IsLoopback() {
		return nil, ErrExposed
	}
	return net.ListenTCP("tcp", addr)
}

func listenUnix(path string) (net.Listener, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path); len(path) >= limit {
		return nil, fmt.Errorf("a socket's full path must be shorter than %d bytes", limit)
	}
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

// URL returns what a native client dials to reach the listener.
func (ln *Listener) URL() string {
	if addr, ok := ln.Addr().(*net.UnixAddr); ok {
		return "unix://" + addr.Name
	}
	return "spillway://" + ln.Addr().String()
}
