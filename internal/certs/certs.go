// Package certs serves a TLS certificate from files that may be replaced.
package certs

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

// checkInterval is how often a handshake may look at the files.
const checkInterval = time.Second

// Files is a certificate, its key, and perhaps the authorities of its clients.
// It is safe for concurrent use.
type Files struct {
	certFile, keyFile, clientCAFile string
	log                             *slog.Logger

	mu      sync.Mutex
	current *tls.Config
	seen    [][]byte // what the files last held, good or not
	checked time.Time
}

// Open reads PEM files. If clientCAFile is not empty, every client needs a
// certificate that one of those in it has signed.
func Open(certFile, keyFile, clientCAFile string, log *slog.Logger) (*Files, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	f := &Files{certFile: certFile, keyFile: keyFile, clientCAFile: clientCAFile, log: log}
	if err := f.Reload(); err != nil {
		return nil, err
	}
	return f, nil
}

// Config returns a server's settings, which follow the files as they change.
func (f *Files) Config() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: f.forClient}
}

// Reload reads the files now. After an error the old certificate stays in use.
func (f *Files) Reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = nil
	return f.refresh()
}

func (f *Files) forClient(*tls.ClientHelloInfo) (*tls.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checked) >= checkInterval {
		if err := f.refresh(); err != nil {
			f.log.Error("kept the old TLS certificate", "error", err)
		}
	}
	return f.current, nil
}

// refresh does nothing for contents that it has seen, so a fault is reported once.
func (f *Files) refresh() error {
	f.checked = time.Now()
	cert, certErr := os.ReadFile(f.certFile)
	key, keyErr := os.ReadFile(f.keyFile)
	var authorities []byte
	var caErr error
	if f.clientCAFile != "" {
		authorities, caErr = os.ReadFile(f.clientCAFile)
	}
	contents := [][]byte{cert, key, authorities}
	if slices.EqualFunc(contents, f.seen, bytes.Equal) {
		return nil
	}
	f.seen = contents
	if err := cmp.Or(certErr, keyErr, caErr); err != nil {
		return fmt.Errorf("cannot read a TLS file: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w", f.certFile, f.keyFile, err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if f.clientCAFile != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no PEM certificate", f.clientCAFile)
		}
	}
	f.current = config
	return nil
}
