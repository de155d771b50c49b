package spillway_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/certs"
	"github.com/spillway-mq/spillway/loadgen/driver/drivertest"
)

// tlsBroker has a TLS port for each protocol, and a plain one beside each.
type tlsBroker struct {
	*spillway.Broker
	drivertest.Certs
	t       *testing.T
	files   *certs.Files
	logFile string
}

const (
	nativePort = 2 * iota
	openWirePort
	stompPort
	plainPort = 1 // added to one of those
)

func startTLS(t *testing.T, cfg spillway.Config, clientCerts bool) *tlsBroker {
	t.Helper()
	b := &tlsBroker{t: t, Certs: drivertest.Certificates(t), logFile: filepath.Join(t.TempDir(), "log")}
	log := must(os.Create(b.logFile))
	t.Cleanup(func() { _ = log.Close() })
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	clientCA := ""
	if clientCerts {
		clientCA = b.CAFile
	}
	b.files = must(certs.Open(b.CertFile, b.KeyFile, clientCA, cfg.Logger))
	both := []string{"127.0.0.1:0", "plain:127.0.0.1:0"}
	cfg.InMemory, cfg.TLS, cfg.Listen, cfg.OpenWire, cfg.STOMP = true, b.files.Config(), both, both, both
	b.Broker = start(t, cfg)
	return b
}

func (b *tlsBroker) address(port int) string {
	_, address, _ := strings.Cut(b.URLs()[port], "://")
	return address
}

func (b *tlsBroker) log() string { return string(must(os.ReadFile(b.logFile))) }

func (b *tlsBroker) until(what string, holds func() bool) {
	b.t.Helper()
	for ctx := bounded(b.t); !holds(); time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			b.t.Fatalf("gave up waiting until %s; the log:\n%s", what, b.log())
		}
	}
}

