package admin_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/crypto/bcrypt"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func users() []spillway.User {
	hash, mine := string(must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))), []client.Destination{client.Queue("shop.>")}
	return []spillway.User{
		{Name: "sender", PasswordHash: hash, Send: mine}, {Name: "receiver", PasswordHash: hash, Receive: mine},
		{Name: "manager", PasswordHash: hash, Manage: mine}, {Name: "ops", PasswordHash: hash, Admin: true},
	}
}

func TestEachRequestNeedsItsRight(t *testing.T) {
	t.Parallel()
	b := start(t, spillway.Config{Users: users(), Pprof: true})
	b.as("ops").do("POST messages?name=private", "x").expect(200)
	for line, allowed := range map[string]string{
		"POST messages?name=shop.a": "sender", "GET messages?name=shop.a": "receiver", "POST purge?name=shop.a": "manager",
		"POST requeue?name=shop.a": "manager", "DELETE destination?name=shop.a": "manager", "GET destination?name=shop.a": "sender receiver manager",
		"GET destination?name=private": "", "GET messages?name=private": "", "GET connections": "", "GET /debug/pprof/heap": "",
		"GET /": "sender receiver manager", "GET /metrics": "sender receiver manager", "GET overview": "sender receiver manager",
	} {
		b.do(line, "").fails(401, "login_failed")
		for _, user := range []string{"sender", "receiver", "manager", "ops"} {
			b.as("ops").do("POST messages?name=shop.a", "x").expect(200)
			if a := b.as(user).do(line, ""); user == "ops" || strings.Contains(allowed, user) {
				a.expect(200)
			} else {
				a.fails(403, "denied")
			}
		}
	}
	b.as("admin").get("overview").fails(401, "login_failed")
	b.get("/healthz").expect(200)
	b.get("/readyz").expect(200)

	must(b.conn.Session().Consumer(b.ctx, client.Queue("shop.a")))
	sender := b.as("sender")
	sender.get("body?name=shop.a&id=x").fails(403, "denied")
	sender.get("destination?name=absent").fails(403, "denied")
	sender.get("destination?name=shop.a").expect(200, "consumer_list.#", 1, "consumer_list.0.since", nil)
	sender.get("destinations").expect(200, "total", 1)
	sender.get("overview").expect(200, "user", "sender", "admin", false, "destinations", 1)
	if text := sender.get("/metrics").body; strings.Contains(text, "private") || strings.Contains(text, `"other"`) || !strings.Contains(text, "shop.a") {
		t.Error("the metrics are not those that the user sees")
	}
	if b.probe.metrics()[`backlog_messages{destination="queue://private"}`] != 1 {
		t.Error("the probe lacks a queue")
	}
	for _, path := range []string{"/", "overview", "/debug/pprof/heap"} {
		b.probe.as("ops").get(path).fails(404, "not_found")
	}
}

func TestSendIsDeniedBeforeItsBodyIsRead(t *testing.T) {
	b := start(t, spillway.Config{Users: users()})
	for user, want := range map[string]int{"receiver": 403, "sender": 400} {
		answer := httptest.NewRecorder()
		r := httptest.NewRequest("POST", "http://localhost/api/v1/messages?name=shop.a", iotest.ErrReader(io.ErrUnexpectedEOF))
		r.SetBasicAuth(user, "secret")
		if b.Handler().ServeHTTP(answer, r); answer.Code != want {
			t.Errorf("%s got status %d for a body that cannot be read", user, answer.Code)
		}
	}
}

func TestOtherSitesAndNamesAreRefused(t *testing.T) {
	b := start(t, spillway.Config{HTTPHosts: []string{"Broker.example"}})
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}, {"Origin", "null"},
		{"Host", "rebound.example:8161", "Sec-Fetch-Site", "same-origin"}, {"Host", "127.0.0.1.example"},
	} {
		for _, line := range []string{"GET overview", "POST messages?name=q", "OPTIONS purge?name=q", "GET /metrics"} {
			b.do(line, "", headers...).fails(403, "denied")
		}
		b.probe.do("GET /metrics", "", headers...).fails(403, "denied")
		b.probe.do("GET /readyz", "", headers...).expect(200)
	}
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "same-origin"}, {"Sec-Fetch-Site", "none"}, {"Origin", b.url}, {"Host", "localhost:1"}, {"Host", "[::1]"}, {"Host", "broker.example.:80"},
	} {
		b.do("GET overview", "", headers...).expect(200, "destinations", 0)
	}
	h := b.do("GET /", "", "Sec-Fetch-Site", "cross-site").expect(200).header // a link
	if !strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") || h.Get("X-Content-Type-Options") != "nosniff" || h.Get("Cache-Control") != "no-store" {
		t.Errorf("the dashboard's headers are %v", h)
	}
}

func TestHandlerWorksUnderAPrefix(t *testing.T) {
	b := start(t, spillway.Config{Users: users(), Pprof: true})
	for _, prefix := range []string{"/broker", "/broker/"} {
		host := httptest.NewServer(http.StripPrefix(prefix, b.Handler()))
		defer host.Close()
		s := newSite(t, host.URL+"/broker")
		s.get("overview").fails(401, "login_failed")
		s.as("sender").do("POST messages?name=shop.a", "x").expect(200, "sent", 1)
		if page := s.as("sender").get("/").expect(200); !strings.Contains(page.body, "<html") {
			t.Errorf("the page is %.100q", page.body)
		}
	}
	b.as("ops").get("/debug/pprof/cmdline").fails(404, "not_found")
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest("GET", "/debug/pprof/", nil)); pattern != "" {
		t.Errorf("the host's default mux has %s", pattern)
	}
}

func TestOnlyAVerifiedCertificateLogsIn(t *testing.T) {
	b := start(t, spillway.Config{Users: users()})
	chain := []*x509.Certificate{{Subject: pkix.Name{CommonName: "ops"}}}
	for status, state := range map[int]*tls.ConnectionState{401: {PeerCertificates: chain}, 200: {VerifiedChains: [][]*x509.Certificate{chain}}} {
		r, w := httptest.NewRequest("GET", "http://localhost/api/v1/connections", nil), httptest.NewRecorder()
		r.TLS = state
		if b.Handler().ServeHTTP(w, r); w.Code != status {
			t.Errorf("status %d, want %d", w.Code, status)
		}
	}
}

func TestListenerSpeaksTLSAndTheProbeDoesNot(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	b := start(t, spillway.Config{TLS: &tls.Config{Certificates: lender.TLS.Certificates}})
	if !strings.HasPrefix(b.url, "https://") || !strings.HasPrefix(b.probe.url, "http://") {
		t.Fatalf("the URLs are %v", b.URLs())
	}
	b.client = lender.Client()
	b.get("overview").expect(200)
	b.probe.get("/readyz").expect(200)
}
