package admin

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

func setSafetyHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
}

// checkHost refuses a name that somebody else's DNS may have pointed here.
func (s *Server) checkHost(r *http.Request) error {
	host := hostName(r.Host)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || host == "" ||
		slices.ContainsFunc(s.cfg.Hosts, func(allowed string) bool { return hostName(allowed) == host }) {
		return nil
	}
	return codec.Errorf(codec.CodeDenied, "the host name %.80q is not one of this broker's; add it with --http-host, or Config.HTTPHosts", host)
}

func hostName(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(address, "[]"), "."))
}

var sameOrigin http.CrossOriginProtection

// checkOrigin refuses what a browser sends for a page of another site.
func checkOrigin(r *http.Request) error {
	// The library lets every read through, so each is shown to it as a write.
	if sameOrigin.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil {
		return codec.Errorf(codec.CodeDenied, "a page of another site may not use this broker")
	}
	return nil
}

func logIn(ctx context.Context, e *engine.Engine, r *http.Request) (*engine.Access, error) {
	var c engine.Credentials
	c.User, c.Password, _ = r.BasicAuth()
	c.Host, _, _ = net.SplitHostPort(r.RemoteAddr) // a unix socket's clients count as one host
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		c.Certified = r.TLS.VerifiedChains[0][0].Subject.CommonName
	}
	return e.Login(ctx, c)
}
