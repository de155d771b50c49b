package admin_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
)

func (s site) dial() net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))
	s.t.Cleanup(func() { _ = conn.Close() })
	ok(s.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	return conn
}

func isHealthy(conn net.Conn) bool {
	_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func TestConnectionsAndHeadersAreBounded(t *testing.T) {
	b := start(t, spillway.Config{})
	var last net.Conn
	for n := range 256 {
		if last = b.dial(); !isHealthy(last) {
			t.Fatalf("connection %d was not served", n+1)
		}
	}
	if isHealthy(b.dial()) {
		t.Error("connection 257 was served")
	}
	ok(t, last.Close())
	eventually(t, "a place to be free", func() bool { return isHealthy(b.dial()) })

	b.probe.do("GET /healthz", "", "Cookie", strings.Repeat("x", 7<<10)).expect(200)
	b.probe.do("GET /healthz", "", "Cookie", strings.Repeat("x", 13<<10)).expect(431)
}

func TestUnfinishedUploadsCountAgainstTheMemoryLimit(t *testing.T) {
	const size = 1 << 20
	b := start(t, spillway.Config{MemoryLimit: 8 * size})
	body, stalled := strings.Repeat("x", size), b.dial()
	must(fmt.Fprintf(stalled, "POST /api/v1/messages?name=q HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", size, body[1:]))
	eventually(t, "the upload to be counted", func() bool { return b.probe.metrics()["memory_used_bytes"] >= 2*(size-1) })
	b.do("POST messages?name=q", body).fails(503, "limit")
	b.do("POST messages?name=q", "a small one").expect(200)

	ok(t, stalled.Close())
	eventually(t, "its memory to be free", func() bool { return b.probe.metrics()["memory_used_bytes"] < size })
	b.do("POST messages?name=q", body).expect(200)
}
