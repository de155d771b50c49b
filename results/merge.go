package results

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Merge joins the reports of generators that ran one scenario side by side, run
// by run. Counts and rates are summed and histograms merged. Timelines are laid
// over each other by the generators' clocks.
func Merge(reports []Report) (Report, error) {
	merged := reports[0]
	merged.Runs = nil
	if slices.ContainsFunc(reports, func(r Report) bool { return len(r.Runs) != len(reports[0].Runs) }) {
		return merged, errors.New("the files hold different numbers of runs")
	}
	for i := range reports[0].Runs {
		var parts []Run
		for _, r := range reports {
			parts = append(parts, r.Runs[i])
		}
		if err := checkSideBySide(parts); err != nil {
			return merged, err
		}
		run := mergeRuns(parts)
		for n, r := range reports {
			run.Settings = append(run.Settings, fmt.Sprintf("generator %d of %d: %s", n+1, len(reports), r.Host.describe()))
		}
		merged.Runs = append(merged.Runs, run)
	}
	merged.Summaries = summarize(merged.Runs)
	return merged, nil
}

func checkSideBySide(parts []Run) error {
	for i, a := range parts {
		if a.NotStarted {
			return fmt.Errorf("a run did not start: %s", a.Error)
		}
		for _, b := range parts[:i] {
			switch apart := a.Started.Sub(b.Started).Seconds(); {
			case a.Scenario != b.Scenario || !a.Workload.sameMessages(b.Workload):
				return fmt.Errorf("the runs did different jobs: %q and %q", b.job(), a.job())
			case apart == 0 && a.Seconds == b.Seconds:
				return errors.New("the same run is given twice")
			case apart >= b.Seconds || -apart >= a.Seconds:
				return fmt.Errorf("the runs were not side by side: they began %s apart", seconds(math.Abs(apart)))
			}
		}
	}
	return nil
}

// sameMessages reports whether two workloads differ only in how much they send.
func (w Workload) sameMessages(o Workload) bool {
	return w.Size == o.Size && w.Durability == o.Durability && w.Destination == o.Destination && w.Acked == o.Acked && w.AwaitConfirm == o.AwaitConfirm
}

func add[T int64 | float64](a, b T) T    { return a + b }
func larger[T int64 | float64](a, b T) T { return max(a, b) }

func union(a, b []string) []string {
	return slices.Concat(a, slices.DeleteFunc(slices.Clone(b), func(s string) bool { return slices.Contains(a, s) }))
}

func mergeRuns(parts []Run) Run {
	slices.SortStableFunc(parts, func(a, b Run) int { return a.Started.Compare(b.Started) })
	m := parts[0]
	m.Stages = slices.Clone(m.Stages)
	for _, r := range parts[1:] {
		m.Seconds = max(m.Seconds, r.Started.Sub(m.Started).Seconds()+r.Seconds)
		m.addCounts(r)
		m.addStages(r.Stages)
		m.Latency, m.Confirm = mergeLatencies(m.Latency, r.Latency), mergeLatencies(m.Confirm, r.Confirm)
		m.SendLag, m.TimerLateness = mergeLatencies(m.SendLag, r.SendLag), mergeLatencies(m.TimerLateness, r.TimerLateness)
		m.Generator = both(m.Generator, r.Generator, func(a, b Usage) Usage {
			return Usage{CPUSeconds: a.CPUSeconds + b.CPUSeconds, PeakRSS: a.PeakRSS + b.PeakRSS}
		})
		m.Interrupted, m.Unfinished, m.Error = m.Interrupted || r.Interrupted, m.Unfinished || r.Unfinished, cmp.Or(m.Error, r.Error)
		m.Target = strings.Join(union(strings.Split(m.Target, " + "), []string{r.Target}), " + ")
		m.Settings, m.Shortfalls = union(m.Settings, r.Settings), union(m.Shortfalls, r.Shortfalls)
		m.Failures, m.Warnings = slices.Concat(m.Failures, r.Failures), union(m.Warnings, r.Warnings)
	}
	// Nothing says whether the generators measured one broker or one each.
	m.Broker, m.SpilledBytes = nil, nil
	m.Timeline = overlay(parts, m.Started, m.Seconds)
	if m.Workload.Consumers == 0 { // each read the backlog from the broker, perhaps of the same destinations
		m.forgetBacklog()
	}
	if apart := parts[len(parts)-1].Started.Sub(m.Started).Seconds(); apart > parts[0].Seconds/20 {
		m.Warnings = append(m.Warnings, "the generators began "+seconds(apart)+" apart, so the summed rates and peak backlog overstate what the target held at once")
	}
	return m
}

