package drivertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certs is a private CA, and a certificate from it for localhost and
// 127.0.0.1, which suits a server or a client.
type Certs struct {
	CAFile, CertFile, KeyFile string      // PEM; the key is PKCS #8
	TLS                       *tls.Config // for a client that trusts only this CA
}

// Certificates makes new Certs, whose files last as long as the test.
func Certificates(t testing.TB) Certs {
	t.Helper()
	ok := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		ok(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	issue := func(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		ok(err)
		if parent == nil {
			parent, signer = template, key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
		ok(err)
		cert, err := x509.ParseCertificate(der)
		ok(err)
		return cert, key
	}

	ca, caKey := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test CA"}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}, nil, nil)
	cert, key := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, ca, caKey)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	ok(err)
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return Certs{
		CAFile:   write("ca.pem", "CERTIFICATE", ca.Raw),
		CertFile: write("cert.pem", "CERTIFICATE", cert.Raw),
		KeyFile:  write("key.pem", "PRIVATE KEY", keyDER),
		TLS:      &tls.Config{RootCAs: roots},
	}
}
