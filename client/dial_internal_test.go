package client

import (
	"crypto/tls"
	"testing"
)

func TestWhichLeadersAreFollowed(t *testing.T) {
	for _, c := range []struct {
		from, to string
		config   *tls.Config
		want     bool
	}{
		{"spillway://a", "spillway://b", nil, true},
		{"spillway://a", "spillways://b", nil, true},
		{"spillways://a", "spillways://b", nil, true},
		{"spillways://a", "spillway://b", nil, false},
		{"spillway://a", "spillway://b", new(tls.Config), false},
		{"spillway://a", "spillway://127.0.0.1", nil, false},
		{"spillway://a", "unix:///s", nil, false},
		{"spillway://a", "http://b", nil, false},
	} {
		l, err := parseURL(c.from)
		if err != nil || (l.target(l.addresses[0], c.config).follow(c.to) != nil) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
