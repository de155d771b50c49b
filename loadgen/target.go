package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-mq/spillway/internal/hostport"
	"github.com/spillway-mq/spillway/loadgen/driver"
	"github.com/spillway-mq/spillway/loadgen/driver/kafka"
	"github.com/spillway-mq/spillway/loadgen/driver/nats"
	"github.com/spillway-mq/spillway/loadgen/driver/rabbitmq"
	"github.com/spillway-mq/spillway/loadgen/driver/redis"
	"github.com/spillway-mq/spillway/loadgen/driver/spillway"
	"github.com/spillway-mq/spillway/loadgen/driver/stomp"
)

// Target is a broker to load.
type Target struct {
	Name string // its label, or its URL without the login

	open    driver.Opener // it fills in Spec.Address
	address driver.Address
	url     string
	remote  bool // it may be on another host
	pids    []int
	secrets []string
}

// NewTarget returns a target that a driver of the caller's own reaches.
func NewTarget(name string, open driver.Opener) Target { return Target{Name: name, open: open} }

// URL returns the target as it was given, but with no secret: a password that
// was in it becomes password_env=PASSWORD.
func (t Target) URL() string { return t.url }

// scheme is a kind of target. One with no port has no hosts.
type scheme struct {
	open          driver.Opener
	port, tlsPort string // the defaults; tlsPort only where it differs
	tls           bool   // always
	path          bool   // it may follow the hosts
	masters       bool   // its hosts may be several independent ones, with + between
	partitioned   bool   // it takes the option "partitions"
}

func schemes(executable string) map[string]scheme {
	return map[string]scheme{
		"local":           {open: spillway.Local(executable)},
		"inproc":          {open: spillway.InProcess},
		"unix":            {open: spillway.Open},
		"spillway":        {open: spillway.Open, port: "7420", masters: true},
		"spillways":       {open: spillway.Open, port: "7420", tls: true, masters: true},
		"nats":            {open: nats.Open, port: "4222"},
		"jetstream":       {open: nats.OpenJetStream, port: "4222"},
		"redis":           {open: redis.Open, port: "6379", path: true},
		"rediss":          {open: redis.Open, port: "6379", tls: true, path: true},
		"kafka":           {open: kafka.Open, port: "9092", partitioned: true},
		"amqp":            {open: rabbitmq.Open, port: "5672", tlsPort: "5671", path: true},
		"amqps":           {open: rabbitmq.Open, port: "5671", tls: true, path: true},
		"rabbitmq-stream": {open: rabbitmq.OpenStream, port: "5552", tlsPort: "5551", path: true},
		"stomp":           {open: stomp.Open, port: "61613", path: true},
	}
}

// ParseTargets reads the URLs of targets and the files that they name, and contacts nothing.
// The target "local" runs executable, which is the spillway command. No error repeats a password.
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

func parseTarget(text, executable string) (t Target, err error) {
	location, query, _ := strings.Cut(strings.TrimSpace(text), "?")
	name, rest, _ := strings.Cut(location, ":")
	name = strings.ToLower(name)
	rest, isURL := strings.CutPrefix(rest, "//")
	kind, known := schemes(executable)[name]
	params, err := parseParameters(query)
	var credentials string
	switch {
	case name == "unix" && rest != "": // unix:PATH too, as serve spells it
		t.Name, t.address.Path = "unix://"+rest, rest
	case !known || name == "unix" || isURL != (kind.port != "") || !isURL && rest != "":
		return t, errors.New("unknown kind of target: use " + targetForms())
	case isURL:
		at := strings.LastIndex(rest, "@")
		credentials, rest = rest[:max(at, 0)], strings.TrimSuffix(rest[at+1:], "/")
		if strings.ContainsAny(credentials, "/#,") || strings.Contains(query, "@") {
			return t, errors.New("a target's password and parameters must have @, /, ?, # and commas percent-encoded")
		}
		t.Name = name + "://" + rest
	default:
		t.Name = name
	}
	if err != nil {
		return t, err
	}

	shown := maps.Clone(params)
	if isURL && name != "unix" {
		if err := t.readLogin(credentials, params, shown); err != nil {
			return t, err
		}
		if t.address.TLS, err = readTLS(params, kind.tls); err != nil {
			return t, err
		}
		if err := t.locate(kind, rest); err != nil {
			return t, err
		}
	}
	t.url = t.Name + shown.String()
	if err := t.readParameters(params); err != nil {
		return t, err
	}
	t.open = func(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
		spec.Address = t.address
		if _, given := params["partitions"]; kind.partitioned && spec.Partitions > 0 && !given {
			spec.Address.Options = maps.Clone(params)
			spec.Address.Options["partitions"] = strconv.Itoa(spec.Partitions)
		}
		return kind.open(ctx, spec)
	}
	return t, nil
}

