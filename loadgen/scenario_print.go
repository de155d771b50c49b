package loadgen

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// YAML returns a file that reads as this scenario. Steps, spikes and a replayed
// curve appear as the plain stages that they stand for.
func (s Scenario) YAML() []byte {
	var out []byte
	for _, note := range s.Notes {
		out = fmt.Appendf(out, "# %s\n", strings.Join(strings.Fields(note), " "))
	}
	usual := defaultScenario()
	put := func(wanted bool, key string, value any) {
		if wanted {
			out = fmt.Appendf(out, "%s: %v\n", key, value)
		}
	}
	put(s.Description != "", "description", strconv.Quote(s.Description))
	put(s.Topic, "destination", "topic")
	put(s.Destinations > 1 && !s.usesExisting(), "destinations", s.Destinations)
	put(s.Partitions > 0, "partitions", s.Partitions)
	put(s.Skew > 0, "skew", decimal(s.Skew))
	put(s.usesExisting(), "existing", flow("destinations", "["+joinEach(s.Existing.Destinations, ", ", strconv.Quote)+"]",
		"exchange", strconv.Quote(s.Existing.Exchange), "group", strconv.Quote(s.Existing.Group), "consume", s.Existing.Consume))
	put(true, "durability", s.Durability)
	put(true, "acked", s.Acked)
	put(s.Body == "" && len(s.Sizes) == 1, "size", exactBytes(s.Sizes[0].Bytes))
	put(len(s.Sizes) > 1, "sizes", "["+joinEach(s.Sizes, ", ", func(size Size) string {
		return flow("size", exactBytes(size.Bytes), "weight", decimal(size.Weight))
	})+"]")
	put(s.Keys != NoKeys, "keys", s.Keys)
	put(s.KeyCount != usual.KeyCount, "key_count", s.KeyCount)
	put(s.Body != "", "body", strconv.Quote(s.Body))
	put(s.Key != "", "key", strconv.Quote(s.Key))
	for i, h := range s.Headers {
		if i == 0 {
			out = append(out, "headers:\n"...)
		}
		put(true, "  "+strconv.Quote(h.Name), strconv.Quote(h.Value))
	}
	put(true, "producers", s.Producers)
	put(s.AwaitConfirm, "await_confirm", true)
	put(s.Poisson, "arrivals", "poisson")
	put(s.Messages > 0, "messages", s.Messages)
	put(s.InFlight != usual.InFlight, "in_flight", exactBytes(s.InFlight))
	put(true, "consumers", s.Consumers)
	put(s.ConsumerRate != Max, "consumer_rate", s.ConsumerRate)
	put(s.ConsumerWork > 0, "consumer_work", s.ConsumerWork)
	put(s.Outage != Outage{}, "consumer_outage", flow("at", s.Outage.At, "duration", s.Outage.Duration))
	put(s.ConsumeAfter, "consume_after_sending", true)
	put(s.MemoryLimit > 0, "memory_limit", exactBytes(s.MemoryLimit))
	put(s.Warmup > 0, "warmup", s.Warmup)
	put(s.Patience != usual.Patience, "patience", s.Patience)
	put(s.DrainLimit != usual.DrainLimit, "drain_limit", s.DrainLimit)
	t := s.Thresholds
	put(t != Thresholds{}, "thresholds", flow("p99", t.P99, "p999", t.P999, "confirm_p99", t.ConfirmP99,
		"drain", t.Drain, "backlog", t.Backlog, "loss", t.Loss, "refused", t.Refused))
	put(s.Limits != Limits{}, "limits", flow("backlog", s.Limits.Backlog, "errors", s.Limits.Errors))
	out = append(out, "stages:\n"...)
	for _, stage := range s.Stages {
		out = fmt.Appendf(out, "  - {name: %q, duration: %v, rate: %v", stage.Name, stage.Duration, stage.From)
		if stage.To != stage.From {
			out = fmt.Appendf(out, ", ramp_to: %v", stage.To)
		}
		out = append(out, "}\n"...)
	}
	return out
}

// flow writes keys and values as a mapping on one line, without the empty ones.
func flow(pairs ...any) string {
	var entries []string
	for i := 0; i < len(pairs); i += 2 {
		if value := fmt.Sprint(pairs[i+1]); value != "0" && value != "0s" && value != `""` {
			entries = append(entries, fmt.Sprintf("%v: %s", pairs[i], value))
		}
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func joinEach[T any](items []T, separator string, format func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, separator)
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func exactBytes(n int64) string {
	short := strings.NewReplacer(".0 ", "", " B", "", " ", "").Replace(humanize.IBytes(uint64(n)))
	if parsed, err := ParseBytes(short); err == nil && parsed == n {
		return short
	}
	return strconv.FormatInt(n, 10)
}

// details says in words what a report's other fields leave out.
func (s *Scenario) details() (details []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			details = append(details, fmt.Sprintf(format, args...))
		}
	}
	add(!s.Acked && s.Consumers > 0, "not acknowledged")
	add(s.usesExisting(), "existing %s", strings.Join(s.Existing.Destinations, ", "))
	add(s.Destinations > 1, "%d destinations", s.Destinations)
	add(len(s.Sizes) > 1, "the mean of %d sizes", len(s.Sizes))
	add(s.Body != "", "templated bodies")
	add(s.Keys != NoKeys, "%s %v keys", humanize.Comma(int64(s.KeyCount)), s.Keys)
	add(s.Key != "", "templated keys")
	add(len(s.Headers) > 0, "with headers")
	add(s.Skew > 0, "skew %v", s.Skew)
	add(s.Poisson, "Poisson arrivals")
	add(s.ConsumerWork > 0, "%v of work for each", s.ConsumerWork)
	add(s.Outage.Duration > 0, "consumers stop for %v at %v", s.Outage.Duration, s.Outage.At)
	return details
}
