package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

func (b *broker) findStreams(ctx context.Context) error {
	if b.spec.Consumers > 0 && (b.spec.Group == "" || b.spec.Topic && b.spec.Consumers > 1) {
		return errors.New("on an existing stream the consumers share one consumer group, which the scenario must name as its group")
	}
	if b.spec.Group != "" {
		b.groups = []string{b.spec.Group}
	}
	for _, stream := range b.spec.Destinations {
		if _, err := b.progress(ctx, stream); err != nil {
			return fmt.Errorf("the stream %s: %w", stream, err)
		}
	}
	return nil
}

func (b *broker) makeStreams(ctx context.Context) error {
	b.groups = []string{"load-0"}
	for i := 1; b.spec.Topic && i < b.spec.Consumers; i++ {
		b.groups = append(b.groups, fmt.Sprint("load-", i))
	}
	if b.spec.DryRun {
		return nil
	}
	c := b.control
	for _, stream := range b.spec.Destinations {
		if taken, err := c.Do(ctx, c.B().Exists().Key(stream).Build()).AsBool(); err != nil {
			return err
		} else if taken {
			return fmt.Errorf("the key %s already exists", stream)
		}
		b.made = append(b.made, stream)
		for _, group := range b.groups {
			if err := c.Do(ctx, c.B().XgroupCreate().Key(stream).Group(group).Id("0").Mkstream().Build()).Error(); err != nil {
				return err
			}
		}
	}
	b.trimming.Go(func() { driver.Trim(b.life, b.trim) })
	return nil
}

// progress is how far a consumer group has come.
type progress struct {
	backlog   int64 // below zero if the server does not know
	delivered string
}

// progress returns that of each of b.groups.
func (b *broker) progress(ctx context.Context, stream string) (all []progress, err error) {
	groups, err := b.control.Do(ctx, b.control.B().XinfoGroups().Key(stream).Build()).ToArray()
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		fields, err := group.AsMap()
		if err != nil {
			return nil, err
		}
		name, lag, pending, delivered := fields["name"], fields["lag"], fields["pending"], fields["last-delivered-id"]
		if name, _ := name.ToString(); !slices.Contains(b.groups, name) {
			continue
		}
		p := progress{backlog: -1}
		p.delivered, _ = delivered.ToString()
		if unread, err := lag.ToInt64(); err == nil {
			unacked, _ := pending.ToInt64()
			p.backlog = unread + unacked
		}
		all = append(all, p)
	}
	if len(all) < len(b.groups) {
		return nil, fmt.Errorf("it has no consumer group %s", strings.Join(b.groups, ", "))
	}
	return all, nil
}

// Backlog is that of each stream's slowest group.
func (b *broker) Backlog(ctx context.Context) (total int64, known bool) {
	for _, stream := range b.spec.Destinations {
		groups, err := b.progress(ctx, stream)
		if err != nil || len(groups) == 0 {
			return 0, false
		}
		var most int64
		for _, p := range groups {
			if p.backlog < 0 {
				return 0, false
			}
			most = max(most, p.backlog)
		}
		total += most
	}
	return total, true
}

// trim drops what every group has finished with. The next call makes up for a failure.
func (b *broker) trim() {
	c := b.control
	for _, stream := range b.spec.Destinations {
		groups, err := b.progress(b.life, stream)
		if err != nil {
			return
		}
		var needed []string
		for i, p := range groups {
			pending, err := c.Do(b.life, c.B().Xpending().Key(stream).Group(b.groups[i]).Build()).ToArray()
			if err != nil || len(pending) < 2 {
				return
			}
			oldest, _ := pending[1].ToString() // nil if none is pending
			needed = append(needed, p.delivered, cmp.Or(oldest, p.delivered))
		}
		oldest := slices.MinFunc(needed, compareIDs)
		c.Do(b.life, c.B().Xtrim().Key(stream).Minid().Almost().Threshold(oldest).Limit(0).Build())
	}
}

// compareIDs orders entry ids: a millisecond, a dash, and a number within it.
func compareIDs(a, b string) int {
	byValue := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	return slices.CompareFunc(strings.Split(a, "-"), strings.Split(b, "-"), byValue)
}
