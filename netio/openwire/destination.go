package openwire

import (
	"errors"
	"time"

	"github.com/spillway-mq/spillway/codec"
	wire "github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// deleteInterval is how often a deletion that waits is tried.
const deleteInterval = 50 * time.Millisecond

func (s *session) changeDestination(info *wire.DestinationInfo) error {
	all, err := s.names.resolve(info.Destination)
	for _, d := range all {
		switch client := s.conn.Client; {
		case err != nil:
		case info.Remove:
			err = s.delete(d)
		case d.Kind.IsTemporary():
			err = client.CreateTemporary(d)
		default:
			err = s.create(d)
		}
	}
	return err
}

func (s *session) create(d codec.Destination) error {
	p, err := s.conn.Client.NewProducer(d, nil, func() {})
	if err == nil {
		p.Close()
	}
	return err
}

// delete waits out other connections, which hold a destination for a while
// after their last message to it.
func (s *session) delete(d codec.Destination) error {
	s.outbox.Release()
	err := s.conn.Client.Delete(d)
	if errors.Is(err, &codec.Error{Code: codec.CodeInUse}) && !d.Kind.IsTemporary() {
		if s.deleteUntil.IsZero() {
			s.deleteUntil = time.Now().Add(relay.ReleaseTime)
		}
		if time.Now().Before(s.deleteUntil) {
			s.conn.WakeIn(deleteInterval)
			return relay.ErrWait
		}
	}
	if s.deleteUntil = (time.Time{}); errors.Is(err, &codec.Error{Code: codec.CodeNotFound}) {
		return nil
	}
	return err
}
