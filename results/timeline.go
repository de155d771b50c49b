package results

import (
	"math"
	"slices"
)

// Sample is one interval of a run. Rates are in messages a second.
type Sample struct {
	Start   float64 `json:"start"` // seconds into the run
	Seconds float64 `json:"seconds"`

	Offered  *float64 `json:"offered"` // nil at full speed
	Sent     float64  `json:"sent"`
	Accepted *float64 `json:"accepted"`
	Consumed *float64 `json:"consumed"`
	Backlog  *int64   `json:"backlog"` // at its end

	Latency *Latency `json:"latency_us"`
	Confirm *Latency `json:"confirm_latency_us"`

	BrokerCores    *float64 `json:"broker_cores"`
	BrokerRSS      *int64   `json:"broker_rss_bytes"`
	GeneratorCores *float64 `json:"generator_cores"`
	GeneratorRSS   *int64   `json:"generator_rss_bytes"`
}

func (s Sample) end() float64 { return s.Start + s.Seconds }

// Join returns one sample that covers s and the one after it.
func (s Sample) Join(next Sample) Sample {
	seconds := s.Seconds + next.Seconds
	mean := func(a, b float64) float64 { return (a*s.Seconds + b*next.Seconds) / seconds }
	return Sample{
		Start: s.Start, Seconds: seconds,
		Offered: both(s.Offered, next.Offered, mean), Sent: mean(s.Sent, next.Sent),
		Accepted: both(s.Accepted, next.Accepted, mean), Consumed: both(s.Consumed, next.Consumed, mean),
		Backlog: next.Backlog,
		Latency: mergeLatencies(s.Latency, next.Latency), Confirm: mergeLatencies(s.Confirm, next.Confirm),
		BrokerCores: both(s.BrokerCores, next.BrokerCores, mean), BrokerRSS: both(s.BrokerRSS, next.BrokerRSS, larger),
		GeneratorCores: both(s.GeneratorCores, next.GeneratorCores, mean), GeneratorRSS: both(s.GeneratorRSS, next.GeneratorRSS, larger),
	}
}

// both combines two figures, if both were measured.
func both[T any](a, b *T, combine func(a, b T) T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(combine(*a, *b))
}

// histogramBudget is the most bytes that a timeline's histograms take at full precision.
const histogramBudget = 24 << 10

// Compact makes a finished timeline small enough to keep. It rounds the figures,
// and past a budget stores the histograms, but not their percentiles, to one digit.
func Compact(timeline []Sample) []Sample {
	var latencies []*Latency
	for i := range timeline {
		s := &timeline[i]
		for _, x := range []*float64{&s.Start, &s.Seconds, s.Offered, &s.Sent, s.Accepted, s.Consumed, s.BrokerCores, s.GeneratorCores} {
			if x != nil {
				*x = math.Round(*x*1e4) / 1e4
			}
		}
		latencies = append(latencies, s.Latency, s.Confirm)
	}
	latencies = slices.DeleteFunc(latencies, func(l *Latency) bool { return l == nil })
	size := 0
	for _, l := range latencies {
		size += len(l.HDR)
	}
	if size > histogramBudget {
		for _, l := range latencies {
			l.HDR = encode(l.HDR.decode(), 1)
		}
	}
	return timeline
}
