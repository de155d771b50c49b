//go:build linux

// Package servers starts real databases for a test. Each listens only on a
// Unix socket in a directory of its own, and ends with the test.
package servers

import (
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/lib/pq"              // the driver "postgres"
)

// PostgreSQL returns the data source name of an empty database.
func PostgreSQL(t *testing.T) string {
	s := newServer(t)
	s.run("initdb", "--pgdata", s.path("data"), "--username", "test", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")
	s.start(syscall.SIGQUIT, "postgres", "-D", s.path("data"), "-k", s.dir, "-p", "5432", "-c", "listen_addresses=")
	dsn := "host=" + s.dir + " port=5432 user=test dbname=postgres sslmode=disable"
	Await(t, Open(t, "postgres", dsn).Ping)
	return dsn
}

// MySQL returns the data source name of an empty database.
func MySQL(t *testing.T) string {
	s := newServer(t)
	data := "--datadir=" + s.path("data")
	s.run("mysqld", "--no-defaults", data, "--initialize-insecure")
	s.start(syscall.SIGKILL, "mysqld", "--no-defaults", data, "--socket="+s.path("socket"), "--skip-networking", "--mysqlx=OFF")
	dsn := "root@unix(" + s.path("socket") + ")/"
	db := Open(t, "mysql", dsn)
	Await(t, func() error {
		_, err := db.Exec("CREATE DATABASE test")
		return err
	})
	return dsn + "test"
}

// Redis returns the path of an empty server's socket.
func Redis(t *testing.T) string {
	s := newServer(t)
	s.start(syscall.SIGKILL, "redis-server", "--port", "0", "--unixsocket", s.path("socket"), "--save", "")
	Await(t, func() error {
		conn, err := net.Dial("unix", s.path("socket"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return s.path("socket")
}

// Open opens a database until the test ends.
func Open(t *testing.T, driver, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await waits for check to return nil.
func Await(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

type server struct {
	t    *testing.T
	dir  string
	user *syscall.Credential
}

func newServer(t *testing.T) *server {
	dir, err := os.MkdirTemp("", "db") //nolint:usetesting // another user must reach it, and a socket's path must be short
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &server{t: t, dir: dir}
	if os.Getuid() == 0 { // the databases will not run as root
		const nobody = 65534
		s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		Must(t, os.Chown(dir, nobody, nobody))
	}
	return s
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) command(stop syscall.Signal, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	if cmd.Err != nil {
		s.t.Fatalf("%v; \"make examples\" installs it", cmd.Err)
	}
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user, Pdeathsig: stop}
	cmd.Cancel = func() error { return cmd.Process.Signal(stop) }
	return cmd
}

func (s *server) run(name string, args ...string) {
	if out, err := s.command(syscall.SIGKILL, name, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

func (s *server) start(stop syscall.Signal, name string, args ...string) {
	cmd := s.command(stop, name, args...)
	cmd.Stdout = s.t.Output()
	cmd.Stderr = cmd.Stdout
	Must(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
}
