package main

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/netio"
	"github.com/spillway-mq/spillway/netio/native"
)

// rig gives each cell a broker of its own.
type rig struct {
	spillway, java string
	duration       time.Duration

	dir  string
	urls map[string]string // by interface
}

func (r *rig) run(ctx context.Context, c *cell) (rate float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute+10*r.duration)
	defer cancel()
	if r.dir, err = os.MkdirTemp("", "matrix"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(r.dir)
	start := r.serve
	if c.via == "slow-disk" {
		start = r.serveSlowly
	}
	stop, err := start(ctx)
	defer stop()
	if err != nil {
		return 0, err
	}
	return c.measure(ctx)
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) serve(ctx context.Context) (stop func(), err error) {
	const free, plain = "127.0.0.1:0", "plain:127.0.0.1:0"
	broker := exec.CommandContext(ctx, r.spillway, "serve", "--data", r.path("data"), "--log-level", "warn",
		"--tls-cert", r.path("tls.pem"), "--tls-key", r.path("tls.pem"),
		"--listen", plain, "--listen", "unix:"+r.path("socket"), "--listen", free, "--openwire", plain, "--stomp", plain, "--http", plain)
	broker.Stderr = os.Stderr
	out, err := broker.StdoutPipe()
	if err = errors.Join(err, writeCertificate(r.path("tls.pem"))); err == nil {
		err = broker.Start()
	}
	if err != nil {
		return func() {}, err
	}
	r.urls = map[string]string{"inproc": "inproc"}
	lines := bufio.NewScanner(out)
	for _, via := range []string{"tcp", "unix", "tls", "openwire", "stomp", "http"} {
		if !lines.Scan() {
			err = errors.New("the broker did not start")
		}
		r.urls[via] = strings.TrimPrefix(lines.Text(), "listening on ")
	}
	r.urls["tls"] += "?ca=" + r.path("tls.pem")
	r.urls["stomp"] += "?syncs=true"
	return func() { _, _ = broker.Process.Kill(), broker.Wait() }, err
}

func writeCertificate(path string) error {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's source does not fail
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, _ := x509.MarshalPKCS8PrivateKey(key) // it knows the kind
	text := fmt.Appendf(nil, "%s%s", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	return errors.Join(err, os.WriteFile(path, text, 0o600))
}

// serveSlowly runs the broker in this process, which is the only way to give it another disk.
func (r *rig) serveSlowly(context.Context) (stop func(), err error) {
	stop = func() {}
	dir, err := disk.OpenDir(r.path("data"))
	if err != nil {
		return stop, err
	}
	e, err := engine.Open(engine.Config{FS: slowDisk{dir}})
	if err != nil {
		return stop, errors.Join(err, dir.Close())
	}
	server := netio.NewServer(netio.Config{Engine: e})
	ln, err := netio.Listen("spillway", "127.0.0.1:0", false)
	if err == nil {
		r.urls, err = map[string]string{"slow-disk": ln.URL()}, server.Serve(ln, native.Protocol(""))
	}
	return func() { _, _, _ = server.Close(), e.Close(), dir.Close() }, err
}

type slowDisk struct{ disk.FS }

func (d slowDisk) Create(name string) (disk.File, error) { return slowly(d.FS.Create(name)) }
func (d slowDisk) Open(name string) (disk.File, error)   { return slowly(d.FS.Open(name)) }

func slowly(f disk.File, err error) (disk.File, error) { return slowFile{f}, err }

type slowFile struct{ disk.File }

func (f slowFile) Sync() error {
	defer func(until time.Time) { time.Sleep(time.Until(until)) }(time.Now().Add(slowSync))
	return f.File.Sync()
}
