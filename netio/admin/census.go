package admin

import (
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// A snapshot serves for reuseRatio times as long as it took to make, up to
// rateInterval. So watchers, however many, take little from a large broker.
const (
	reuseRatio   = 200
	rateInterval = time.Second
)

// figures describes a destination, or several together.
type figures struct {
	Backlog   int64   `json:"backlog"`
	Delayed   int64   `json:"delayed"`
	Producers int     `json:"producers"`
	Consumers int     `json:"consumers"`
	OldestAge float64 `json:"oldest_age_seconds"`
	InRate    float64 `json:"in_rate"`
	OutRate   float64 `json:"out_rate"`
	engine.Counts
}

func (f *figures) add(o *figures) {
	f.Backlog, f.Delayed = f.Backlog+o.Backlog, f.Delayed+o.Delayed
	f.Producers, f.Consumers = f.Producers+o.Producers, f.Consumers+o.Consumers
	f.InRate, f.OutRate = f.InRate+o.InRate, f.OutRate+o.OutRate
	f.OldestAge = max(f.OldestAge, o.OldestAge)
	f.Add(o.Counts)
}

type row struct {
	Name   codec.Destination `json:"destination"`
	number uint64
	figures
}

func rowOf(r engine.Reading, now time.Time) row {
	f := figures{Backlog: r.Backlog, Delayed: r.Delayed, Producers: r.Producers, Consumers: r.Consumers, Counts: r.Counts}
	if r.Oldest != 0 {
		f.OldestAge = max(now.Sub(time.UnixMicro(r.Oldest)).Seconds(), 0)
	}
	return row{r.Name, r.Number, f}
}

// snapshot is every destination, in order of creation. It never changes.
type snapshot struct {
	time     time.Time
	rows     []row
	departed engine.Counts
}

// baseline is what rates are measured from.
type baseline struct {
	time  time.Time
	marks []mark
}

type mark struct {
	number           uint64
	published, acked int64
}

// census shares snapshots among requests.
type census struct {
	mu           sync.Mutex
	latest       snapshot
	reuseUntil   time.Time
	older, newer baseline // older is at least a rateInterval ago
}

// expire lets whoever has changed something see that.
func (c *census) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reuseUntil = time.Time{}
}

func (c *census) take(e *engine.Engine) snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Before(c.reuseUntil) {
		return c.latest
	}
	s := snapshot{time: now, rows: make([]row, 0, len(c.latest.rows)+16)}
	s.departed = e.Census(func(r engine.Reading) { s.rows = append(s.rows, rowOf(r, now)) })
	if now.Sub(c.newer.time) >= rateInterval {
		c.older, c.newer = c.newer, baseline{now, c.older.marks[:0]}
		for i := range s.rows {
			r := &s.rows[i]
			c.newer.marks = append(c.newer.marks, mark{r.number, r.Published, r.Acked})
		}
	}
	c.older.setRates(s)
	c.latest, c.reuseUntil = s, now.Add(min(reuseRatio*time.Since(now), rateInterval))
	return s
}

func (b baseline) setRates(s snapshot) {
	if b.time.IsZero() {
		return
	}
	seconds, marks := s.time.Sub(b.time).Seconds(), b.marks
	for i := range s.rows {
		r := &s.rows[i]
		for len(marks) > 0 && marks[0].number < r.number {
			marks = marks[1:]
		}
		var from mark
		if len(marks) > 0 && marks[0].number == r.number {
			from = marks[0]
		}
		r.InRate, r.OutRate = float64(r.Published-from.published)/seconds, float64(r.Acked-from.acked)/seconds
	}
}
