package loadgen

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/internal/yamlfile"
)

var ombKey = regexp.MustCompile(`(?m)^\s*["']?(?:producersPerTopic|partitionsPerTopic|testDurationMinutes)["']?\s*:`)

// isOMB reports whether source is a workload of the OpenMessaging Benchmark.
func isOMB(source []byte) bool { return ombKey.Match(source) }

type ombWorkload struct {
	name, keys, payloadFile                           string
	topics, partitions, size, subscriptions           int64
	producersPerTopic, consumersPerSubscription, rate int64
	backlogGiB, minutes, warmupMinutes                int64
	randomized                                        bool
}

func (w *ombWorkload) fields() yamlfile.Fields {
	count := func(field *int64) yamlfile.Decoder { return yamlfile.Scalar(field, ParseCount) }
	unused := yamlfile.Scalar(new(string), yamlfile.Text)
	fields := yamlfile.Fields{}
	for key, decode := range map[string]yamlfile.Decoder{
		"name":                      yamlfile.Scalar(&w.name, yamlfile.Text),
		"topics":                    count(&w.topics),
		"partitionsPerTopic":        count(&w.partitions),
		"keyDistributor":            yamlfile.Scalar(&w.keys, parseKeyDistributor),
		"messageSize":               count(&w.size),
		"payloadFile":               yamlfile.Scalar(&w.payloadFile, yamlfile.Text),
		"useRandomizedPayloads":     yamlfile.Scalar(&w.randomized, yamlfile.Bool),
		"randomBytesRatio":          unused,
		"randomizedPayloadPoolSize": unused,
		"subscriptionsPerTopic":     count(&w.subscriptions),
		"producersPerTopic":         count(&w.producersPerTopic),
		"consumerPerSubscription":   count(&w.consumersPerSubscription),
		"producerRate":              count(&w.rate),
		"consumerBacklogSizeGB":     count(&w.backlogGiB),
		"backlogDrainRatio":         unused,
		"testDurationMinutes":       count(&w.minutes),
		"warmupDurationMinutes":     count(&w.warmupMinutes),
	} {
		fields[yamlfile.Key(key)] = decode
	}
	return fields
}

func parseKeyDistributor(text string) (string, error) {
	if keys, ok := map[string]string{"NO_KEY": "none", "KEY_ROUND_ROBIN": "round-robin", "RANDOM_NANO": "random"}[strings.ToUpper(text)]; ok {
		return keys, nil
	}
	return "", fmt.Errorf("%q is not NO_KEY, KEY_ROUND_ROBIN or RANDOM_NANO", text)
}

// translateOMB turns such a workload into a scenario's YAML. The notes say where
// the run differs from that benchmark's.
func translateOMB(name string, source []byte) (yaml []byte, notes []string, err error) {
	w := ombWorkload{keys: "none", warmupMinutes: 1}
	if err = yamlfile.Decode(source, w.fields().Decode); err == nil {
		err = w.validate()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	put := func(key string, value any) { yaml = fmt.Appendf(yaml, "%s: %v\n", key, value) }
	put("description", fmt.Sprintf("%q", w.name))
	put("size", w.size)
	put("destinations", w.topics)
	put("partitions", max(w.partitions, 1))
	put("keys", w.keys)
	put("producers", w.producers())
	switch {
	case w.subscriptions <= 1:
		put("consumers", w.subscriptions*w.consumersPerSubscription)
	case w.consumersPerSubscription <= 1:
		put("destination", "topic")
		put("consumers", w.subscriptions*w.consumersPerSubscription)
	default:
		put("destination", "topic")
		put("subscriptions", w.subscriptions)
		put("consumers", w.consumersPerSubscription)
	}
	warmup, length := time.Duration(w.warmupMinutes)*time.Minute, time.Duration(w.minutes)*time.Minute
	if w.backlogGiB > 0 {
		outage := time.Duration(min(float64(w.backlogGiB<<30)/float64(w.rate*w.size), maxDuration.Seconds()) * float64(time.Second)).Round(time.Millisecond)
		put("consumer_outage", fmt.Sprintf("{at: %v, duration: %v}", warmup, outage))
		length += outage
	}
	put("warmup", warmup)
	rate := "max"
	if w.rate > 0 {
		rate = fmt.Sprint(w.rate)
	}
	put("stages", fmt.Sprintf("[{name: steady, duration: %v, rate: %s}]", warmup+length, rate))
	return yaml, w.notes(), nil
}

// producers is held to what the audit can follow, since each uses every topic.
func (w *ombWorkload) producers() int64 {
	const mostAudited = 1 << 20
	return min(w.topics*w.producersPerTopic, maxClients, max(mostAudited/(w.topics*max(w.subscriptions*w.consumersPerSubscription, 1)), 1))
}

func (w *ombWorkload) validate() error {
	const mostMinutes = int64(maxDuration / time.Minute)
	switch {
	case min(w.topics, w.producersPerTopic, w.size, w.minutes) < 1:
		return errors.New("topics, producersPerTopic, messageSize and testDurationMinutes must each be at least 1")
	case max(w.topics, w.producersPerTopic, w.subscriptions, w.consumersPerSubscription) > maxClients:
		return fmt.Errorf("topics, producers, subscriptions and consumers must each be at most %d", maxClients)
	case max(w.minutes, w.warmupMinutes) > mostMinutes || w.size > maxSize || w.rate > maxRate || w.backlogGiB > 1<<20:
		return errors.New("its duration, message size, rate or backlog is beyond what a run can have")
	case w.backlogGiB > 0 && w.rate == 0:
		return errors.New("consumerBacklogSizeGB needs a producerRate")
	}
	return nil
}

func (w *ombWorkload) notes() []string {
	notes := []string{"an OpenMessaging workload states no guarantee, so this run asks for the scenario's default unless a flag says otherwise"}
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(w.payloadFile != "" || w.randomized, "bodies are random bytes of messageSize, not "+cmp.Or(w.payloadFile, "partly random ones"))
	note(w.topics > 1, "each producer and consumer uses every topic, so there are consumerPerSubscription consumers for all topics together")
	note(w.producers() < w.topics*w.producersPerTopic, fmt.Sprintf("%d producers share the topics, in place of %d", w.producers(), w.topics*w.producersPerTopic))
	note(w.rate == 0, "producerRate 0 runs at the consumers' pace")
	note(w.backlogGiB > 0, "consumers pause for as long as producerRate takes to build consumerBacklogSizeGB")
	return notes
}
