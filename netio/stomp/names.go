package stomp

import (
	"strconv"
	"strings"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// prefixes spell the destinations that every connection can name.
var prefixes = [...]string{
	codec.Queue: "/queue/", codec.Topic: "/topic/",
	codec.TemporaryQueue: "/remote-temp-queue/", codec.TemporaryTopic: "/remote-temp-topic/",
}

// privatePrefixes spell a connection's own temporary destinations.
var privatePrefixes = [...]string{codec.TemporaryQueue: "/temp-queue/", codec.TemporaryTopic: "/temp-topic/"}

// maxResolved bounds the names that are remembered between heartbeats.
const maxResolved = 256

// names is how a connection spells destinations.
type names struct {
	resolved  map[string][]codec.Destination
	private   map[string]codec.Destination
	privateAs map[codec.Destination]string
}

// resolve returns the destinations that a header lists, which the caller must
// not change. They may have wildcards.
func (s *session) resolve(header []byte) ([]codec.Destination, error) {
	if all := s.resolved[string(header)]; all != nil {
		return all, nil
	}
	text := string(header)
	parts := strings.SplitN(text, ",", relay.MaxComposite+1) // the rest is Split's to refuse
	for i := range parts[:min(len(parts), relay.MaxComposite)] {
		var err error
		if parts[i], err = s.respell(strings.TrimSpace(parts[i])); err != nil {
			return nil, err
		}
	}
	all, err := relay.Split(codec.Destination{Name: strings.Join(parts, ",")})
	if err == nil && len(text) <= codec.MaxNameSize {
		if s.resolved == nil || len(s.resolved) == maxResolved {
			s.resolved = map[string][]codec.Destination{}
		}
		s.resolved[text] = all
	}
	return all, err
}

// respell turns a prefix into a scheme. A name with neither is a queue's.
func (s *session) respell(name string) (string, error) {
	for kind := range codec.TemporaryTopic + 1 {
		if rest, ok := strings.CutPrefix(name, prefixes[kind]); ok {
			return codec.Destination{Kind: kind, Name: rest}.String(), nil
		}
		if kind.IsTemporary() && strings.HasPrefix(name, privatePrefixes[kind]) {
			d, err := s.temporary(kind, name)
			return d.String(), err
		}
	}
	return name, nil
}

func hasPrefix(name []byte) bool {
	for _, list := range [...][4]string{prefixes, privatePrefixes} {
		for _, prefix := range list {
			if prefix != "" && len(name) >= len(prefix) && string(name[:len(prefix)]) == prefix {
				return true
			}
		}
	}
	return false
}

// temporary makes a private destination on first use.
func (s *session) temporary(kind codec.DestinationKind, name string) (codec.Destination, error) {
	if d, ok := s.private[name]; ok {
		return d, nil
	}
	d := codec.Destination{Kind: kind, Name: strings.TrimPrefix(name, privatePrefixes[kind])}
	if err := d.Validate(); err != nil {
		return d, err
	}
	d.Name = s.id + ":" + strconv.Itoa(len(s.private)+1) // the form that ActiveMQ's Java client takes apart
	if err := s.conn.Client.CreateTemporary(d); err != nil {
		return d, err
	}
	if s.private == nil {
		s.private, s.privateAs = map[string]codec.Destination{}, map[codec.Destination]string{}
	}
	name = strings.Clone(name)
	s.private[name], s.privateAs[d] = d, name
	return d, nil
}

func (s *session) appendDestination(b []byte, header string, d codec.Destination) []byte {
	b = append(append(b, header...), ':')
	if name, ok := s.privateAs[d]; ok {
		return append(stomp.AppendEscaped(b, s.version, name), '\n')
	}
	return append(stomp.AppendEscaped(append(b, prefixes[d.Kind]...), s.version, relay.Shown(d).Name), '\n')
}
