package driver

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Address is where a broker is, and how to use it.
type Address struct {
	Hosts          []string   // each host:port
	Masters        [][]string // Hosts, divided among independent masters; nil unless there are several
	Path           string     // a virtual host, a database number or a socket
	User, Password string
	TLS            *tls.Config       // nil for none
	Options        map[string]string // the target's parameters that are the driver's
}

// CheckOptions returns an error for an option that is not among known.
func (a Address) CheckOptions(known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(a.Options)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("this kind of target has no parameter %q; it has %s", name, strings.Join(append([]string{"label"}, known...), ", "))
		}
	}
	return nil
}

// Count returns an option that is a number above zero, or fallback if it is absent.
func (a Address) Count(name string, fallback int) (int, error) {
	text, given := a.Options[name]
	if !given {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("the target parameter %s must be a number above zero", name)
	}
	return int(n), nil
}
