package loadgen

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/spillway-mq/spillway/results"
)

// cohort is consecutive messages of one producer that carry the same due time.
// All bookkeeping is by cohort, which is what makes a message cheap.
type cohort struct {
	first messageID
	count int64
	due   time.Duration
}

// histogram holds latencies to three digits. It is safe for concurrent use,
// and its zero value is empty.
type histogram struct {
	mu  sync.Mutex
	hdr *hdrhistogram.Histogram
}

const longestLatency = 3 * maxDuration // the stages, patience and the drain

// record counts each message of the cohorts as taking from its due time until now.
func (h *histogram) record(now time.Duration, cohorts []cohort) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hdr == nil {
		h.hdr = hdrhistogram.New(1, int64(longestLatency), 3)
	}
	for _, c := range cohorts {
		// Only a value out of range is an error.
		_ = h.hdr.RecordValues(int64(min(max(now-c.due, 0), longestLatency)), c.count)
	}
}

// summary is nil if nothing was recorded.
func (h *histogram) summary() *results.Latency {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hdr == nil || h.hdr.TotalCount() == 0 {
		return nil
	}
	micros := func(percentile float64) float64 { return float64(h.hdr.ValueAtPercentile(percentile)) / 1e3 }
	return &results.Latency{Count: h.hdr.TotalCount(), P50: micros(50), P90: micros(90), P99: micros(99), P999: micros(99.9), Max: micros(100)}
}