func (b *tlsBroker) dial(url string, options ...client.ConnectionOption) (*client.Connection, error) {
	conn, err := client.Dial(bounded(b.t), url, options...)
	if err == nil {
		b.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func (b *tlsBroker) url() string { return b.URLs()[nativePort] + "?ca=" + b.CAFile }

func (b *tlsBroker) socket(port int) net.Conn {
	conn := must(net.Dial("tcp", b.address(port)))
	b.t.Cleanup(func() { _ = conn.Close() })
	ok(b.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	return conn
}

func (b *tlsBroker) secure(port int, certificates ...tls.Certificate) *tls.Conn {
	return tls.Client(b.socket(port), &tls.Config{RootCAs: b.TLS.RootCAs, ServerName: "localhost", Certificates: certificates})
}

const stompConnect = "CONNECT\naccept-version:1.2\nhost:h\n\n\x00"

func wantIn(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("got %.500q, want %q in it", text, want)
	}
}

func TestTLSCarriesMessagesOfEverySize(t *testing.T) {
	b := startTLS(t, spillway.Config{}, false)
	conn := must(b.dial(b.URLs()[nativePort], client.TLS(b.TLS)))
	producer := must(conn.Session().Producer(bounded(t), orders))
	consumer := must(conn.Session().Consumer(bounded(t), orders))
	for _, size := range []int{0, 100, 16<<10 - 1, 16 << 10, 200 << 10, 20 << 20} {
		body := make([]byte, size)
		_, _ = rand.Read(body)
		ok(t, producer.Send(bounded(t), &client.Message{Body: body}))
		if m := must(consumer.Receive(bounded(t))); !bytes.Equal(m.Body, body) {
			t.Errorf("%d bytes came back as %d others", size, len(m.Body))
		}
	}
}

func TestTLSHoldsBackASTOMPSenderThatHasClosedItsHalf(t *testing.T) {
	const count = 2000
	b := startTLS(t, spillway.Config{Policies: []spillway.Policy{{Destination: orders, MaxLength: 10}}}, false)
	padding := strings.Repeat(" ", 1000)
	frames := bytes.NewBufferString(stompConnect)
	for i := range count {
		fmt.Fprintf(frames, "SEND\ndestination:/queue/orders\nreceipt:r%d\n\n%d%s\x00", i, i, padding)
	}
	sender, written := b.secure(stompPort), make(chan error, 1)
	go func() {
		_, err := frames.WriteTo(sender)
		written <- errors.Join(err, sender.CloseWrite())
	}()
	conn := connect(t, b.Broker)
	b.until("the queue is full", func() bool { return slices.Contains(slices.Collect(maps.Values(backlogs(t, conn))), 10) })
	consumer := must(conn.Session().Consumer(bounded(t), orders))
	for i := range count {
		if m := must(consumer.Receive(bounded(t))); string(m.Body) != fmt.Sprint(i, padding) {
			t.Fatalf("message %d is %.20q", i, m.Body)
		}
	}
	ok(t, <-written)
	if receipts := strings.Count(string(must(io.ReadAll(sender))), "receipt-id:r"); receipts != count {
		t.Errorf("got %d receipts", receipts)
	}
}

func TestAClientCertificateIsRequiredAndLogsIn(t *testing.T) {
	hash := must(spillway.HashPassword("p?ss"))
	b := startTLS(t, spillway.Config{Users: []spillway.User{
		{Name: "localhost", PasswordHash: hash, Send: []client.Destination{orders}}, {Name: "ops", PasswordHash: hash, Admin: true},
	}}, true)
	certified := b.url() + "&cert=" + b.CertFile + "&key=" + b.KeyFile
	session := must(b.dial(certified)).Session()
	must(session.Producer(bounded(t), orders))
	_, err := session.Consumer(bounded(t), orders)
	wantIn(t, err, `"localhost" may not receive`)
	must(must(b.dial(strings.Replace(certified, "://", "://ops:p%3Fss@", 1))).Session().Consumer(bounded(t), orders))
	if _, err := b.dial(certified, client.Login("ops", "")); !errors.Is(err, client.ErrLogin) {
		t.Errorf("a certificate for another name gave %v", err)
	}

	other := drivertest.Certificates(t) // the same names, from another authority
	for url, cause := range map[string]string{
		b.url(): "certificate required",
		b.url() + "&cert=" + other.CertFile + "&key=" + other.KeyFile: "refused this client",
		b.URLs()[nativePort] + "?ca=" + other.CAFile:                  "unknown authority",
		b.url() + ".absent": "no such file",
	} {
		_, err := b.dial(url)
		if wantIn(t, err, cause); !errors.Is(err, client.ErrTLS) || errors.Is(err, client.ErrUnreachable) {
			t.Errorf("%v is not ErrTLS alone", err)
		}
	}
	pair := must(tls.LoadX509KeyPair(b.CertFile, b.KeyFile))
	stomp := b.secure(stompPort, pair)
	must(io.WriteString(stomp, stompConnect))
	wantIn(t, must(bufio.NewReader(stomp).ReadString(0)), "CONNECTED")
	for _, port := range []int{stompPort, openWirePort} {
		_, err := io.ReadAll(b.secure(port))
		wantIn(t, err, "certificate required")
	}
}

func TestTLSIsNoLoginAndARefusedOneEndsReconnecting(t *testing.T) {
	ann := func(password string) []spillway.User {
		return []spillway.User{{Name: "ann", PasswordHash: must(spillway.HashPassword(password))}}
	}
	b := startTLS(t, spillway.Config{Users: ann("secret")}, false)
	if _, err := b.dial(b.url()); !errors.Is(err, client.ErrLogin) || errors.Is(err, client.ErrUnreachable) {
		t.Errorf("no login gave %v", err)
	}
	conn := must(b.dial(b.url(), client.Login("ann", "secret")))
	ok(t, b.Reload(ann("another"), nil))
	b.until("the client gives up", func() bool { return conn.Err() != nil })
	if err := conn.Err(); !errors.Is(err, client.ErrLogin) || strings.Contains(err.Error()+b.log(), "secret") {
		t.Errorf("it ended with %v, and the log is %s", err, b.log())
	}
}

func TestANewCertificateDropsNobody(t *testing.T) {
	b := startTLS(t, spillway.Config{}, false)
	old := must(b.dial(b.url(), client.ReconnectFor(0)))
	next := drivertest.Certificates(t)
	ok(t, os.Rename(next.CertFile, b.CertFile))
	wantIn(t, b.files.Reload(), "does not match")
	must(b.dial(b.url()))
	ok(t, os.Rename(next.KeyFile, b.KeyFile))
	b.until("it notices the files", func() bool {
		_, err := b.dial(b.URLs()[nativePort], client.TLS(next.TLS))
		return err == nil
	})
	must(old.Stats(bounded(t)))
}

func TestTheWrongKindOfPortSaysSo(t *testing.T) {
	b := startTLS(t, spillway.Config{}, false)
	ok(t, b.socket(nativePort).Close()) // a health check, which is not logged
	_, err := b.dial("spillway://" + b.address(nativePort))
	wantIn(t, err, "this port speaks TLS")
	_, err = b.dial("spillways://" + b.address(nativePort+plainPort))
	wantIn(t, err, "does not speak it")
	for port, opening := range map[int]string{stompPort: stompConnect, openWirePort: "\x00\x00\x01\x00\x01ActiveMQ"} {
		conn := b.socket(port)
		must(io.WriteString(conn, opening))
		if answer := must(io.ReadAll(conn)); port == stompPort {
			wantIn(t, string(answer), "this port speaks TLS")
		}
		wantIn(t, b.secure(port+plainPort).Handshake(), "does not look like a TLS handshake")
	}
	old := &tls.Config{RootCAs: b.TLS.RootCAs, ServerName: "localhost", MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
	wantIn(t, tls.Client(b.socket(nativePort), old).Handshake(), "protocol version")
	ok(t, b.Close())
	if log := b.log(); strings.Count(log, "this port speaks TLS") != 3 || strings.Count(log, "this port does not") != 3 || strings.Count(log, "\n") > 7 {
		t.Errorf("the log is\n%s", log)
	}
}

func TestHandshakesCountAsConnectionsAndTimeOut(t *testing.T) {
	b := startTLS(t, spillway.Config{MaxConnections: 1, LoginTimeout: time.Second}, false)
	silent := b.socket(nativePort)
	if _, err := b.dial(b.url()); !errors.Is(err, client.ErrLimit) {
		t.Errorf("a second connection gave %v", err)
	}
	must(io.ReadAll(silent))
	wantIn(t, b.log(), "did not log in within 1s")
	must(b.dial(b.url()))
}

func TestStalledHandshakesGiveWay(t *testing.T) {
	const limit = 8 << 20
	b := startTLS(t, spillway.Config{MemoryLimit: limit}, false)
	established := must(b.dial(b.url(), client.ReconnectFor(0)))
	before := must(established.Stats(bounded(t))).MemoryUsed
	for range 20 { // an eighth of the memory holds 13
		must(b.socket(nativePort).Write([]byte{22, 3, 1}))
	}
	must(b.dial(b.url()))
	wantIn(t, b.log(), "while others were waiting")
	if grown := must(established.Stats(bounded(t))).MemoryUsed - before; grown < limit/16 || grown > limit/6 {
		t.Errorf("the handshakes took %d bytes", grown)
	}
}
