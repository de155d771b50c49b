package client

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/spillway-mq/spillway/internal/hostport"
)

// location is what a URL says.
type location struct {
	network        string
	addresses      []string
	user, password string
	secure         bool
	ca, cert, key  string // files
}

func invalidURL(why string) error { return fmt.Errorf("%w: %s", ErrInvalidURL, why) }

// parseURL quotes no part of the URL, since any might be part of a password.
func parseURL(text string) (l location, err error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "unix": // unix:PATH too, as a listener spells it
		if rest = strings.TrimPrefix(rest, "//"); rest == "" {
			return l, invalidURL("unix:// needs the path of a socket")
		}
		return location{network: "unix", addresses: []string{rest}}, nil
	case !strings.Contains(text, "://"):
		rest = text
	case scheme == "spillway" || scheme == "spillways":
		rest, l.secure = strings.TrimPrefix(rest, "//"), scheme == "spillways"
	default:
		return l, invalidURL("it must start with spillway://, spillways:// or unix://")
	}
	rest, query, _ := strings.Cut(rest, "?")
	at := strings.LastIndex(rest, "@")
	err = cmp.Or(l.readQuery(query), l.readLogin(rest[:max(at, 0)]), l.readHosts(strings.TrimSuffix(rest[at+1:], "/")))
	if err != nil {
		return location{}, err
	}
	return l, nil
}

func (l *location) readLogin(login string) error {
	user, password, _ := strings.Cut(login, ":")
	var userErr, passwordErr error
	l.user, userErr = url.PathUnescape(user)
	l.password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return invalidURL("a % in the user name or the password must be written %25")
	}
	return nil
}

func (l *location) readQuery(query string) error {
	if strings.Contains(query, "@") {
		return invalidURL("a ? in a password must be written %3F, and an @ in a parameter %40")
	}
	values, err := url.ParseQuery(query)
	files := map[string]*string{"ca": &l.ca, "cert": &l.cert, "key": &l.key}
	for name, given := range values {
		if files[name] == nil || len(given) > 1 || given[0] == "" {
			err = ErrInvalidURL
			break
		}
		*files[name] = given[0]
	}
	switch {
	case err != nil:
		return invalidURL("its parameters are ca=FILE, cert=FILE and key=FILE, once each")
	case len(values) > 0 && !l.secure:
		return invalidURL("ca, cert and key need spillways://")
	case (l.cert == "") != (l.key == ""):
		return invalidURL("cert and key go together")
	}
	return nil
}

func (l *location) readHosts(hosts string) error {
	l.network = "tcp"
	for text := range strings.SplitSeq(hosts, ",") {
		address, host, ok := hostport.Parse(text, defaultPort)
		if !ok || strings.ContainsAny(host, "/#=; ") {
			return invalidURL("expected spillway://host:port")
		}
		l.addresses = append(l.addresses, address)
	}
	return nil
}
