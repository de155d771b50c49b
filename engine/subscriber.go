package engine

import (
	"cmp"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// Each user has client ids and subscription names of their own. A subscription
// from before the broker had users keeps its name, which has none, and goes to
// the first who opens it. One from when the broker had users stays its user's,
// and anyone may open it while there are none.

// embeddingProgram stands for a user, on a broker that has users.
const embeddingProgram = "(embedded)"

// ownSubscription returns the one that client means by a name, if there is any.
func (client *Client) ownSubscription(name subscriptionName) (found *subscription, _ error) {
	e := client.engine
	all := e.subscriptions
	if s := all[name]; s != nil {
		return s, nil
	}
	if !e.HasUsers() {
		for name.user = range e.subscribers {
			if s := all[name]; s != nil && found != nil {
				return nil, errSeveral(name.clientID, name.name)
			} else if s != nil {
				found = s
			}
		}
		return found, nil
	}
	name.user = ""
	if s := all[name]; s != nil && (s.owner == client.user || s.owner == "" && client.access.May(Receive, s.dest.name)) {
		return s, nil
	}
	return nil, nil
}

func errSeveral(clientID, name string) error {
	return codec.Errorf(codec.CodeInUse, "several users have a subscription %q under the client id %q; the dashboard and the HTTP API can delete one", name, clientID)
}

// subscriptionToEnd returns the durable subscription of that user. With none
// given it is the client's own, or else the only one that the client may manage.
func (client *Client) subscriptionToEnd(user, clientID, name string) (*subscription, error) {
	if s, _ := client.ownSubscription(subscriptionName{client.user, clientID, name, true}); s != nil && (user == "" || user == client.user) {
		if !client.mayEnd(s) {
			return nil, errForeign(name)
		}
		return s, nil
	}
	var found []*subscription
	for n, s := range client.engine.subscriptions {
		if n.durable && n.name == name && n.clientID == clientID && (user == "" || user == s.owner) && client.access.May(Manage, s.dest.name) {
			found = append(found, s)
		}
	}
	switch len(found) {
	case 0:
		return nil, codec.Errorf(codec.CodeNotFound, "there is no durable subscription %.80q under the client id %.80q", name, clientID)
	case 1:
		return found[0], nil
	}
	return nil, errSeveral(clientID, name)
}

// shown leaves out other users' subscriptions, unless a may manage their topic.
func (a *Access) shown(topic codec.Destination, all []codec.SubscriptionInfo) []codec.SubscriptionInfo {
	if a.May(Manage, topic) {
		return all
	}
	return slices.DeleteFunc(all, func(s codec.SubscriptionInfo) bool { return s.User != "" && s.User != a.User() })
}

// adopt makes s fit whoever opens it. The caller holds the registry's lock.
func (e *Engine) adopt(s *subscription, user string, noLocal uint64) {
	if o := (&adoptOp{s, cmp.Or(s.owner, user), noLocal}); o.owner != s.owner || noLocal != s.leftOut() {
		s.setOwner(o.owner)
		e.submit(o, s.journalled(), nil)
	}
}

func (s *subscription) setOwner(user string) {
	s.dest.lock()
	defer s.dest.unlock()
	s.owner = user
}

// adoptOp follows a subscription when the broker gains or loses its users.
type adoptOp struct {
	sub     *subscription
	owner   string
	noLocal uint64 // since a sender is told by its user too
}

func (o *adoptOp) encode(w *opWriter) {
	w.begin(opAdopt).text(o.sub.name.stored()).text(o.owner).uints(o.noLocal).end()
}

func readAdoptOp(r *opReader) (op, error) {
	o := &adoptOp{r.subscription(r.Bytes()), string(r.Bytes()), r.Uint()}
	if r.err() == nil {
		o.sub.setOwner(o.owner)
	}
	return o, nil
}

func (o *adoptOp) apply() {
	defer o.sub.dest.lockToChange(o.sub.journalled()).unlock()
	o.sub.noLocal = o.noLocal
}
