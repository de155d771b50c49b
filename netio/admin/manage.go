package admin

import (
	"sync/atomic"

	"github.com/spillway-mq/spillway/engine"
)

// change does something, and waits until it is on disk.
func (q *request) change(do func(*engine.Client) error) error {
	return q.asClient(func(c *engine.Client) error {
		if err := do(c); err != nil {
			return err
		}
		return q.awaitFinal(q.engine.Sync)
	})
}

func (q *request) purge() (any, error) {
	name, err := q.name()
	if err != nil {
		return nil, err
	}
	var purged int64
	err = q.change(func(c *engine.Client) (err error) {
		purged, err = c.Purge(name)
		return err
	})
	return map[string]int64{"purged": purged}, err
}

func (q *request) delete() (any, error) {
	name, err := q.name()
	if err != nil {
		return nil, err
	}
	return struct{}{}, q.change(func(c *engine.Client) error { return c.Delete(name) })
}

func (q *request) unsubscribe() (any, error) {
	return struct{}{}, q.change(func(c *engine.Client) error {
		return c.UnsubscribeFor(q.query.Get("user"), q.query.Get("client_id"), q.query.Get("subscription"))
	})
}

func (q *request) requeue() (any, error) {
	name, err := q.name()
	if err != nil {
		return nil, err
	}
	var requeued atomic.Int64 // the engine may set it after a timeout
	err = q.asClient(func(c *engine.Client) error {
		return q.awaitFinal(func(done func(error)) {
			if err := c.Requeue(name, q.query.Get("selector"), func(n int64, err error) { requeued.Store(n); done(err) }); err != nil {
				done(err)
			}
		})
	})
	return map[string]int64{"requeued": requeued.Load()}, err
}
