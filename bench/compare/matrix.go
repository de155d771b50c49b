package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spillway-mq/spillway/bench/peers"
)

type target int

const (
	spillway target = iota
	kafka
	classic
	quorum
	stream
	nats
	jetStream
	jetStreamSynced
	redis
	redisSynced
	spillwaySTOMP
	activeMQ
	activeMQSynced
)

// Each broker takes part in the form that gives what the scenario asks for.
var (
	transient = []target{spillway, nats, kafka, stream, classic, redis, jetStream, activeMQ}
	synced    = []target{spillway, kafka, quorum, redisSynced, jetStreamSynced, activeMQSynced}
)

var matrix = []struct {
	name    string
	args    []string
	targets []target
	once    bool // it has a shape or a size of its own, and is long
}{
	{"throughput-100B", []string{"throughput"}, transient, false},
	{"throughput-1KiB", []string{"throughput", "--size", "1KiB"}, transient, false},
	{"durable-100B", []string{"durable"}, synced, false},
	{"durable-1KiB", []string{"durable", "--size", "1KiB"}, synced, false},
	// Kafka as it is usually run, with no sync, beside Spillway with one.
	{"stored-100B", []string{"durable", "--durability", "stored"}, []target{spillway, kafka}, false},
	{"sync-send", []string{"sync-send"}, synced, false},
	{"fan-out", []string{"fan-out"}, transient, false},
	{"latency", []string{"latency"}, transient, false},
	{"latency-durable", []string{"latency", "--rate", "10k", "--persistent=true"}, synced, false},
	// One driver and one protocol on both.
	{"stomp-throughput", []string{"throughput"}, []target{spillwaySTOMP, activeMQ}, false},
	{"stomp-durable", []string{"durable"}, []target{spillwaySTOMP, activeMQSynced}, false},
	{"stomp-sync-send", []string{"sync-send"}, []target{spillwaySTOMP, activeMQSynced}, false},
	{"flash-sale", []string{"flash-sale"}, synced, true},
	// A tenth of the scenario's own size, which would take the slower peers minutes.
	{"backlog", []string{"backlog", "--messages", "500k"}, synced, true},
}

// startPeers returns each target's URL. The caller calls stop even after an error.
func startPeers(ctx context.Context, binary string) (urls map[target]string, stop func(), err error) {
	var running []*peers.Peer
	root, err := os.MkdirTemp("", "spillway-peers")
	stop = func() {
		for _, p := range running {
			p.Stop()
		}
		_ = os.RemoveAll(root)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	start := func(launch func(context.Context, peers.Options) (*peers.Peer, error), synced bool) *peers.Peer {
		o := peers.Options{Synced: synced}
		if err == nil {
			o.Dir, err = os.MkdirTemp(root, "")
		}
		var p *peers.Peer
		if err == nil {
			p, err = launch(ctx, o)
		}
		if err != nil {
			return new(peers.Peer)
		}
		running = append(running, p)
		return p
	}
	url := func(scheme, address, label string, p *peers.Peer) string {
		return fmt.Sprintf("%s://%s?label=%s&pid=%d", scheme, address, label, p.PID)
	}
	k, rabbit := start(peers.Kafka, false), start(peers.RabbitMQ, false)
	n, nSynced := start(peers.NATS, false), start(peers.NATS, true)
	r, rSynced := start(peers.Redis, false), start(peers.Redis, true)
	amq, amqSynced := start(peers.ActiveMQ, false), start(peers.ActiveMQ, true)
	own := start(func(ctx context.Context, o peers.Options) (*peers.Peer, error) {
		return peers.SpillwaySTOMP(ctx, binary, o)
	}, true)
	return map[target]string{
		spillway:        "local?label=Spillway",
		kafka:           url("kafka", k.Address, "Kafka", k),
		classic:         url("amqp", rabbit.Address, "RabbitMQ+classic", rabbit) + "&queue=classic",
		quorum:          url("amqp", rabbit.Address, "RabbitMQ+quorum", rabbit) + "&queue=quorum",
		stream:          url("rabbitmq-stream", rabbit.Other["stream"], "RabbitMQ+stream", rabbit),
		nats:            url("nats", n.Address, "NATS+core", n),
		jetStream:       url("jetstream", n.Address, "JetStream", n) + "&monitor=" + n.Other["monitor"],
		jetStreamSynced: url("jetstream", nSynced.Address, "JetStream", nSynced) + "&monitor=" + nSynced.Other["monitor"],
		redis:           url("redis", r.Address, "Redis", r),
		redisSynced:     url("redis", rSynced.Address, "Redis", rSynced),
		spillwaySTOMP:   url("stomp", own.Address, "Spillway+STOMP", own) + "&syncs=true",
		activeMQ:        url("stomp", amq.Other["stomp"], "ActiveMQ+STOMP", amq),
		// It syncs for each receipt of a connection, so its senders share syncs by transactions.
		activeMQSynced: url("stomp", amqSynced.Other["stomp"], "ActiveMQ+STOMP", amqSynced) + "&syncs=true&transaction=1000",
	}, stop, err
}
