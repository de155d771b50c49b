package client

import (
	"errors"
	"strings"
	"testing"
)

// This test is inside the package so that no address in it is ever dialled.
func TestParseURL(t *testing.T) {
	for url, want := range map[string]string{
		DefaultURL:                      "tcp 127.0.0.1:7420",
		" Spillway://a:1/\r\n":          "tcp a:1",
		"spillway://a":                  "tcp a:7420",
		"a:1":                           "tcp a:1",
		"spillway://[::1], [::1]:2,b:3": "tcp [::1]:7420 [::1]:2 b:3",
		"spillway://ann:s,e/c@ret@a:1":  "tcp a:1",
		"unix:///run/Spillway.sock":     "unix /run/Spillway.sock",
		"UNIX:s.sock":                   "unix s.sock",

		"":                         "",
		"unix://":                  "",
		"spillway://":              "",
		"spillway://:1":            "",
		"spillway://a:":            "",
		"spillway://a:65536":       "",
		"spillway://a:1,":          "",
		"spillway://a:1/orders":    "",
		"spillway://a?x=1":         "",
		"spillway://::1":           "",
		"spillway://ann:secret":    "",
		"amqp://ann:secret@a":      "",
		"spillways://ann:secret@a": "", // must never fall back to plain text
		"/run/spillway.sock":       "",
	} {
		network, addresses, err := parseURL(url)
		if got := strings.TrimSpace(network + " " + strings.Join(addresses, " ")); got != want {
			t.Errorf("%q gives %q and %v, want %q", url, got, err, want)
		}
		if want == "" && (!errors.Is(err, ErrInvalidURL) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q gives the error %v", url, err)
		}
	}
}
