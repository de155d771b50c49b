package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// syncSetting is the server's sync_interval. It is zero if that is not known.
type syncSetting struct {
	Always   bool          `json:"sync_always"`
	Interval time.Duration `json:"sync_interval"`
}

// readSyncSetting asks the monitoring port, since the server does not tell an ordinary client.
func readSyncSetting(ctx context.Context, a driver.Address) (syncSetting, error) {
	var jsz struct{ Config syncSetting }
	url := a.Options["monitor"]
	if url == "" {
		return jsz.Config, nil
	} else if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "/")+"/jsz", nil)
	if err != nil {
		return jsz.Config, errors.New("the target parameter monitor must be HOST:PORT or a URL")
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: a.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return jsz.Config, fmt.Errorf("asking the monitoring port: %w", err)
	}
	defer response.Body.Close()
	if json.NewDecoder(response.Body).Decode(&jsz) != nil || jsz.Config == (syncSetting{}) {
		return jsz.Config, fmt.Errorf("the monitoring port gave no JetStream settings (%s)", response.Status)
	}
	return jsz.Config, nil
}

func (b *jetStream) Info() driver.Info {
	info := driver.Info{Version: b.version, Confirms: true}
	set := func(format string, args ...any) { info.Settings = append(info.Settings, fmt.Sprintf(format, args...)) }
	set("nats.go %s, a connection per producer and consumer", nats.Version)
	for _, s := range b.streams {
		set("a stream with %v storage, %v retention and %d replicas", s.Storage, s.Retention, s.Replicas)
		if cluster := b.clusters[s.Name]; cluster != nil && len(cluster.Replicas) > 0 {
			set("the cluster lists a leader and %d followers for it; clients connect to their leader if it is among the hosts", len(cluster.Replicas))
		}
		if shortfall := b.shortfall(s); shortfall != "" {
			info.Shortfalls = append(info.Shortfalls, shortfall)
		}
	}
	if b.sync.Always {
		set("the server has sync_interval: always")
	} else if b.sync.Interval > 0 {
		set("the server has sync_interval: %v", b.sync.Interval)
	}
	if b.spec.AwaitConfirm {
		set("each publish awaits its acknowledgement")
	} else {
		set("%s of up to %d messages, one at a time for each producer, with no linger", b.batching, b.batchLimit())
	}
	if b.spec.Keyed {
		set("a key is the header %s, which routes nothing", keyHeader)
	}
	switch {
	case !b.spec.Existing:
		set("%d durable pull consumers with %v and a prefetch of %d; what all have consumed is purged every second", len(b.groups), b.ackPolicy(), b.prefetch)
		if b.ackPolicy() == jetstream.AckAllPolicy {
			set("one acknowledgement for every %d messages or %v", ackEvery, ackDelay)
		}
	case b.spec.Consumers > 0:
		set("the durable consumer %s with its own acknowledgement policy, and a prefetch of %d", b.spec.Group, b.prefetch)
	}
	return info
}

func (b *jetStream) shortfall(s jetstream.StreamConfig) string {
	switch asked := b.spec.Durability; {
	case asked == driver.Transient:
	case s.Storage == jetstream.MemoryStorage:
		return fmt.Sprintf("the stream %s is in memory, though the scenario asks for %v messages", s.Name, asked)
	case s.PersistMode == jetstream.AsyncPersistMode:
		return fmt.Sprintf("the stream %s confirms a message before writing it (persist_mode: async)", s.Name)
	case asked == driver.Stored && b.sync.Always:
		return "gives more than asked: the server syncs before each confirm (sync_interval: always)"
	case asked == driver.Synced && b.sync == syncSetting{}:
		return "JetStream syncs before a confirm only with sync_interval: always, which was not checked: add monitor=HOST:PORT to the target"
	case asked == driver.Synced && !b.sync.Always:
		return fmt.Sprintf("the server syncs every %v, and not before a confirm: set sync_interval: always", b.sync.Interval)
	}
	return ""
}
