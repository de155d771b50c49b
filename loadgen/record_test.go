package loadgen

import (
	"testing"
	"time"

	"github.com/spillway-mq/spillway/results"
)

func TestALongTimelineStaysBoundedAndKeepsEveryMessage(t *testing.T) {
	r := recorder{width: time.Second}
	var h histogram
	h.interval()
	var at, messages int64
	for range 2*maxSamples + 7 {
		seconds := int64(r.width / time.Second)
		h.record(time.Millisecond, []cohort{{count: 10 * seconds}})
		r.add(results.Sample{Start: float64(at), Seconds: float64(seconds), Sent: 10, Latency: h.interval()})
		at += seconds
	}
	var end float64
	for _, s := range r.samples {
		if s.Start != end || s.Sent != 10 || s.Accepted != nil {
			t.Fatalf("after %v s comes %+v", end, s)
		}
		end, messages = end+s.Seconds, messages+s.Latency.Count
	}
	if len(r.samples) >= maxSamples || end != float64(at) || messages != 10*at {
		t.Errorf("%d samples cover %v of %d s and %d messages", len(r.samples), end, at, messages)
	}
}
