package engine

import (
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// Each user has client ids and subscription names of their own. A subscription
// from before the broker had users keeps its name, which has none, and goes to
// the first who opens it.

// embeddingProgram stands for a user, on a broker that has users.
const embeddingProgram = "(embedded)"

// ownSubscription returns the one that client means by a name, if there is any.
func (client *Client) ownSubscription(name subscriptionName) *subscription {
	all := client.engine.subscriptions
	if s := all[name]; s != nil {
		return s
	}
	name.user = ""
	if s := all[name]; s != nil && (s.owner == client.user || s.owner == "" && client.access.May(Receive, s.dest.name)) {
		return s
	}
	return nil
}

// subscriptionToEnd returns the durable subscription of that user. With none
// given it is the client's own, or else the only one that the client may manage.
func (client *Client) subscriptionToEnd(user, clientID, name string) (*subscription, error) {
	if s := client.ownSubscription(subscriptionName{client.user, clientID, name, true}); s != nil && (user == "" || user == client.user) {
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
	return nil, codec.Errorf(codec.CodeInUse, "%d users have a subscription %q under the client id %q; the dashboard and the HTTP API can delete one", len(found), name, clientID)
}

// shown leaves out other users' subscriptions, unless a may manage their topic.
func (a *Access) shown(topic codec.Destination, all []codec.SubscriptionInfo) []codec.SubscriptionInfo {
	if a.May(Manage, topic) {
		return all
	}
	return slices.DeleteFunc(all, func(s codec.SubscriptionInfo) bool { return s.User != "" && s.User != a.User() })
}

// adopt is called under the registry's lock.
func (e *Engine) adopt(o *adoptOp) {
	o.sub.setOwner(o.owner)
	e.submit(o, o.sub.journalled(), nil)
}

func (s *subscription) setOwner(user string) {
	s.dest.lock()
	defer s.dest.unlock()
	s.owner = user
}

// adoptOp gives a subscription that had no user to one.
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