func (r *Run) forgetBacklog() {
	r.PeakBacklog = nil
	for i := range r.Stages {
		r.Stages[i].Backlog = nil
	}
	for i := range r.Timeline {
		r.Timeline[i].Backlog = nil
	}
}

func (r *Run) addCounts(o Run) {
	r.Workload.Producers += o.Workload.Producers
	r.Workload.Consumers += o.Workload.Consumers
	r.Workload.ConsumerRate += o.Workload.ConsumerRate
	r.Workload.InFlight += o.Workload.InFlight
	r.Sent += o.Sent
	r.Refused += o.Refused
	r.Received += o.Received
	r.Corrupt += o.Corrupt
	r.HighestRate = 0 // searches do not keep in step
	r.Foreign += o.Foreign
	r.Unsent += o.Unsent
	r.Confirmed, r.Lost = both(r.Confirmed, o.Confirmed, add), both(r.Lost, o.Lost, add)
	r.Duplicated, r.Reordered = both(r.Duplicated, o.Duplicated, add), both(r.Reordered, o.Reordered, add)
	r.Throughput, r.PeakBacklog = both(r.Throughput, o.Throughput, add), both(r.PeakBacklog, o.PeakBacklog, add)
	r.DrainSeconds = both(r.DrainSeconds, o.DrainSeconds, larger)
}

func (r *Run) addStages(stages []Stage) {
	for i, o := range stages {
		if i == len(r.Stages) {
			r.Stages = append(r.Stages, o)
			continue
		}
		s := &r.Stages[i]
		longest := max(s.Seconds, o.Seconds)
		sum := func(a, b float64) float64 { return (a*s.Seconds + b*o.Seconds) / longest }
		s.Offered, s.Sent = both(s.Offered, o.Offered, sum), sum(s.Sent, o.Sent)
		s.Accepted, s.Consumed = both(s.Accepted, o.Accepted, sum), both(s.Consumed, o.Consumed, sum)
		s.Backlog, s.Seconds = both(s.Backlog, o.Backlog, add), longest
	}
}

// overlay shares each sample's rates among the intervals that it overlaps. Its
// latencies go to the interval that holds its middle.
func overlay(parts []Run, start time.Time, length float64) []Sample {
	n := math.MaxInt
	for _, r := range parts {
		n = min(n, len(r.Timeline))
	}
	timeline, width := make([]Sample, n), length/float64(n)
	for i := range timeline {
		t := Sample{
			Start: float64(i) * width, Seconds: width,
			Offered: new(0.0), Accepted: new(0.0), Consumed: new(0.0), Backlog: new(int64(0)), GeneratorCores: new(0.0),
		}
		for _, r := range parts {
			for j, s := range r.Timeline {
				s.Start += r.Started.Sub(start).Seconds()
				if j+1 == len(r.Timeline) && s.end() <= t.Start { // what it left behind is still there
					t.Backlog = both(t.Backlog, s.Backlog, add)
				}
				t.addShare(s, j+1 == len(r.Timeline) || r.Timeline[j+1].Start+r.Started.Sub(start).Seconds() >= t.end())
			}
		}
		timeline[i] = t
	}
	return Compact(timeline)
}

// addShare adds what falls within s of another generator's sample, and its backlog if it is the last to.
func (s *Sample) addShare(o Sample, last bool) {
	share := (min(s.end(), o.end()) - max(s.Start, o.Start)) / s.Seconds
	if share <= 0 {
		return
	}
	sum := func(a, b float64) float64 { return a + b*share }
	s.Offered, s.Sent = both(s.Offered, o.Offered, sum), sum(s.Sent, o.Sent)
	s.Accepted, s.Consumed = both(s.Accepted, o.Accepted, sum), both(s.Consumed, o.Consumed, sum)
	s.GeneratorCores = both(s.GeneratorCores, o.GeneratorCores, sum)
	if last {
		s.Backlog = both(s.Backlog, o.Backlog, add)
	}
	if middle := o.Start + o.Seconds/2; s.Start <= middle && middle < s.end() {
		s.Latency, s.Confirm = mergeLatencies(s.Latency, o.Latency), mergeLatencies(s.Confirm, o.Confirm)
	}
}
