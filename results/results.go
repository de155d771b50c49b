// Package results holds what load runs measured, and writes it as tables, JSON
// and reports. A nil figure was not measured, which is not the same as zero.
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// formatVersion changes when a field of the JSON changes its meaning.
const formatVersion = 1

// Report is the content of a result file.
type Report struct {
	Format    int       `json:"format"`
	Generator string    `json:"generator"` // its version
	Host      Host      `json:"host"`
	Command   string    `json:"command,omitempty"` // that repeats the runs, without secrets
	Runs      []Run     `json:"runs"`
	Summaries []Summary `json:"summaries"`
}

// Run is one scenario played against one target.
type Run struct {
	Target        string    `json:"target"`
	BrokerVersion string    `json:"broker_version"`
	Scenario      string    `json:"scenario"`
	Round         int       `json:"round,omitempty"`
	Workload      Workload  `json:"workload"`
	Settings      []string  `json:"settings"`             // how the driver used the target
	Shortfalls    []string  `json:"shortfalls,omitempty"` // where the target gives less than the scenario asks
	Started       time.Time `json:"started"`
	Seconds       float64   `json:"seconds"`

	Sent       int64  `json:"sent"`
	Confirmed  *int64 `json:"confirmed"`
	Refused    int64  `json:"refused"`
	Received   int64  `json:"received"` // deliveries to all consumers, repeats included
	Lost       *int64 `json:"lost"`
	Duplicated *int64 `json:"duplicated"`
	Reordered  *int64 `json:"reordered"`
	Corrupt    int64  `json:"corrupt"`           // of the wrong length, or from no producer of this run
	Foreign    int64  `json:"foreign,omitempty"` // other senders' messages, taken from an existing destination
	Unsent     int64  `json:"unsent,omitempty"`  // scheduled, and given up because sending fell too far behind

	Throughput   *float64 `json:"throughput"`             // received per second after the warm-up
	HighestRate  int64    `json:"highest_rate,omitempty"` // that held the thresholds, if the run is the best of a search
	PeakBacklog  *int64   `json:"peak_backlog"`
	DrainSeconds *float64 `json:"drain_seconds"`
	SpilledBytes *int64   `json:"spilled_bytes"`
	Stages       []Stage  `json:"stages"`
	Timeline     []Sample `json:"timeline"`

	Latency       *Latency `json:"latency_us"`         // from the scheduled send to receipt
	Confirm       *Latency `json:"confirm_latency_us"` // from the scheduled send to the confirm
	SendLag       *Latency `json:"send_lag_us"`        // from the scheduled send until a producer took the message
	TimerLateness *Latency `json:"timer_lateness_us"`  // how late the generator woke, per wake-up

	Broker    *Usage `json:"broker"`
	Generator *Usage `json:"generator"` // the client library included

	NotStarted  bool     `json:"not_started,omitempty"` // Error says why, and nothing was measured
	Unfinished  bool     `json:"unfinished,omitempty"`  // it ended before everything was confirmed and consumed
	Interrupted bool     `json:"interrupted,omitempty"`
	Error       string   `json:"error,omitempty"`    // what ended the run early
	Failures    []string `json:"failures,omitempty"` // of the audit and the thresholds
	Warnings    []string `json:"warnings,omitempty"`
}

// Workload is the scenario as it was played.
type Workload struct {
	Description  string   `json:"description,omitempty"`
	Destination  string   `json:"destination"`
	Size         int64    `json:"size"`
	Persistent   bool     `json:"persistent"`
	Durability   string   `json:"durability"` // synced, stored or transient
	Acked        bool     `json:"acked"`
	Details      []string `json:"details,omitempty"` // the rest of the scenario, in words
	AwaitConfirm bool     `json:"await_confirm"`
	Producers    int      `json:"producers"`
	Consumers    int      `json:"consumers"`
	ConsumerRate int64    `json:"consumer_rate,omitempty"`
	InFlight     int64    `json:"in_flight_messages,omitempty"`
	Warmup       float64  `json:"warmup_seconds"`
}

// Stage holds the mean rates of one stage, in messages a second.
type Stage struct {
	Name     string   `json:"name"`
	Seconds  float64  `json:"seconds"`
	Offered  *float64 `json:"offered"` // nil at full speed
	Sent     float64  `json:"sent"`
	Accepted *float64 `json:"accepted"`
	Consumed *float64 `json:"consumed"`
	Backlog  *int64   `json:"backlog"` // at its end
}

// Latency summarises a histogram, in microseconds.
type Latency struct {
	Count int64   `json:"count"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
	P999  float64 `json:"p999"`
	Max   float64 `json:"max"`

	HDR Histogram `json:"hdr,omitempty"`
}

// Usage is what a process used during a run.
type Usage struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakRSS    int64   `json:"peak_rss_bytes"`
}

// NewReport gathers runs made on this host by that version of the generator.
func NewReport(generator string, runs []Run) Report {
	return Report{
		Format:    formatVersion,
		Generator: generator,
		Host:      thisHost(),
		Runs:      runs,
		Summaries: summarize(runs),
	}
}

// innerBreak matches the line breaks within a run's stages and samples.
var innerBreak = regexp.MustCompile(`\n {10,}|\n {8}(\})`)

// WriteJSON writes the result file, with one line for each sample.
func (r Report) WriteJSON(w io.Writer) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		_, err = w.Write(append(innerBreak.ReplaceAll(text, []byte("$1")), '\n'))
	}
	return err
}

// ReadJSON reads a result file. Its summaries are worked out anew from its runs.
func ReadJSON(text []byte) (r Report, err error) {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("not a result file: %w", err)
	}
	if r.Format > formatVersion {
		return r, fmt.Errorf("its format is %d, and this version reads up to %d", r.Format, formatVersion)
	}
	if r.Format < 1 || len(r.Runs) == 0 {
		return r, errors.New("not a result file: it holds no runs")
	}
	r.Summaries = summarize(r.Runs)
	return r, nil
}
