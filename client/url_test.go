package client

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// This test is inside the package so that no address in it is ever dialled.
func TestParseURL(t *testing.T) {
	for url, want := range map[string]string{
		DefaultURL:                                "tcp 127.0.0.1:7420",
		" Spillway://a:1/\r\n":                    "tcp a:1",
		"spillway://a":                            "tcp a:7420",
		"a:1":                                     "tcp a:1",
		"spillway://[::1], [::1]:2,b:3":           "tcp [::1]:7420 [::1]:2 b:3",
		"spillway://ann:s,e/c@ret@a:1":            "tcp a:1 ann s,e/c@ret",
		"spillways://a%40b:%3F%25+:@a":            "tls a:7420 a@b ?%+:",
		"spillways://ann@a/?ca=c%40&cert=d&key=e": "tls a:7420 ann c@ d e",
		"unix:///run/Spillway.sock":               "unix /run/Spillway.sock",
		"UNIX:s.sock":                             "unix s.sock",

		"":                                "",
		"unix://":                         "",
		"spillway://":                     "",
		"spillway://:1":                   "",
		"spillway://a:":                   "",
		"spillway://a:65536":              "",
		"spillway://a:1,":                 "",
		"spillway://a:1/orders":           "",
		"spillway://a?x=1":                "",
		"spillway://::1":                  "",
		"spillway://ann:secret":           "",
		"amqp://ann:secret@a":             "",
		"spillway://a?ca=c":               "", // must never fall back to plain text
		"spillways://a?cert=c":            "",
		"spillways://a?ca=":               "",
		"spillways://a?ca=b&ca=c":         "",
		"spillways://a?secret=1":          "",
		"spillways://ann:secret%@a":       "",
		"spillways://ann:1?secret@a":      "",
		"spillways://ann:secret@a?ca=c@b": "",
		"/run/spillway.sock":              "",
	} {
		l, err := parseURL(url)
		if l.secure {
			l.network = "tls"
		}
		parts := slices.Concat([]string{l.network}, l.addresses, []string{l.user, l.password, l.ca, l.cert, l.key})
		if got := strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " "); got != want {
			t.Errorf("%q gives %q and %v, want %q", url, got, err, want)
		}
		if want == "" && (!errors.Is(err, ErrInvalidURL) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q gives the error %v", url, err)
		}
	}
}