func targetForms() string {
	var names []string
	for name, kind := range schemes("") {
		if kind.port != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return "local, inproc, unix:///PATH, or SCHEME://HOST:PORT with one of " + strings.Join(names, ", ")
}

// locate reads the hosts and the path. It judges by the spelling of each host, so it makes no look-up.
func (t *Target) locate(kind scheme, text string) (err error) {
	hosts, path, _ := strings.Cut(text, "/")
	if t.address.Path, err = url.PathUnescape(path); err != nil {
		return errors.New("a target's path must have % percent-encoded")
	} else if path != "" && !kind.path {
		return errors.New("this kind of target takes no path after its hosts")
	}
	if t.address.TLS != nil && kind.tlsPort != "" {
		kind.port = kind.tlsPort
	}
	masters := strings.Split(hosts, "+")
	if len(masters) > 1 && !kind.masters {
		return errors.New("only Spillway takes several masters, with + between them")
	}
	for _, master := range masters {
		first := len(t.address.Hosts)
		if err := t.addHosts(master, kind.port); err != nil {
			return err
		}
		if len(masters) > 1 {
			t.address.Masters = append(t.address.Masters, slices.Clone(t.address.Hosts[first:]))
		}
	}
	return nil
}

func (t *Target) addHosts(hosts, defaultPort string) error {
	for text := range strings.SplitSeq(hosts, ",") {
		address, host, ok := hostport.Parse(text, defaultPort)
		if !ok {
			return errors.New("a target needs a host and a port number, as in HOST:PORT or [IPV6]:PORT")
		}
		ip, err := netip.ParseAddr(host)
		if loopback := strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback(); !loopback {
			t.remote = true
		}
		t.address.Hosts = append(t.address.Hosts, address)
	}
	return nil
}

// readParameters takes those that every target has, and leaves the rest to the driver.
func (t *Target) readParameters(params parameters) error {
	if _, given := params["pid"]; given {
		for text := range strings.SplitSeq(params.take("pid"), ",") {
			pid, err := strconv.ParseInt(text, 10, 32)
			if err != nil || pid < 1 || slices.Contains(t.pids, int(pid)) {
				return errors.New("the target parameter pid must be a number above zero, or different ones with commas between")
			}
			t.pids = append(t.pids, int(pid))
		}
		if t.remote {
			return errors.New("pid names a process of this host, so it needs a target on loopback")
		}
	}
	label := params.take("label")
	t.Name, t.address.Options = cmp.Or(label, t.Name+params.String()), params
	return refuseSecrets(params)
}

// parameters is a target's query.
type parameters map[string]string

func parseParameters(query string) (parameters, error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, errors.New("a target's parameters must look like ?label=NAME&pid=123")
	}
	params := parameters{}
	for name, given := range values {
		name = strings.ToLower(name)
		if _, twice := params[name]; twice || len(given) > 1 {
			return nil, fmt.Errorf("the target parameter %q is given twice", name)
		}
		params[name] = given[0]
	}
	return params, nil
}

func (p parameters) take(name string) string {
	defer delete(p, name)
	return p[name]
}

// String returns the query with its "?", or nothing.
func (p parameters) String() string {
	if len(p) == 0 {
		return ""
	}
	values := url.Values{}
	for name, value := range p {
		values.Set(name, value)
	}
	return "?" + strings.NewReplacer("%2F", "/", "%3A", ":", "%2C", ",").Replace(values.Encode())
}
