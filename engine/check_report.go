package engine

import (
	"cmp"
	"slices"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
)

// Report is what [Check] or [Repair] found.
type Report struct {
	Findings     []*Finding // by file and offset
	Destinations []Tally    // by name
	// Uncertain says that some of the damage hides what was there. More may
	// then be gone than is counted, and some of what is counted, as gone or as
	// kept, may have been acknowledged. All that is kept is marked as redelivered.
	Uncertain bool
}

// Tally counts a destination's unacknowledged messages.
type Tally struct {
	Destination codec.Destination
	Kept, Gone  int64
}

// Severity says what a [Finding] means for a broker.
type Severity uint8

// The severities, from the least.
const (
	// Unfinished is a last write that is not whole, as a crash leaves it. A start drops it.
	Unfinished Severity = iota
	// Harmless is damage to bytes that a broker does not need.
	Harmless
	// Mendable is damage that a start repairs by itself.
	Mendable
	// Serious is damage that stops a start, or the consumers that reach it.
	Serious
)

// Finding is one place that is not as it should be.
type Finding struct {
	Path     string
	Offset   int64
	Reason   string
	Severity Severity
	// Gone has the destinations whose messages were here, and how many each has lost.
	Gone map[codec.Destination]int64
	// Uncertain says that there is no telling what was here.
	Uncertain bool
}

func (f *Finding) String() string {
	return (&disk.DamageError{Path: f.Path, Offset: f.Offset, Reason: f.Reason}).Error()
}

// Worst returns the highest severity, or Unfinished if there is no finding.
func (r *Report) Worst() (worst Severity) {
	for _, f := range r.Findings {
		worst = max(worst, f.Severity)
	}
	return worst
}

// note returns the one finding for this damage.
func (in *inspection) note(damage *disk.DamageError, severity Severity) *Finding {
	f := in.findings[*damage]
	if f == nil {
		f = &Finding{Path: damage.Path, Offset: damage.Offset, Reason: damage.Reason, Severity: severity, Gone: map[codec.Destination]int64{}}
		in.findings[*damage] = f
		in.report.Findings = append(in.report.Findings, f)
	}
	return f
}

func (r *Report) sort() {
	slices.SortStableFunc(r.Findings, func(a, b *Finding) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Offset, b.Offset))
	})
	slices.SortFunc(r.Destinations, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
}
