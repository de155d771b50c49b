package openwire

import (
	"strings"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// Java takes what follows a question mark in a name for options, so it is shown
// a reversed one.
const questionMark = "\u2e2e"

// wireDestination appends d's name to scratch.
func wireDestination(d codec.Destination, scratch []byte) wire.Destination {
	return wire.Destination{Kind: d.Kind, Name: append(scratch, strings.ReplaceAll(relay.Shown(d).Name, "?", questionMark)...)}
}

// names remembers the last few destinations that a client has named.
type names struct {
	recent [4]resolvedName
	oldest int
}

type resolvedName struct {
	name codec.Destination
	all  []codec.Destination
}

// resolve returns a list that never changes.
func (n *names) resolve(d wire.Destination) ([]codec.Destination, error) {
	for i := range n.recent {
		if r := &n.recent[i]; r.all != nil && r.name.Kind == d.Kind && r.name.Name == string(d.Name) {
			return r.all, nil
		}
	}
	name := codec.Destination{Kind: d.Kind, Name: string(d.Name)}
	all, err := relay.Split(codec.Destination{Kind: d.Kind, Name: strings.ReplaceAll(name.Name, questionMark, "?")})
	if err == nil && len(d.Name) <= codec.MaxNameSize {
		n.recent[n.oldest], n.oldest = resolvedName{name, all}, (n.oldest+1)%len(n.recent)
	}
	return all, err
}
