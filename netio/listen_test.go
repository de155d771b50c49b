package netio_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spillway-mq/spillway/netio"
	wire "github.com/spillway-mq/spillway/netio/internal/wiretest"
)

// These only resolve, so that not even a broken guard binds a wide address.
func TestOnlyLoopbackIsAllowedByDefault(t *testing.T) {
	for _, address := range []string{":7420", "0.0.0.0:7420", "[::]:7420", "[::ffff:0.0.0.0]:7420", "192.0.2.1:7420", "[2001:db8::1]:7420", "spillway://:7420"} {
		if addr, err := netio.Resolve("spillway", address, false); addr != nil || !errors.Is(err, netio.ErrExposed) {
			t.Errorf("%s gave %v (%v), want ErrExposed", address, addr, err)
		}
		if _, err := netio.Resolve("spillway", address, true); err != nil {
			t.Errorf("%s is refused even when exposed: %v", address, err)
		}
	}
}

func TestSpellingsOfAnAddress(t *testing.T) {
	relative, err := filepath.Abs("s")
	wire.Must(t, err)
	for address, want := range map[string]string{
		"127.0.0.1:7420":             "127.0.0.1:7420",
		"127.1.2.3:0":                "127.1.2.3:0",
		"[::1]:7420":                 "[::1]:7420",
		"localhost:7420":             "127.0.0.1:7420",
		"127.0.0.1:7420\r":           "127.0.0.1:7420",
		"Spillway://127.0.0.1:7420/": "127.0.0.1:7420",
		"unix:/run/Broker":           "/run/Broker",
		"UNIX:///run/Broker":         "/run/Broker",
		"unix:s":                     relative,
	} {
		if addr, err := netio.Resolve("spillway", address, false); err != nil || addr.String() != want {
			t.Errorf("%q gave %v (%v), want %s", address, addr, err, want)
		}
	}
	for address, cause := range map[string]string{
		"":                                  "expected HOST:PORT",
		"7420":                              "expected HOST:PORT",
		"127.0.0.1:":                        "expected HOST:PORT",
		"tcp://127.0.0.1:7420":              "expected HOST:PORT",
		"127.0.0.1:70000":                   "invalid port",
		"unix:":                             "path of a socket",
		"unix:/" + strings.Repeat("x", 200): "must be shorter",
	} {
		if addr, err := netio.Resolve("spillway", address, true); addr != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v (%v), want an error about %q", address, addr, err, cause)
		}
	}
}

func TestATakenAddressIsLeftToItsOwner(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "unix:" + wire.SocketPath(t)} {
		owner, err := netio.Listen("spillway", address, false)
		wire.Must(t, err)
		defer owner.Close()
		_, err = netio.Listen("spillway", owner.URL(), false)
		if !errors.Is(err, syscall.EADDRINUSE) || err.Error() != "cannot listen on "+owner.URL()+": address already in use" {
			t.Fatalf("got %v", err)
		}
		conn, err := net.Dial(owner.Addr().Network(), owner.Addr().String())
		wire.Must(t, err)
		wire.Must(t, conn.Close())
	}
}

func TestAStaleSocketIsReplaced(t *testing.T) {
	path := wire.SocketPath(t)
	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	wire.Must(t, err)
	killed.SetUnlinkOnClose(false)
	wire.Must(t, killed.Close())

	ln, err := netio.Listen("spillway", "unix:"+path, false)
	wire.Must(t, err)
	wire.Must(t, ln.Close())
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the socket outlived its listener: %v", err)
	}
}

func TestWhatIsNotASocketIsKept(t *testing.T) {
	for name, create := range map[string]func(path string) error{
		"file":      func(path string) error { return os.WriteFile(path, []byte("precious"), 0o600) },
		"directory": func(path string) error { return os.Mkdir(path, 0o700) },
		"symlink":   func(path string) error { return os.Symlink("nowhere", path) },
	} {
		path := wire.SocketPath(t)
		wire.Must(t, create(path))
		if _, err := netio.Listen("spillway", "unix:"+path, false); err == nil || !strings.Contains(err.Error(), "not a socket") {
			t.Errorf("with a %s there, got %v", name, err)
		}
		if info, err := os.Lstat(path); err != nil || info.Mode().Type() == fs.ModeSocket {
			t.Errorf("the %s is gone: %v", name, err)
		}
	}
}
