package loadgen

import (
	"math"
	"time"
)

// schedule says when each message of a paced stage is due. It is a pure
// function of time, so a slow target delays sends but never their due times.
//
// With rate r at the start and slope a, rt + at²/2 messages fall in the first t
// seconds. Message k, counted from 0, is due when that reaches k.
type schedule struct {
	start       time.Duration // since the run began, as are all times here
	rate, slope float64
	expected    float64 // messages
	total       int64   // that, rounded
}

// newSchedule takes the messages expected in earlier stages, so that the
// roundings of many short stages do not add up.
func newSchedule(stage Stage, start time.Duration, earlier float64) schedule {
	seconds := stage.Duration.Seconds()
	expected := float64(stage.From+stage.To) / 2 * seconds
	return schedule{
		start:    start,
		rate:     float64(stage.From),
		slope:    float64(stage.To-stage.From) / seconds,
		expected: expected,
		total:    int64(math.Round(earlier+expected) - math.Round(earlier)),
	}
}

// dueAt returns the time of message k, for k below the total.
func (s *schedule) dueAt(k int64) time.Duration { return s.timeOf(float64(k)) }

// timeOf returns the time by which n messages are expected.
func (s *schedule) timeOf(n float64) time.Duration {
	if n == 0 {
		return s.start
	}
	// This form of the quadratic's root holds for a slope of zero too.
	seconds := 2 * n / (s.rate + math.Sqrt(max(s.rate*s.rate+2*s.slope*n, 0)))
	return s.start + time.Duration(seconds*float64(time.Second))
}

// dueBy returns how many messages are due at or before a time.
func (s *schedule) dueBy(now time.Duration) int64 {
	t := float64(now-s.start) / float64(time.Second)
	if t < 0 {
		return 0
	}
	n := (s.rate + s.slope*t/2) * t
	if n >= float64(s.total) || s.rate+s.slope*t < 0 { // a falling ramp's parabola turns back
		return s.total
	}
	return int64(n) + 1
}
