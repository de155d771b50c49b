package client

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
)

const (
	recordSize = 16 << 10 // the most that one TLS record holds
	// socketBuffer is for each direction, so that one call carries several records.
	socketBuffer = 120 << 10
)

// TLS makes [Dial] use TLS with these settings, whatever the URL's scheme. Files
// that the URL names take the place of RootCAs and Certificates.
func TLS(config *tls.Config) ConnectionOption {
	return func(c *Connection) { c.tls = cmp.Or(config, new(tls.Config)) }
}

// tlsConfig reads the files each time, so that a reconnect finds renewed ones.
func (l location) tlsConfig(address string, base *tls.Config) (*tls.Config, error) {
	config := cmp.Or(base.Clone(), new(tls.Config))
	config.MinVersion = max(config.MinVersion, tls.VersionTLS12)
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	if l.ca != "" {
		pem, err := os.ReadFile(l.ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", l.ca)
		}
	}
	if l.cert != "" {
		pair, err := tls.LoadX509KeyPair(l.cert, l.key)
		if err != nil {
			return nil, fmt.Errorf("cannot use the certificate %s with the key %s: %w", l.cert, l.key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func dialTLS(ctx context.Context, l location, address string, base *tls.Config) (io.ReadWriteCloser, error) {
	config, err := l.tlsConfig(address, base)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrTLS, err)
	}
	socket, err := dialSocket(ctx, l.network, address)
	if err != nil {
		return nil, err
	}
	s := &secureSocket{address: address, under: bufferedSocket{Conn: socket, in: bufio.NewReaderSize(socket, socketBuffer)}}
	s.conn = tls.Client(&s.under, config)
	if err := s.conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, s.explain(err)
	}
	s.plain, s.under.out = bufio.NewWriterSize(s.conn, recordSize), bufio.NewWriterSize(socket, socketBuffer)
	return s, nil
}

// secureSocket gathers writes into full records, until Flush.
type secureSocket struct {
	address string
	plain   *bufio.Writer
	conn    *tls.Conn
	under   bufferedSocket
}

// Read may be the first to hear that the broker has refused the client's certificate.
func (s *secureSocket) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	if err != nil {
		err = s.explain(err)
	}
	return n, err
}

func (s *secureSocket) Write(p []byte) (int, error) { return s.plain.Write(p) }

func (s *secureSocket) Flush() error { return cmp.Or(s.plain.Flush(), s.under.flush()) }

// Close sends no closing record, which could block. Frames show where they end.
func (s *secureSocket) Close() error { return s.under.Close() }

// explain tells the failures of TLS from those of the network.
func (s *secureSocket) explain(err error) error {
	_, network := errors.AsType[net.Error](err)
	opErr, _ := errors.AsType[*net.OpError](err)
	switch header, _ := errors.AsType[tls.RecordHeaderError](err); {
	case header.Conn != nil:
		return fmt.Errorf("%w: %s does not speak it", ErrTLS, s.address)
	case opErr != nil && opErr.Op == "remote error":
		return fmt.Errorf("%w: %s refused this client: %w", ErrTLS, s.address, opErr.Err)
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, context.Canceled):
		return err
	}
	return fmt.Errorf("%w with %s: %w", ErrTLS, s.address, err)
}

// bufferedSocket is the socket as package tls sees it.
type bufferedSocket struct {
	net.Conn
	in *bufio.Reader

	mu  sync.Mutex    // a read may write an answer
	out *bufio.Writer // nil during the handshake
}

func (b *bufferedSocket) Read(p []byte) (int, error) { return b.in.Read(p) }

func (b *bufferedSocket) Write(p []byte) (int, error) {
	if b.out == nil {
		return b.Conn.Write(p)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.out.Write(p)
}

func (b *bufferedSocket) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.out.Flush()
}
