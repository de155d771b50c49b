package loadgen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/nats"
	"github.com/spillway-mq/spillway/loadgen/driver/spillway"
)

// Target is a broker to load.
type Target struct {
	Name string // its label, or its URL without credentials

	open         driver.Opener
	remote       bool // it may be on another host
	keepsBacklog bool // messages that the run leaves stay there
	pid          int
	prefetch     int
	secrets      []string
}

const targetForms = "local, inproc, spillway://HOST:PORT, unix:///PATH or nats://HOST:PORT"

// ParseTargets reads the URLs of targets, and contacts nothing. The target "local"
// runs executable, which is the spillway command. No error repeats a password.
func ParseTargets(urls []string, executable string) ([]Target, error) {
	var targets []Target
	for _, text := range urls {
		t, err := parseTarget(text, executable)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(targets, func(other Target) bool { return other.Name == t.Name }) {
			return nil, fmt.Errorf("two targets are called %q: tell them apart with ?label=NAME", t.Name)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func parseTarget(text, executable string) (Target, error) {
	address, query, _ := strings.Cut(text, "?")
	scheme, rest, isURL := strings.Cut(address, "://")
	if kind, path, found := strings.Cut(address, ":"); found && strings.EqualFold(kind, "unix") { // unix:PATH too, as serve spells it
		scheme, rest, isURL = kind, strings.TrimPrefix(path, "//"), true
	}
	scheme = strings.ToLower(scheme)
	t := Target{Name: scheme}

	var hosts string
	if isURL && scheme != "unix" {
		at := strings.LastIndex(rest, "@")
		credentials := rest[:max(at, 0)]
		if strings.ContainsAny(credentials, "/#,") || strings.Contains(query, "@") {
			return t, errors.New("a target's password and parameters must have @, /, ?, # and commas percent-encoded")
		}
		if err := t.keepSecret(credentials); err != nil {
			return t, err
		}
		hosts = strings.TrimSuffix(rest[at+1:], "/")
		if err := t.locate(hosts); err != nil {
			return t, err
		}
		t.Name = scheme + "://" + hosts
	}

	switch {
	case !isURL && scheme == "local":
		t.open = spillway.Local(executable)
	case !isURL && scheme == "inproc":
		t.open = spillway.InProcess
	case isURL && scheme == "spillway":
		t.open, t.keepsBacklog = spillway.Dial(scheme+"://"+rest), true
	case isURL && scheme == "unix":
		t.Name = "unix://" + rest
		t.open, t.keepsBacklog = spillway.Dial(t.Name), true
	case isURL && scheme == "nats":
		t.open = nats.Dial(scheme + "://" + rest)
	default:
		return Target{}, errors.New("unknown kind of target: use " + targetForms)
	}
	return t, t.readParameters(query)
}

// keepSecret notes what redact must hide: the password, or a token given alone.
func (t *Target) keepSecret(credentials string) error {
	secret := credentials[strings.Index(credentials, ":")+1:]
	decoded, err := url.PathUnescape(secret)
	if _, parseErr := url.Parse("//" + credentials + "@host"); err != nil || parseErr != nil {
		return errors.New("a target's user and password must have special characters percent-encoded")
	}
	if secret != "" {
		t.secrets = []string{secret, decoded}
	}
	return nil
}

// locate judges by the spelling of each host, so it makes no look-up.
func (t *Target) locate(hosts string) error {
	for address := range strings.SplitSeq(hosts, ",") {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), "0" // the client has a default
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return errors.New("a target needs a host and a port number: use " + targetForms)
		}
		ip, err := netip.ParseAddr(host)
		if loopback := strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback(); !loopback {
			t.remote = true
		}
	}
	return nil
}

func (t *Target) readParameters(query string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("a target's parameters must look like ?label=NAME&pid=123")
	}
	numbers := map[string]*int{"pid": &t.pid, "prefetch": &t.prefetch}
	for key := range values {
		value := values.Get(key)
		if number := numbers[key]; number != nil {
			n, err := strconv.ParseInt(value, 10, 32)
			if *number = int(n); err != nil || n < 1 {
				return fmt.Errorf("the target parameter %s must be a number above zero", key)
			}
		} else if key != "label" {
			return fmt.Errorf("unknown target parameter %q: use label, pid or prefetch", key)
		} else if value != "" {
			t.Name = value
		}
	}
	if t.pid != 0 && t.remote {
		return errors.New("pid names a process of this host, so it needs a target on loopback")
	}
	return nil
}

// redact returns an error as one line without the target's password, which a
// client may have quoted.
func (t *Target) redact(err error) string {
	text := err.Error()
	for _, secret := range t.secrets {
		text = strings.ReplaceAll(text, secret, "xxxxx")
	}
	return strings.ReplaceAll(text, "\n", "; ")
}
