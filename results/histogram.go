package results

import (
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Histogram is an HDR histogram of nanoseconds in the compressed form of an
// .hlog file. The empty string holds nothing.
type Histogram string

// StoredDigits is the precision of a stored histogram: within 1%.
const StoredDigits = 2

// NewHistogram returns an empty histogram that holds any latency to that many digits.
func NewHistogram(digits int) *hdrhistogram.Histogram {
	return hdrhistogram.New(1, int64(1000*time.Hour), digits)
}

// UnmarshalText refuses a damaged histogram, so that nothing later meets one.
func (h *Histogram) UnmarshalText(text []byte) error {
	if _, err := hdrhistogram.Decode(text); err != nil && len(text) > 0 {
		return fmt.Errorf("damaged histogram: %w", err)
	}
	*h = Histogram(text)
	return nil
}

// decode returns nil for an empty histogram.
func (h Histogram) decode() *hdrhistogram.Histogram {
	decoded, _ := hdrhistogram.Decode([]byte(h))
	return decoded
}

func encode(h *hdrhistogram.Histogram, digits int) Histogram {
	stored := NewHistogram(digits)
	stored.Merge(h)
	text, _ := stored.Encode(hdrhistogram.V2CompressedEncodingCookieBase) // it writes only to memory
	return Histogram(text)
}

// NewLatency summarises a histogram of nanoseconds. It is nil for an empty one.
func NewLatency(h *hdrhistogram.Histogram) *Latency {
	if h == nil || h.TotalCount() == 0 {
		return nil
	}
	micros := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1e3 }
	return &Latency{
		Count: h.TotalCount(), P50: micros(50), P90: micros(90), P99: micros(99), P999: micros(99.9), Max: micros(100),
		HDR: encode(h, StoredDigits),
	}
}

// mergeLatencies is nil if there is nothing to merge, or if a part lacks its histogram.
func mergeLatencies(parts ...*Latency) *Latency {
	all := NewHistogram(StoredDigits)
	for _, part := range parts {
		if part == nil {
			continue
		}
		h := part.HDR.decode()
		if h == nil {
			return nil
		}
		all.Merge(h)
	}
	return NewLatency(all)
}
