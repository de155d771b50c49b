package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// heartbeatInterval is also how soon a member learns that another wants to join.
const heartbeatInterval = 200 * time.Millisecond

// group is a consumer group that the run's consumers have joined.
type group struct {
	name    string
	own     bool      // the run made it, and removes it
	members []*member // guarded by broker.mu
}

// member is how far one consumer has come in joining.
type member struct {
	generation atomic.Int32 // the last in which it was given its partitions
	refusal    atomic.Pointer[error]
}

// OnGroupManageError implements [kgo.HookGroupManageError].
func (m *member) OnGroupManageError(err error) {
	rejoins := errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID)
	if permanent(err) && !rejoins {
		m.refusal.Store(&err)
	}
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	m := &member{}
	g, members := b.enrol(m)
	if g.own && b.spec.Existing && len(members) == 1 {
		// What the topics held before the run is not the run's.
		if err := poll(ctx, func() error { return b.admin.CommitAllOffsets(ctx, g.name, b.origin) }); err != nil {
			return nil, fmt.Errorf("making group %q: %w", g.name, err)
		}
	}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(g.name),
		kgo.ConsumeTopics(b.spec.Destinations...),
		kgo.FetchMaxPartitionBytes(int32(b.fetchBytes)),
		kgo.FetchMaxWait(500 * time.Millisecond), // as in the Java client; a message ends the wait
		// The first settles in one round. The rest are for a group that has other members.
		kgo.Balancers(kgo.RoundRobinBalancer(), kgo.RangeBalancer(), kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.BlockRebalanceOnPoll(),
		kgo.WithHooks(m),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, _ map[string][]int32) {
			_, generation := client.GroupMetadata()
			m.generation.Store(generation)
		}),
	}
	if b.spec.Acked {
		opts = append(opts, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitInterval))
	} else {
		opts = append(opts, kgo.DisableAutoCommit())
	}
	client, err := b.connect(opts...)
	if err != nil {
		return nil, err
	}
	if err := poll(ctx, func() error { return b.settled(members) }); err != nil {
		return nil, fmt.Errorf("joining group %q: %w", g.name, err)
	}
	return &consumer{broker: b, client: client}, nil
}

// enrol puts m in its group, and returns the members so far.
func (b *broker) enrol(m *member) (*group, []*member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spec.Topic || len(b.groups) == 0 {
		g := &group{name: b.spec.Group}
		if b.spec.Topic || g.name == "" {
			g.name, g.own = b.groupPrefix+"-"+strconv.Itoa(len(b.groups)+1), true
		}
		b.groups = append(b.groups, g)
	}
	g := b.groups[len(b.groups)-1]
	g.members = append(g.members, m)
	return g, slices.Clone(g.members)
}

// settled returns nil once all members have their partitions from the same rebalance.
func (b *broker) settled(members []*member) error {
	if b.life.Err() != nil {
		return errClosed
	}
	newest := members[len(members)-1]
	if refusal := newest.refusal.Load(); refusal != nil {
		return *refusal
	}
	generation := newest.generation.Load()
	if generation <= 0 || slices.ContainsFunc(members, func(m *member) bool { return m.generation.Load() != generation }) {
		return errors.New("the partitions are not yet assigned")
	}
	return nil
}

// checkGroup refuses a misspelt group, whose lag would read as all that the topics hold.
func (b *broker) checkGroup(ctx context.Context) error {
	groups, err := b.admin.DescribeGroups(ctx, b.spec.Group)
	described := groups[b.spec.Group]
	if errors.Is(described.Err, kerr.GroupIDNotFound) || described.State == "Dead" {
		// A group on the newer consumer protocol is described so too, but has offsets.
		var committed kadm.OffsetResponses
		if committed, err = b.admin.FetchOffsets(ctx, b.spec.Group); err == nil && len(committed) == 0 {
			return fmt.Errorf("the cluster has no consumer group %q", b.spec.Group)
		}
		described.Err = nil
	}
	if err := errors.Join(err, described.Err); err != nil {
		return fmt.Errorf("group %q: %w", b.spec.Group, err)
	}
	return nil
}

// Backlog is the lag of the Spec's group or, without one, of the run's slowest.
func (b *broker) Backlog(ctx context.Context) (messages int64, known bool) {
	b.mu.Lock()
	groups := slices.Clone(b.groups)
	b.mu.Unlock()
	floor := b.origin
	switch {
	case b.spec.Group != "":
		starts, err := b.admin.ListStartOffsets(ctx, b.spec.Destinations...)
		if err != nil || starts.Error() != nil {
			return 0, false
		}
		groups, floor = []*group{{name: b.spec.Group}}, starts.Offsets()
	case len(groups) > 0 && !b.spec.Acked, b.spec.Existing && b.spec.Consumers == 0:
		return 0, false // nothing tells Kafka what has been consumed
	}

	ends, err := b.admin.ListEndOffsets(ctx, b.spec.Destinations...)
	if err != nil || ends.Error() != nil {
		return 0, false
	}
	if len(groups) == 0 {
		return lag(ends, floor, nil), true
	}
	for _, g := range groups {
		committed, err := b.admin.FetchOffsets(ctx, g.name)
		if err != nil || committed.Error() != nil {
			return 0, false
		}
		messages = max(messages, lag(ends, floor, committed))
	}
	return messages, true
}

// lag counts the records beyond both floor and what is committed.
func lag(ends kadm.ListedOffsets, floor kadm.Offsets, committed kadm.OffsetResponses) (records int64) {
	ends.Each(func(end kadm.ListedOffset) {
		from := max(floor[end.Topic][end.Partition].At, committed[end.Topic][end.Partition].At)
		records += max(end.Offset-from, 0)
	})
	return records
}

// removeGroups reports no failure, since Kafka expires an unused group by itself.
func (b *broker) removeGroups(groups []*group) {
	var names []string
	for _, g := range groups {
		if g.own {
			names = append(names, g.name)
		}
	}
	if len(names) > 0 {
		_, _ = b.admin.DeleteGroups(context.Background(), names...)
	}
}
