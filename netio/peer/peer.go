// Package peer connects the nodes of a cluster.
//
// With a secret, a connection is TLS 1.3, and each side proves that it knows the
// secret by a MAC over that very session's keys. So the certificates, which are
// made at the start, need no authority. Without one it is plain TCP, which is
// only for nodes on one machine.
package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// MinSecretSize keeps a secret beyond guessing by whoever has seen a proof of it.
const MinSecretSize = 16

const (
	handshakeTimeout = 2 * time.Second
	maxHandshakes    = 64
	// The greeting tells a peer from anything else that connects, and says whether it has a secret.
	plainGreeting  = "SPWPEER\x00"
	secretGreeting = "SPWPEER\x01"
)

// Network is a node's listener and dialer.
type Network struct {
	listener net.Listener
	secret   []byte
	tls      *tls.Config
	log      *slog.Logger
	warnings *rate.Limiter

	ctx      context.Context
	cancel   func()
	accepted chan net.Conn
	running  sync.WaitGroup
}

// New takes over a listener.
func New(listener net.Listener, secret string, log *slog.Logger) (*Network, error) {
	n := &Network{listener: listener, secret: []byte(secret), log: log, warnings: rate.NewLimiter(0.1, 3), accepted: make(chan net.Conn)}
	if secret != "" {
		public, private, _ := ed25519.GenerateKey(nil) // the system's source does not fail
		template := new(x509.Certificate)
		certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		n.tls = &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
			MinVersion:   tls.VersionTLS13, InsecureSkipVerify: true, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		}
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.running.Go(n.acceptAll)
	return n, nil
}

func (n *Network) acceptAll() {
	handshakes := make(chan struct{}, maxHandshakes)
	for n.ctx.Err() == nil {
		raw, err := n.listener.Accept()
		if err != nil {
			select {
			case <-time.After(50 * time.Millisecond):
			case <-n.ctx.Done():
			}
			continue
		}
		handshakes <- struct{}{}
		n.running.Go(func() {
			defer func() { <-handshakes }()
			conn, err := n.handshake(n.ctx, raw, false)
			if err != nil {
				if n.ctx.Err() == nil && !errors.Is(err, io.EOF) && n.warnings.Allow() {
					n.log.Warn("refused a peer", "remote", raw.RemoteAddr().String(), "error", err)
				}
				return
			}
			select {
			case n.accepted <- conn:
			case <-n.ctx.Done():
				_ = conn.Close()
			}
		})
	}
}

// Accept returns a connection from a peer. It fails only after Close.
func (n *Network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.accepted:
		return conn, nil
	case <-n.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Dial returns a connection to a peer.
func (n *Network) Dial(ctx context.Context, address string) (net.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return n.handshake(ctx, raw, true)
}

// Close stops listening. The connections that it has returned are their owners'.
func (n *Network) Close() error {
	n.cancel()
	err := n.listener.Close()
	n.running.Wait()
	return err
}

// handshake closes raw if it fails.
func (n *Network) handshake(ctx context.Context, raw net.Conn, dialing bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, err := n.authenticate(raw, dialing)
	if !inTime() {
		return nil, fmt.Errorf("the handshake has not ended: %w", ctx.Err())
	}
	if err != nil {
		_ = raw.Close()
	}
	return conn, err
}

func (n *Network) authenticate(raw net.Conn, dialing bool) (net.Conn, error) {
	own := plainGreeting
	if n.tls != nil {
		own = secretGreeting
	}
	switch heard, err := exchange(raw, []byte(own)); {
	case err != nil:
		return nil, err
	case string(heard) != plainGreeting && string(heard) != secretGreeting:
		return nil, errors.New("that is not a node's port for its peers")
	case string(heard) != own:
		return nil, errors.New("only one of the two nodes has a cluster secret")
	case n.tls == nil:
		return raw, nil
	}
	conn := tls.Server(raw, n.tls)
	if dialing {
		conn = tls.Client(raw, n.tls)
	}
	if err := conn.Handshake(); err != nil {
		return nil, err
	}
	state := conn.ConnectionState()
	keys, err := state.ExportKeyingMaterial("spillway peer", nil, sha256.Size)
	if err != nil {
		return nil, err
	}
	return abrupt{conn, raw}, n.prove(conn, keys, dialing)
}

// prove has the dialer go first, so that a stranger who connects learns nothing.
func (n *Network) prove(conn net.Conn, keys []byte, dialing bool) error {
	proof := func(ofDialer bool) []byte {
		mac := hmac.New(sha256.New, n.secret)
		fmt.Fprint(mac, ofDialer)
		mac.Write(keys)
		return mac.Sum(nil)
	}
	errSecret := errors.New("the two nodes have different cluster secrets")
	if dialing {
		if heard, err := exchange(conn, proof(true)); err != nil || !hmac.Equal(heard, proof(false)) {
			return errSecret
		}
		return nil
	}
	heard := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, heard); err != nil {
		return err
	}
	if !hmac.Equal(heard, proof(true)) {
		return errSecret
	}
	_, err := conn.Write(proof(false))
	return err
}

// exchange writes own, and reads as much.
func exchange(conn net.Conn, own []byte) ([]byte, error) {
	heard := make([]byte, len(own))
	_, err := conn.Write(own)
	if err == nil {
		_, err = io.ReadFull(conn, heard)
	}
	return heard, err
}

// abrupt closes without TLS's farewell, which would wait for a peer that has stalled.
type abrupt struct {
	net.Conn
	raw net.Conn
}

func (c abrupt) Close() error { return c.raw.Close() }
