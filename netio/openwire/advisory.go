package openwire

import (
	"crypto/rand"
	"slices"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/engine"
)

// A client refuses to send to a temporary destination until it has been told
// that one exists. It asks for that by subscribing to these.
var advisoryTopics = map[codec.Destination]codec.DestinationKind{
	{Kind: codec.Topic, Name: "ActiveMQ.Advisory.TempQueue"}: codec.TemporaryQueue,
	{Kind: codec.Topic, Name: "ActiveMQ.Advisory.TempTopic"}: codec.TemporaryTopic,
}

func isNoTemporaryAdvisory(d codec.Destination) bool { return !advisoryTopics[d].IsTemporary() }

const (
	advisoryMemory = 512
	maxAdvisories  = 16 // each is looked at before every delivery
)

// advisory is a consumer of those topics. Nothing is kept for its acks.
type advisory struct {
	*engine.TemporaryWatch
	id    wire.ConsumerID
	kinds [codec.TemporaryTopic + 1]bool
	last  codec.ID
}

func (a *advisory) link() linkID { return linkID{a.id.Session, a.id.Value} }

func (s *session) isAdvisory(id wire.ConsumerID) bool {
	return slices.ContainsFunc(s.advisories, func(a *advisory) bool { return a.link() == linkID{id.Session, id.Value} })
}

func (s *session) addAdvisory(id wire.ConsumerID, topics []codec.Destination) error {
	if s.isAdvisory(id) {
		return nil
	}
	if len(s.advisories) == maxAdvisories {
		return codec.Errorf(codec.CodeLimit, "a connection may have %d consumers of temporary destinations' advisories", maxAdvisories)
	}
	if err := s.conn.Engine().Reserve(advisoryMemory); err != nil {
		return err
	}
	a := &advisory{TemporaryWatch: s.conn.Client.WatchTemporaries(s.conn.Wake), id: id}
	rand.Read(a.last.Stream[:])
	for _, topic := range topics {
		a.kinds[advisoryTopics[topic]] = true
	}
	s.advisories = append(s.advisories, a)
	s.advise(s.conn.Full) // ahead of the answer, after which the application may send
	return nil
}

// advise writes the news, until full, if that is given, says to stop.
func (s *session) advise(full func() bool) {
	for _, a := range s.advisories {
		for full == nil || !full() {
			name, exists, ok := a.Next()
			if !ok {
				break
			}
			if a.kinds[name.Kind] {
				a.last.Seq++
				info := wire.DestinationInfo{Destination: wireDestination(name, nil), Remove: !exists}
				s.conn.Write(wire.AppendAdvisory(nil, s.peer, a.id, a.last, info))
			}
		}
	}
}

func (s *session) closeAdvisories(within func(linkID) bool) {
	s.advisories = slices.DeleteFunc(s.advisories, func(a *advisory) bool {
		if within(a.link()) {
			a.Close()
			s.conn.Engine().Unreserve(advisoryMemory)
		}
		return within(a.link())
	})
}
