package admin

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
)

// codeUnconfirmed is no failure: nobody can tell yet whether a change has been made.
const codeUnconfirmed codec.Code = "unconfirmed"

// request is one that has logged in.
type request struct {
	server *Server
	*tenure
	access *engine.Access // nil on the probe listener
	ctx    context.Context
	w      http.ResponseWriter
	http   *http.Request
	query  url.Values

	woken    chan struct{}
	reserved int64 // of the memory budget, until it has been answered
}

func (q *request) name() (codec.Destination, error) {
	if q.query.Get("name") == "" {
		return codec.Destination{}, codec.Errorf(codec.CodeDestination, "the query needs a name, such as name=queue://orders")
	}
	return codec.ParseDestination(q.query.Get("name"))
}

func (q *request) number(key string, fallback, least, most int) (int, error) {
	if q.query.Get(key) == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(q.query.Get(key))
	if err != nil || n < least || n > most {
		return 0, codec.Errorf(codec.CodeProtocol, "%s must be a number from %d to %d", key, least, most)
	}
	return n, nil
}

func (q *request) page() (offset, limit int, err error) {
	offset, badOffset := q.number("offset", 0, 0, 1<<30)
	limit, badLimit := q.number("limit", defaultLimit, 1, maxLimit)
	return offset, limit, cmp.Or(badOffset, badLimit)
}

func (q *request) reserve(bytes int64) error {
	err := q.engine.ReserveUpload(bytes)
	if err == nil {
		q.reserved += bytes
	}
	return err
}

func (q *request) unreserve() { q.engine.Unreserve(q.reserved) }

// asClient runs work with the user's rights. The engine stays open meanwhile, so
// work must neither read the request nor write the answer.
func (q *request) asClient(work func(*engine.Client) error) error {
	s := q.server
	s.admitting.RLock()
	refusal := q.interruption()
	if refusal == nil {
		s.clients.Add(1)
		defer s.clients.Done()
	}
	s.admitting.RUnlock()
	if refusal != nil {
		return refusal
	}
	c, err := q.engine.Connect(engine.ClientOptions{Access: q.access, Protocol: "http", Remote: q.http.RemoteAddr, Wake: q.wake})
	if err != nil {
		return err
	}
	defer c.Close()
	return work(c)
}

// interruption returns why the engine takes no more work, if it does not.
func (q *request) interruption() error {
	if q.server.stopping.Load() {
		return errStopping
	} else if q.over.Err() != nil {
		return errSteppedDown
	}
	return nil
}

func (q *request) wake() {
	select {
	case q.woken <- struct{}{}:
	default:
	}
}

// await calls step, and again after each wake, until that is done or fails.
func (q *request) await(c *engine.Client, what string, step func() (done bool, err error)) error {
	for q.ctx.Err() == nil {
		done, err := step()
		if done || err != nil {
			return err
		}
		if err := c.Evicted(); err != nil {
			return err
		}
		select {
		case <-q.woken:
		case <-q.ctx.Done():
		}
	}
	return q.gaveUp(what)
}

func (q *request) gaveUp(what string) error {
	if q.server.stopping.Load() {
		return codec.Errorf(codec.CodeShutdown, "the broker stopped while the request waited for %s", what)
	}
	if q.over.Err() != nil {
		return codec.Errorf(codec.CodeNotLeader, "the node stopped being the leader while the request waited for %s", what)
	}
	return codec.Errorf(codec.CodeTimeout, "the request waited %v for %s", requestTimeout, what)
}

// awaitFinal starts a change, and waits until that calls done.
func (q *request) awaitFinal(start func(done func(error))) error {
	outcome := make(chan error, 1)
	start(func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-q.ctx.Done():
		return codec.Errorf(codeUnconfirmed, "%v; it may yet take effect", q.gaveUp("its change to be stored"))
	}
}
