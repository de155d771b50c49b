package results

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
}
