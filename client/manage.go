package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

// Stats describes the broker.
func (c *Connection) Stats(ctx context.Context) (Stats, error) {
	reply, err := c.query(ctx, &codec.Request{Op: codec.OpStats}, nil)
	if err != nil {
		return Stats{}, err
	}
	return *cmp.Or(reply.Stats, &Stats{}), nil
}

// Destinations lists the broker's queues, then its topics, by name.
func (c *Connection) Destinations(ctx context.Context) (all []DestinationInfo, err error) {
	var first *wire
	for after := uint64(0); ; {
		w, err := c.connected(ctx)
		if err != nil {
			return nil, err
		}
		if w != first { // a broker that has restarted numbers its pages anew
			first, after, all = w, 0, nil
		}
		reply, err := w.call(&codec.Request{Op: codec.OpDestinations, After: after}, nil).wait(ctx)
		if errors.Is(err, ErrConnectionLost) {
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, reply.Destinations...)
		if after = reply.Next; after == 0 {
			break
		}
	}
	slices.SortFunc(all, func(a, b DestinationInfo) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	return all, nil
}

// Purge drops the messages that wait in a destination, but not those that
// consumers hold, and returns their number.
func (c *Connection) Purge(ctx context.Context, d Destination) (int64, error) {
	return countOf(c.command(ctx, &codec.Request{Op: codec.OpPurge, Destination: d.String()}))
}

// Requeue sends dead letters back to where they came from, and returns their
// number. An empty selector takes them all.
func (c *Connection) Requeue(ctx context.Context, from Destination, selector string) (int64, error) {
	return countOf(c.command(ctx, &codec.Request{Op: codec.OpRequeue, Destination: from.String(), Selector: selector}))
}

func countOf(reply *codec.Reply, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return reply.Count, nil
}

// Delete removes a destination and its messages. It returns [ErrInUse] while
// that has a producer or a consumer.
func (c *Connection) Delete(ctx context.Context, d Destination) error {
	c.senders.closeIdle(d)
	_, err := c.command(ctx, &codec.Request{Op: codec.OpDelete, Destination: d.String()})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.temporaries, d)
	}
	return err
}

// Unsubscribe removes the durable subscription that has this name and the
// connection's client id, with its messages. It returns [ErrInUse] while that
// has a consumer.
func (c *Connection) Unsubscribe(ctx context.Context, name string) error {
	_, err := c.command(ctx, &codec.Request{Op: codec.OpUnsubscribe, Subscription: name})
	return err
}

// ClusterStatus is the leader's view of its cluster.
type ClusterStatus = codec.ClusterStatus

// Cluster describes the broker's cluster. A single node answers with [ErrNotFound].
func (c *Connection) Cluster(ctx context.Context) (ClusterStatus, error) {
	return c.changeCluster(ctx, nil)
}

// AddNode makes a node, which must be running at that address for peers, a member.
// It catches up in the background, and then gets a vote.
func (c *Connection) AddNode(ctx context.Context, node uint64, address string) error {
	_, err := c.changeCluster(ctx, &codec.ClusterChange{Action: codec.ClusterAdd, Node: node, Address: address})
	return err
}

// RemoveNode ends a node's membership, if it has one.
func (c *Connection) RemoveNode(ctx context.Context, node uint64) error {
	_, err := c.changeCluster(ctx, &codec.ClusterChange{Action: codec.ClusterRemove, Node: node})
	return err
}

// TransferLeadership has the leader begin to hand over to a node, or with 0 to
// any. Every client then reconnects. After [ErrUnconfirmed] it may have begun.
func (c *Connection) TransferLeadership(ctx context.Context, node uint64) error {
	_, err := c.command(ctx, &codec.Request{Op: codec.OpCluster, Change: &codec.ClusterChange{Action: codec.ClusterTransfer, Node: node}})
	return err
}

func (c *Connection) changeCluster(ctx context.Context, change *codec.ClusterChange) (ClusterStatus, error) {
	reply, err := c.query(ctx, &codec.Request{Op: codec.OpCluster, Change: change}, nil)
	if err != nil || reply.Cluster == nil {
		return ClusterStatus{}, err
	}
	return *reply.Cluster, nil
}

// TemporaryQueue creates a queue that others may reply to and only this
// connection may consume. It lasts until the connection ends or deletes it. A
// reconnect keeps its name, but may lose its messages.
func (c *Connection) TemporaryQueue(ctx context.Context) (Destination, error) {
	return c.temporary(ctx, codec.TemporaryQueue)
}

// TemporaryTopic is [Connection.TemporaryQueue] for a topic.
func (c *Connection) TemporaryTopic(ctx context.Context) (Destination, error) {
	return c.temporary(ctx, codec.TemporaryTopic)
}

func (c *Connection) temporary(ctx context.Context, kind codec.DestinationKind) (Destination, error) {
	d := Destination{Kind: kind, Name: rand.Text()}
	_, err := c.query(ctx, &codec.Request{Op: codec.OpTemporary, Destination: d.String()}, func(reply *codec.Reply) {
		if reply.Error == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.temporaries[d] = struct{}{}
		}
	})
	if err != nil {
		return Destination{}, err
	}
	return d, nil
}
