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
	mu     sync.Mutex
	hdr    *hdrhistogram.Histogram
	recent *hdrhistogram.Histogram // since the last call of interval; nil before the first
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
		latency := int64(min(max(now-c.due, 0), longestLatency))
		_ = h.hdr.RecordValues(latency, c.count)
		if h.recent != nil {
			_ = h.recent.RecordValues(latency, c.count)
		}
	}
}

// summary is nil if nothing was recorded.
func (h *histogram) summary() *results.Latency {
	h.mu.Lock()
	defer h.mu.Unlock()
	return results.NewLatency(h.hdr)
}

// interval summarises what was recorded since its last call. It does that
// outside the lock, which would hold up the messages being timed.
func (h *histogram) interval() *results.Latency {
	next := results.NewHistogram(results.StoredDigits)
	h.mu.Lock()
	ended := h.recent
	h.recent = next
	h.mu.Unlock()
	return results.NewLatency(ended)
}
