package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Counts is what has happened to messages since the broker started.
type Counts struct {
	Published    int64 `json:"published"`
	Acked        int64 `json:"acked"`
	Duplicates   int64 `json:"duplicates"`
	Failed       int64 `json:"failed"`
	Redelivered  int64 `json:"redelivered"`
	Expired      int64 `json:"expired"`
	DeadLettered int64 `json:"dead_lettered"`
	Refused      int64 `json:"refused"` // sends, of any number of messages
}

// Add adds o to c.
func (c *Counts) Add(o Counts) {
	*c = Counts{
		c.Published + o.Published, c.Acked + o.Acked, c.Duplicates + o.Duplicates, c.Failed + o.Failed,
		c.Redelivered + o.Redelivered, c.Expired + o.Expired, c.DeadLettered + o.DeadLettered, c.Refused + o.Refused,
	}
}

// allCounts is called under d's lock.
func (d *destination) allCounts() Counts {
	n := &d.counts
	return Counts{n.Published, n.Acked, n.Duplicates, n.Failed, d.redelivered.Load(), n.Expired, n.DeadLettered, n.Refused}
}

// Reading is a destination's figures at one moment. [codec.DestinationInfo] explains them.
type Reading struct {
	Name                 codec.Destination
	Number               uint64 // in order of creation; it tells a destination from an earlier namesake
	Backlog, Delayed     int64
	Producers, Consumers int
	Oldest               int64 // the backlog's earliest timestamp, in microseconds since 1970, or 0
	Counts
}

// read is called under d's lock.
func (d *destination) read() (Reading, []codec.SubscriptionInfo) {
	info := d.infoLocked()
	r := Reading{d.name, d.number, info.Backlog, info.Delayed, info.Producers, info.Consumers, 0, d.allCounts()}
	for _, l := range d.lanes {
		for _, c := range l.cursors {
			if seq, ok := c.owed.next(0); ok && !c.sub.browser && r.Backlog > 0 {
				r.Oldest = codec.Earlier(r.Oldest, l.timestamp(seq))
			}
		}
	}
	return r, info.Subscriptions
}

// Census gives visit every destination in order of creation, and holds no lock
// from one to the next. It returns the counts of those that are gone; one that
// goes meanwhile may be in neither.
func (e *Engine) Census(visit func(Reading)) (departed Counts) {
	e.naming.RLock()
	departed = e.departed
	e.naming.RUnlock()
	for d := range e.destinations() {
		d.lock()
		r, _ := d.read()
		d.unlock()
		visit(r)
	}
	return departed
}

// Peer describes a connection.
type Peer struct {
	Protocol string    `json:"protocol,omitempty"`
	Remote   string    `json:"remote,omitempty"`
	User     string    `json:"user,omitempty"`
	ClientID string    `json:"client_id,omitempty"`
	Since    time.Time `json:"since,omitzero"`
}

func (c *Client) peer() Peer { return Peer{c.protocol, c.remote, c.access.User(), c.clientID, c.since} }

// ConsumerInfo describes a consumer.
type ConsumerInfo struct {
	Unacked      int64  `json:"unacked"` // for a consumer of a wildcard, from all its queues
	Subscription string `json:"subscription,omitempty"`
	Selector     string `json:"selector,omitempty"`
	Peer                // only for an admin
}

// Detail is a destination with the 100 subscriptions and consumers that hold most.
type Detail struct {
	Reading
	Subscriptions []codec.SubscriptionInfo
	ConsumerList  []ConsumerInfo
}

// Describe returns a destination that a user sees. It creates none.
func (e *Engine) Describe(to *Access, name codec.Destination) (detail Detail, err error) {
	const most, longestSelector = 100, 1 << 10
	if !to.Sees(name) {
		return detail, codec.Errorf(codec.CodeDenied, "the user %q has no right on %v", to.User(), name)
	}
	e.naming.RLock()
	d := e.byName[name] // not find, whose use of it would make a delete fail
	e.naming.RUnlock()
	if d == nil {
		return detail, codec.Errorf(codec.CodeNotFound, "there is no %v", name)
	}
	var feeds []*feed
	d.lock()
	detail.Reading, detail.Subscriptions = d.read()
	for _, s := range d.subs {
		if !s.browser {
			feeds = append(feeds, s.feeds...)
		}
	}
	d.unlock()
	detail.Subscriptions = to.shown(name, detail.Subscriptions)

	admin, manager := to.CheckAdmin("") == nil, to.May(Manage, name) && to.checkDiscard(name) == nil
	list := make([]ConsumerInfo, len(feeds))
	for i, f := range feeds {
		c := f.consumer
		list[i].Unacked = c.held.Load()
		if selector := c.filter.source.text; manager || c.client.user == to.User() {
			list[i].Subscription, list[i].Selector = f.sub.name.name, selector[:min(len(selector), longestSelector)]
		}
		if admin {
			list[i].Peer = c.client.peer()
		}
	}
	slices.SortStableFunc(list, func(a, b ConsumerInfo) int { return cmp.Compare(b.Unacked, a.Unacked) })
	detail.ConsumerList = list[:min(len(list), most)]
	return detail, nil
}

// ConnectionCount returns how many clients are logged in.
func (e *Engine) ConnectionCount() int {
	e.naming.RLock()
	defer e.naming.RUnlock()
	return len(e.identities)
}

// Connections describes a page of those clients, oldest first, to an admin.
func (e *Engine) Connections(to *Access, offset, limit int) (page []Peer, total int, err error) {
	if err := to.CheckAdmin("list connections"); err != nil {
		return nil, 0, err
	}
	e.naming.RLock()
	clients := make([]*Client, 0, len(e.identities))
	for _, id := range e.identities {
		clients = append(clients, id.clients[len(id.clients)-1])
	}
	e.naming.RUnlock()
	slices.SortFunc(clients, func(a, b *Client) int { return a.since.Compare(b.since) })
	page = []Peer{}
	for _, c := range clients[min(offset, len(clients)):min(offset+limit, len(clients))] {
		page = append(page, c.peer())
	}
	return page, len(clients), nil
}
