// Package redis drives Redis Streams, with consumer groups.
package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// The fields of an entry. Each header is one more.
const bodyField, keyField = "body", "key"

const cleanupTimeout = 3 * time.Second

type broker struct {
	spec     driver.Spec
	database int
	prefetch int
	version  string
	config   map[string]string // empty if the server does not tell

	load, controls clients // the latter outlasts the former
	control        rueidis.Client
	groups         []string // on each stream
	made           []string // the streams that Close removes
	joined         atomic.Int64

	life     context.Context // ends at Close
	end      context.CancelFunc
	trimming sync.WaitGroup
}

// Open reaches one Redis server. It never changes the server's settings.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	b := &broker{spec: spec}
	b.life, b.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *broker) prepare(ctx context.Context) (err error) {
	address := b.spec.Address
	if err := address.CheckOptions("prefetch"); err != nil {
		return err
	}
	if b.prefetch, err = address.Count("prefetch", int(min(max((4<<20)/max(b.spec.Size, 1), 1), 2000))); err != nil {
		return err
	}
	if address.Path != "" {
		if b.database, err = strconv.Atoi(address.Path); err != nil {
			return errors.New("the path of a Redis target must be a database number")
		}
	}
	if len(address.Hosts) != 1 {
		return errors.New("a Redis target takes one host, and no cluster")
	}
	if b.spec.Exchange != "" {
		return errors.New("a Redis server has no exchanges: name a stream")
	}
	if b.control, err = b.connect(ctx, &b.controls); err != nil {
		return err
	}
	c := b.control
	hello, err := c.Do(ctx, c.B().Hello().Build()).AsMap()
	if err != nil {
		return err
	}
	version := hello["version"]
	b.version, _ = version.ToString()
	// A hosted server may forbid this, which Info reports.
	b.config, _ = c.Do(ctx, c.B().ConfigGet().Parameter("*append*").Build()).AsStrMap()
	if b.spec.Existing {
		return b.findStreams(ctx)
	}
	return b.makeStreams(ctx)
}

// clients is those that close together.
type clients struct {
	sockets driver.Sockets
	mu      sync.Mutex
	all     []rueidis.Client
}

func (b *broker) connect(ctx context.Context, set *clients) (rueidis.Client, error) {
	address := b.spec.Address
	var dialled atomic.Bool
	defer context.AfterFunc(ctx, set.sockets.Close)() // the client's greeting takes no context
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: address.Hosts, Username: address.User, Password: address.Password, SelectDB: b.database,
		ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		AlwaysPipelining:    true,                                  // otherwise a call that times out costs the connection
		PipelineMultiplex:   -1,                                    // one connection
		ConnWriteTimeout:    24 * time.Hour,                        // the generator decides when a broker has stalled
		BlockingPipeline:    2*maxBatch + len(b.spec.Destinations), // a longer one would go to a further connection
		WriteBufferEachConn: 32 << 10,                              // so that the server starts on a pipeline while the rest is encoded
		DialCtxFn: func(_ context.Context, host string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			if dialled.Swap(true) {
				return nil, errors.New("lost the connection to the server") // which must show in the result
			}
			socket, err := set.sockets.Dial(ctx, host)
			if err != nil || address.TLS == nil {
				return socket, err
			}
			config := address.TLS.Clone()
			config.ServerName, _, _ = net.SplitHostPort(host)
			return tls.Client(socket, config), nil
		},
	})
	if err != nil {
		return nil, err
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	set.all = append(set.all, client)
	return client, nil
}

func (set *clients) close() {
	set.sockets.Close()
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, client := range set.all {
		client.Close()
	}
	set.all = nil
}

func (b *broker) Info() driver.Info {
	info := driver.Info{Version: "Redis " + b.version, Confirms: true}
	send := fmt.Sprintf("XADD in pipelines of up to %d, one at a time for each producer, with no linger", maxBatch)
	if b.spec.AwaitConfirm {
		send = "each XADD awaits its reply"
	} else if b.syncs() {
		send += "; each is a MULTI/EXEC, so it shares one sync"
	}
	ack := "one XACK for each read"
	if !b.spec.Acked {
		ack = "NOACK"
	}
	info.Settings = []string{
		"rueidis " + rueidis.LibVer + ", a connection per producer and consumer",
		send,
		fmt.Sprintf("a blocking XREADGROUP of up to %d entries, with %s", b.prefetch, ack),
	}
	if !b.spec.Existing {
		info.Settings = append(info.Settings, fmt.Sprintf("%d consumer groups on each stream; what all have consumed is trimmed every second", len(b.groups)))
	}
	if b.spec.Keyed {
		info.Settings = append(info.Settings, "a key is the field "+keyField+", which routes nothing")
	}
	if len(b.config) > 0 {
		info.Settings = append(info.Settings, fmt.Sprintf("the server has appendonly %s and appendfsync %s", b.config["appendonly"], b.config["appendfsync"]))
	}
	if shortfall := b.shortfall(); shortfall != "" {
		info.Shortfalls = []string{shortfall}
	}
	return info
}

func (b *broker) syncs() bool {
	return b.config["appendonly"] == "yes" && b.config["appendfsync"] == "always"
}

func (b *broker) shortfall() string {
	switch asked, stores := b.spec.Durability, b.config["appendonly"] == "yes"; {
	case asked != driver.Synced && b.syncs():
		return "gives more than asked: the server syncs before each reply (appendfsync always)"
	case asked == driver.Transient && stores:
		return "gives more than asked: the server writes every message to disk (appendonly yes)"
	case asked == driver.Transient:
	case len(b.config) == 0:
		return fmt.Sprintf("the server refuses CONFIG GET, so it is not known whether messages are %v", asked)
	case !stores:
		return fmt.Sprintf("the server has no append-only file, though the scenario asks for %v messages: set appendonly yes", asked)
	case asked == driver.Synced && !b.syncs():
		return "the server does not sync before it replies: set appendfsync always"
	case asked == driver.Synced && b.config["no-appendfsync-on-rewrite"] == "yes":
		return "the server does not sync while it rewrites its file: set no-appendfsync-on-rewrite no"
	}
	return ""
}

func (b *broker) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *broker) Close() error {
	b.end()
	b.load.close()
	defer b.trimming.Wait()
	defer b.controls.close()
	made := b.made
	if b.made = nil; len(made) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, b.controls.sockets.Close)()
	if err := b.control.Do(ctx, b.control.B().Unlink().Key(made...).Build()).Error(); err != nil {
		return fmt.Errorf("the streams %s may remain: %w", strings.Join(made, ", "), err)
	}
	return nil
}
