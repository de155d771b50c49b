package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

func (q *request) overview() (any, error) {
	s, stats := snapshot{time: time.Now()}, q.engine.Stats()
	if !q.engine.Following() { // the figures of destinations are the leader's to give
		s = q.census.take(q.engine)
	}
	var totals figures
	var seen int
	for i := range s.rows {
		if r := &s.rows[i]; q.access.Sees(r.Name) {
			totals.add(&r.figures)
			seen++
		}
	}
	if q.isAdmin() {
		totals.Add(s.departed)
	}
	return map[string]any{
		"version": q.server.cfg.Version, "user": q.access.User(), "admin": q.isAdmin(),
		"time": s.time.UTC(), "started": q.server.started.UTC(), "health": q.server.health(), "in_memory": stats.InMemory,
		"memory_used": stats.MemoryUsed, "memory_limit": stats.MemoryLimit,
		"disk_used": stats.DiskUsed, "disk_limit": q.engine.Storage().Limit, "spilled_bytes": stats.SpilledBytes,
		"connections": q.engine.ConnectionCount(), "destinations": seen, "totals": totals, "cluster": clusterOf(q.engine),
	}, nil
}

func (q *request) isAdmin() bool { return q.access.CheckAdmin("") == nil }

var sortKeys = map[string]func(*row) float64{
	"name":               func(*row) float64 { return 0 },
	"backlog":            func(r *row) float64 { return float64(r.Backlog) },
	"oldest_age_seconds": func(r *row) float64 { return r.OldestAge },
	"in_rate":            func(r *row) float64 { return r.InRate },
	"out_rate":           func(r *row) float64 { return r.OutRate },
	"producers":          func(r *row) float64 { return float64(r.Producers) },
	"consumers":          func(r *row) float64 { return float64(r.Consumers) },
	"published":          func(r *row) float64 { return float64(r.Published) },
	"acked":              func(r *row) float64 { return float64(r.Acked) },
	"dead_lettered":      func(r *row) float64 { return float64(r.DeadLettered) },
}

func byName(a, b *row) int {
	return cmp.Or(strings.Compare(a.Name.Name, b.Name.Name), cmp.Compare(a.Name.Kind, b.Name.Kind))
}

func (q *request) order() (func(a, b *row) int, error) {
	sort, order := cmp.Or(q.query.Get("sort"), "name"), q.query.Get("order")
	key := sortKeys[sort]
	switch {
	case key == nil:
		return nil, codec.Errorf(codec.CodeProtocol, "sort must be one of %v", slices.Sorted(maps.Keys(sortKeys)))
	case order != "" && order != "asc" && order != "desc":
		return nil, codec.Errorf(codec.CodeProtocol, "order must be asc or desc")
	case sort == "name" && order == "desc":
		return func(a, b *row) int { return byName(b, a) }, nil
	}
	sign := -1
	if order == "asc" {
		sign = 1
	}
	return func(a, b *row) int {
		if c := cmp.Compare(key(a), key(b)); c != 0 {
			return sign * c
		}
		return byName(a, b)
	}, nil
}

// firstRows returns the first n wanted rows in an order, and how many are wanted.
// For an early page it compares most rows only once.
func firstRows(rows []row, n int, wanted func(*row) bool, order func(a, b *row) int) (first []*row, total int) {
	first = []*row{}
	var last *row // no row after it can be among them
	for i := range rows {
		r := &rows[i]
		if !wanted(r) {
			continue
		}
		if total++; last != nil && order(r, last) > 0 {
			continue
		}
		if first = append(first, r); len(first)/2 >= n {
			slices.SortFunc(first, order)
			first, last = first[:n], first[n-1]
		}
	}
	slices.SortFunc(first, order)
	return first[:min(n, len(first))], total
}

func (q *request) destinations() (any, error) {
	offset, limit, badPage := q.page()
	order, badOrder := q.order()
	if err := cmp.Or(badPage, badOrder); err != nil {
		return nil, err
	}
	filter, kind := strings.ToLower(q.query.Get("filter")), q.query.Get("kind")
	if kind != "" && kind != "queue" && kind != "topic" {
		return nil, codec.Errorf(codec.CodeProtocol, "kind must be queue or topic")
	}
	s := q.census.take(q.engine)
	rows, total := firstRows(s.rows, offset+limit, func(r *row) bool {
		return (kind == "" || r.Name.Kind.IsTopic() == (kind == "topic")) &&
			(filter == "" || strings.Contains(strings.ToLower(r.Name.Name), filter)) && q.access.Sees(r.Name)
	}, order)
	return map[string]any{"time": s.time.UTC(), "total": total, "destinations": rows[min(offset, len(rows)):]}, nil
}

func (q *request) destination() (any, error) {
	name, err := q.name()
	if err != nil {
		return nil, err
	}
	s := q.census.take(q.engine)
	detail, err := q.engine.Describe(q.access, name)
	if err != nil {
		return nil, err
	}
	now := rowOf(detail.Reading, time.Now())
	if i, ok := slices.BinarySearchFunc(s.rows, now.number, func(r row, n uint64) int { return cmp.Compare(r.number, n) }); ok {
		now.InRate, now.OutRate = s.rows[i].InRate, s.rows[i].OutRate
	}
	return struct {
		row
		Subscriptions []codec.SubscriptionInfo `json:"subscriptions"`
		ConsumerList  []engine.ConsumerInfo    `json:"consumer_list"`
	}{now, append([]codec.SubscriptionInfo{}, detail.Subscriptions...), detail.ConsumerList}, nil
}

func (q *request) connections() (any, error) {
	offset, limit, err := q.page()
	if err != nil {
		return nil, err
	}
	page, total, err := q.engine.Connections(q.access, offset, limit)
	return map[string]any{"total": total, "connections": page}, err
}
