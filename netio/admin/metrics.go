package admin

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway-mq/spillway/engine"
)

// otherLabel is the destination label of all that have none. No name is like it.
const otherLabel = "other"

type metricName struct{ name, help string }

var counterMetrics = [len(counters{})]metricName{
	{"messages_published_total", "Messages that were accepted."},
	{"messages_acked_total", "Messages that consumers have acknowledged."},
	{"messages_duplicate_total", "Resends and repeated dedup keys, which were confirmed and not stored."},
	{"deliveries_failed_total", "Deliveries that were seen and not acknowledged."},
	{"messages_redelivered_total", "Deliveries of messages that a consumer may have seen before."},
	{"messages_expired_total", "Messages that expired before they were consumed."},
	{"messages_dead_lettered_total", "Messages that were rejected, or failed too often."},
	{"sends_refused_total", "Sends that found no room in memory, on disk or in their queue."},
}

var gaugeMetrics = [...]metricName{
	{"backlog_messages", "Messages that are not yet acknowledged. For a topic, those of its slowest subscriber."},
	{"delayed_messages", "The part of the backlog that waits for its delivery time or a retry."},
	{"oldest_message_age_seconds", "Time since the backlog's oldest message was sent."},
	{"producers", "Open producers."},
	{"consumers", "Open consumers."},
}

func (f *figures) gauges() [len(gaugeMetrics)]float64 {
	return [...]float64{float64(f.Backlog), float64(f.Delayed), f.OldestAge, float64(f.Producers), float64(f.Consumers)}
}

type metrics struct {
	common         *prometheus.Registry // what is the same for every user
	fsync, latency prometheus.Histogram

	mu sync.Mutex
}

func newMetrics() *metrics {
	m := &metrics{
		common: prometheus.NewRegistry(),
		fsync: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "spillway_fsync_seconds", Help: "Time to write and sync one group of journal records.",
			Buckets: prometheus.ExponentialBuckets(0.000125, 2, 16),
		}),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "spillway_message_latency_seconds",
			Help: fmt.Sprintf("Time from a message's timestamp until the broker has its ack, for the first message of each ack that passes "+
				"a multiple of %d of its destination's acknowledged messages.", engine.AckSampling),
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 13),
		}),
	}
	m.common.MustRegister(m.fsync, m.latency, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Synced is part of [engine.Observer].
func (m *metrics) Synced(took time.Duration) { m.fsync.Observe(took.Seconds()) }

// Acked is part of [engine.Observer].
func (m *metrics) Acked(age time.Duration) { m.latency.Observe(age.Seconds()) }

// readings is the metrics of one scrape. It describes none beforehand, which
// a registry allows.
type readings []prometheus.Metric

func (readings) Describe(chan<- *prometheus.Desc) {}

func (r readings) Collect(ch chan<- prometheus.Metric) {
	for _, m := range r {
		ch <- m
	}
}

func (n metricName) desc(labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("spillway_"+n.name, n.help, labels, nil)
}

func (q *request) scrape() (any, error) {
	own := prometheus.NewRegistry()
	own.MustRegister(slices.Concat(q.brokerReadings(), q.clusterReadings(), q.destinationReadings()))
	promhttp.HandlerFor(prometheus.Gatherers{q.server.metrics.common, own}, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(q.w, q.http)
	return nil, nil
}

func (q *request) brokerReadings() (r readings) {
	stats, status := q.engine.Stats(), q.server.health().Status
	add := func(kind prometheus.ValueType, name, help string, value int64) {
		r = append(r, prometheus.MustNewConstMetric(metricName{name, help}.desc(), kind, float64(value)))
	}
	add(prometheus.GaugeValue, "memory_used_bytes", "Memory that messages, buffers and bookkeeping take.", stats.MemoryUsed)
	add(prometheus.GaugeValue, "memory_limit_bytes", "The limit of that memory.", stats.MemoryLimit)
	add(prometheus.GaugeValue, "disk_used_bytes", "Size of the data directory.", stats.DiskUsed)
	add(prometheus.GaugeValue, "disk_limit_bytes", "The disk limit, or what the volume leaves if that is less.", q.engine.Storage().Limit)
	add(prometheus.CounterValue, "spilled_bytes_total", "Messages moved from memory to spill files.", stats.SpilledBytes)
	add(prometheus.GaugeValue, "connections", "Clients that are logged in.", int64(q.engine.ConnectionCount()))
	desc := metricName{"health", "1 for the status that /healthz reports, and 0 for the others."}.desc("status")
	for _, each := range [...]string{statusOK, statusDiskFull, statusStorageFault} {
		r = append(r, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, oneIf(each == status), each))
	}
	version := metricName{"build_info", "1, with the broker's version."}.desc("version")
	return append(r, prometheus.MustNewConstMetric(version, prometheus.GaugeValue, 1, q.server.cfg.Version))
}

func (q *request) destinationReadings() (r readings) {
	if q.engine.Following() {
		return nil
	}
	m, shown := q.server.metrics, map[string]series{}
	m.mu.Lock()
	s := q.census.take(q.engine) // under the lock, so that no earlier one follows it
	q.labels.update(s)
	for name, each := range q.labels.named {
		if q.access.Sees(name) {
			shown[name.String()] = each
		}
	}
	if q.isAdmin() {
		shown[otherLabel] = q.labels.other
		r = append(r, prometheus.MustNewConstMetric(metricName{"destinations", "Queues and topics."}.desc(), prometheus.GaugeValue, float64(len(s.rows))))
	}
	m.mu.Unlock()

	add := func(n metricName, kind prometheus.ValueType, value func(*series) float64) {
		desc := n.desc("destination")
		for label, each := range shown {
			r = append(r, prometheus.MustNewConstMetric(desc, kind, value(&each), label))
		}
	}
	for k, n := range counterMetrics {
		add(n, prometheus.CounterValue, func(s *series) float64 { return float64(s.counters[k]) })
	}
	for k, n := range gaugeMetrics {
		add(n, prometheus.GaugeValue, func(s *series) float64 { return s.gauges()[k] })
	}
	return r
}
