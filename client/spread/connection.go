// Package spread spreads a destination over independent masters, each a broker
// or a cluster, for more throughput than one has.
//
// A message lives on one master. A [Producer] chooses it, and a [Consumer]
// takes from all. Both go on while a master is down. Masters know nothing of
// each other, so no transaction spans them, only the messages of one group keep
// their order, and each applies its own lengths, rates and other policies.
package spread

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/route"
)

const (
	forever = 100 * 365 * 24 * time.Hour
	// dialGrace is how long Dial waits for a silent master once another has answered.
	dialGrace = time.Second
	// redialDelay is between the tries of a master that has never answered.
	redialDelay = 250 * time.Millisecond
	// lookAgain is how often a call that waits for a master looks whether it is up.
	lookAgain = 10 * time.Millisecond
)

// Connection holds a connection to each master. It, its producers and its
// consumers are safe for concurrent use.
type Connection struct {
	names   []string
	masters []*future[*client.Connection]
	life    context.Context
	end     func()

	mu        sync.Mutex
	consumers map[*Consumer]struct{}
}

// Dial connects to the masters, each given as a URL of [client.Dial], with the
// same options. It fails if none answers, or if one refuses the URL, the login
// or TLS. The others join when they come up, and a lost one is tried for ever
// unless [client.ReconnectFor] says otherwise.
//
// Groups are assigned by the masters' names, so all producers must use the same
// ones. A master's name is its addresses, or else NAME if its URL ends in "#NAME",
// which lets the addresses change.
func Dial(ctx context.Context, urls []string, options ...client.ConnectionOption) (*Connection, error) {
	if len(urls) == 0 {
		return nil, fmt.Errorf("%w: there is no master", client.ErrInvalidURL)
	}
	c := &Connection{consumers: map[*Consumer]struct{}{}}
	urls = slices.Clone(urls)
	for i := range urls {
		var name string
		if urls[i], name = splitName(urls[i]); slices.Contains(c.names, name) {
			return nil, fmt.Errorf("%w: master %d has the name or the addresses of an earlier one", client.ErrInvalidURL, i+1)
		}
		c.names = append(c.names, name)
	}
	options = append([]client.ConnectionOption{client.ReconnectFor(forever)}, options...)
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	firstTries := make(chan error, len(urls))
	for i, url := range urls {
		master := newFuture[*client.Connection]()
		c.masters = append(c.masters, master)
		go func() {
			conn, err := client.Dial(c.life, url, options...)
			if err == nil {
				master.set(conn, nil)
				firstTries <- nil
				return
			}
			firstTries <- fmt.Errorf("master %d: %w", i+1, err) // a bad URL's name might hold its password
			master.set(c.redial(url, options, err))
		}()
	}
	if err := awaitFirstTries(ctx, firstTries); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// splitName returns a URL without its name, and the name.
func splitName(url string) (rest, name string) {
	url = strings.TrimSpace(url)
	hostsAt := strings.LastIndex(url, "@") + 1
	hosts, name, _ := strings.Cut(url[hostsAt:], "#")
	if url = url[:hostsAt] + hosts; name != "" {
		return url, name
	}
	if scheme, path, _ := strings.Cut(url, ":"); strings.EqualFold(scheme, "unix") {
		return url, strings.TrimPrefix(path, "//")
	}
	hosts, _, _ = strings.Cut(hosts, "?")
	if _, after, found := strings.Cut(hosts, "://"); found {
		hosts = after
	}
	return url, route.Name(strings.Split(strings.TrimSuffix(hosts, "/"), ","))
}

func awaitFirstTries(ctx context.Context, tries chan error) error {
	var grace <-chan time.Time // set once a master has answered
	var down []error
	for range cap(tries) {
		select {
		case err := <-tries:
			switch {
			case errors.Is(err, client.ErrUnreachable), errors.Is(err, client.ErrNotLeader):
				down = append(down, err)
			case err != nil:
				return err
			case grace == nil:
				grace = time.After(dialGrace)
			}
		case <-grace:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", client.ErrUnreachable, ctx.Err())
		}
	}
	if grace == nil {
		return errors.Join(down...)
	}
	return nil
}

// redial goes on after a first try has failed with err.
func (c *Connection) redial(url string, options []client.ConnectionOption, err error) (conn *client.Connection, _ error) {
	for err != nil {
		if errors.Is(err, client.ErrLogin) || errors.Is(err, client.ErrInvalidURL) {
			return nil, fmt.Errorf("%w: %w", client.ErrConnectionLost, err)
		}
		select {
		case <-time.After(redialDelay):
		case <-c.life.Done():
			return nil, client.ErrClosed
		}
		conn, err = client.Dial(c.life, url, options...)
	}
	return conn, nil
}

// Down returns the names of the masters that are not connected just now.
func (c *Connection) Down() (names []string) {
	for i, name := range c.names {
		if !c.up(i) {
			names = append(names, name)
		}
	}
	return names
}

func (c *Connection) up(master int) bool {
	conn, _ := c.masters[master].now()
	return conn != nil && conn.Connected()
}

// Close closes the consumers, and then every master's connection. An error
// names each master that has left a send or an acknowledgement unconfirmed. Do
// not call it from a handler, for which it would wait.
func (c *Connection) Close() error {
	c.mu.Lock()
	consumers := slices.Collect(maps.Keys(c.consumers))
	c.mu.Unlock()
	// A running handler may still send to any master.
	var closing sync.WaitGroup
	for _, consumer := range consumers {
		closing.Go(func() { _ = consumer.Close() }) // its connection repeats any error
	}
	closing.Wait()
	c.end()
	return closeAll(c, c.masters)
}

// blame says which master an error is from.
func (c *Connection) blame(master int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("master %s: %w", c.names[master], err)
}
