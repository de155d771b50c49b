package spread

import (
	"cmp"
	"context"
	"errors"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/route"
)

// Producer sends to one destination on every master.
//
// A message with a Group, or else a DedupKey, always goes to the same master,
// and its send waits while that is down. Others go round the masters that are
// up. Once queued for a master a message stays with it, and is resent only
// there, since that master alone can tell whether it already has it.
type Producer struct {
	links  *links[*client.Producer]
	router *route.Router
}

// Producer opens a producer on the masters that are up, and on the others when they are.
func (c *Connection) Producer(ctx context.Context, to client.Destination) (*Producer, error) {
	l, err := attach(ctx, c, func(ctx context.Context, conn *client.Connection) (*client.Producer, error) {
		return conn.Session().Producer(ctx, to, client.FailFast())
	})
	if err != nil {
		return nil, err
	}
	return &Producer{links: l, router: route.New(c.names)}, nil
}

// Send is [client.Producer.Send]. If m's master goes down before it confirms,
// Send waits for it to return.
func (p *Producer) Send(ctx context.Context, m *client.Message) error {
	// Calls that each wait for a sync need no runs, and should keep every disk busy.
	return p.place(ctx, m, route.Run, (*client.Producer).Send)
}

// SendAsync is [client.Producer.SendAsync].
func (p *Producer) SendAsync(ctx context.Context, m *client.Message) error {
	return p.place(ctx, m, len(m.Body)+route.Overhead, (*client.Producer).SendAsync)
}

type sendFunc func(*client.Producer, context.Context, *client.Message) error

// place offers m to each master that may have it, until one takes or refuses it.
func (p *Producer) place(ctx context.Context, m *client.Message, weight int, send sendFunc) error {
	key, masters := cmp.Or(m.Group, m.DedupKey), p.links.all
	first, choices := 0, 1
	if key != "" {
		first = p.router.Home(key)
	} else {
		first, choices = p.router.Next(weight), len(masters)
	}
	for {
		lost := 0
		for step := range choices {
			i := (first + step) % len(masters)
			link, err := masters[i].now()
			if link != nil {
				err = send(link, ctx, m)
			}
			switch {
			case link != nil && err == nil:
				if step > 0 {
					p.router.Next(weight) // it counts against the run of the master that took it
				}
				return nil
			case errors.Is(err, client.ErrUnconfirmed): // another master would make it two
				return p.links.conn.blame(i, err)
			case errors.Is(err, client.ErrConnectionLost): // for good
				if lost++; lost == choices {
					return p.links.conn.blame(i, err)
				}
			case err != nil && !errors.Is(err, client.ErrUnreachable):
				return p.links.conn.blame(i, err)
			}
			if key == "" {
				p.router.Skip(i)
			}
		}
		if err := pause(ctx, nil); err != nil {
			return err
		}
	}
}

// Flush returns nil once everything sent so far is confirmed, so it waits for a
// master that is down only if that has something unconfirmed. Its error names
// each master that has, that has refused a message, or that is lost for good.
func (p *Producer) Flush(ctx context.Context) error {
	var errs []error
	for i, f := range p.links.all {
		link, err := f.now()
		if link != nil {
			err = link.Flush(ctx)
		}
		errs = append(errs, p.links.conn.blame(i, err))
	}
	return errors.Join(errs...)
}

// Close is [client.Producer.Close]. Its error says how many messages each
// master has left unconfirmed, which are not resent any more.
func (p *Producer) Close() error { return p.links.close() }
