package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/bench/peers"
)

const startTimeout = 3 * time.Minute

// server is a broker that one or more targets reach.
type server struct {
	launch func(context.Context, peers.Options) (peers.Cluster, error)
	synced bool
	// warmUp has the arguments of some loads. Only a JVM gets faster as it runs,
	// so each has a head start of each kind.
	warmUp [][]string

	dir   string
	nodes peers.Cluster // nil unless it runs
	err   error         // why it did not start
}

// route is how a target reaches its server.
type route struct {
	server    *server
	scheme    string
	listener  string // in Peer.Other, or empty for Peer.Address
	query     string
	monitored bool // the driver asks Peer.Other["monitor"] what its protocol does not tell
	oneHost   bool // all clients go to the first node
}

// fleet starts each server when a target first needs it.
type fleet struct {
	*options
	root   string
	routes map[target]route
}

func alone(launch func(context.Context, peers.Options) (*peers.Peer, error)) func(context.Context, peers.Options) (peers.Cluster, error) {
	return func(ctx context.Context, o peers.Options) (peers.Cluster, error) {
		p, err := launch(ctx, o)
		return peers.Cluster{p}, err
	}
}

func newFleet(o *options, root string) *fleet {
	var (
		k         = &server{launch: alone(peers.Kafka), warmUp: [][]string{{"throughput"}, {"sync-send"}, {"latency"}, {"durable"}, {"fan-out"}, {"throughput", "--size", "1KiB"}, {"durable"}, {"throughput"}, {"throughput"}}}
		rabbit    = &server{launch: alone(peers.RabbitMQ)}
		n         = &server{launch: alone(peers.NATS)}
		nSynced   = &server{launch: alone(peers.NATS), synced: true}
		r         = &server{launch: alone(peers.Redis)}
		rSynced   = &server{launch: alone(peers.Redis), synced: true}
		amq       = &server{launch: alone(peers.ActiveMQ), warmUp: [][]string{{"throughput"}}}
		amqSynced = &server{launch: alone(peers.ActiveMQ), synced: true, warmUp: [][]string{{"durable"}, {"sync-send"}}}
		own       = &server{launch: alone(func(ctx context.Context, p peers.Options) (*peers.Peer, error) {
			return peers.SpillwaySTOMP(ctx, o.spillway, p)
		})}

		own3 = &server{launch: func(ctx context.Context, p peers.Options) (peers.Cluster, error) {
			return peers.SpillwayCluster(ctx, o.spillway, p)
		}}
		// Several producers get a partition each, so that every node is warmed as a leader too.
		spread  = []string{"durable", "--producers", "3"}
		k3      = &server{launch: peers.KafkaCluster, warmUp: [][]string{{"sync-send"}, spread, spread, {"durable"}}}
		rabbit3 = &server{launch: peers.RabbitMQCluster}
		n3      = &server{launch: peers.NATSCluster, synced: true}
	)
	return &fleet{o, root, map[target]route{
		kafka:           {server: k, scheme: "kafka", query: "label=Kafka"},
		classic:         {server: rabbit, scheme: "amqp", query: "label=RabbitMQ+classic&queue=classic"},
		quorum:          {server: rabbit, scheme: "amqp", query: "label=RabbitMQ+quorum&queue=quorum"},
		stream:          {server: rabbit, scheme: "rabbitmq-stream", listener: "stream", query: "label=RabbitMQ+stream"},
		nats:            {server: n, scheme: "nats", query: "label=NATS+core"},
		jetStream:       {server: n, scheme: "jetstream", query: "label=JetStream", monitored: true},
		jetStreamSynced: {server: nSynced, scheme: "jetstream", query: "label=JetStream", monitored: true},
		redis:           {server: r, scheme: "redis", query: "label=Redis"},
		redisSynced:     {server: rSynced, scheme: "redis", query: "label=Redis"},
		spillwaySTOMP:   {server: own, scheme: "stomp", query: "label=Spillway+STOMP&syncs=true"},
		activeMQ:        {server: amq, scheme: "stomp", listener: "stomp", query: "label=ActiveMQ+STOMP"},
		// It syncs for each receipt of a connection, so its senders share syncs by transactions.
		activeMQSynced: {server: amqSynced, scheme: "stomp", listener: "stomp", query: "label=ActiveMQ+STOMP&syncs=true&transaction=1000"},

		spillwayCluster: {server: own3, scheme: "spillway", query: "label=Spillway"},
		kafkaCluster:    {server: k3, scheme: "kafka", query: "label=Kafka&replicas=3"},
		// A queue is led by the node where it was declared, and any other would have to relay.
		quorumCluster:    {server: rabbit3, scheme: "amqp", query: "label=RabbitMQ+quorum&queue=quorum", monitored: true, oneHost: true},
		jetStreamCluster: {server: n3, scheme: "jetstream", query: "label=JetStream&replicas=3", monitored: true},
	}}
}

// url returns t's URL, once its server is running and warm.
func (f *fleet) url(ctx context.Context, t target) (string, error) {
	if t == spillway {
		return "local?label=Spillway", nil // each run starts its own
	}
	r := f.routes[t]
	s := r.server
	if s.nodes == nil && s.err == nil {
		s.err = f.start(ctx, r)
	}
	if s.err != nil {
		return "", s.err
	}
	return r.url(), nil
}

func (f *fleet) start(ctx context.Context, r route) (err error) {
	s := r.server
	if s.dir, err = os.MkdirTemp(f.root, ""); err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	nodes, err := s.launch(starting, peers.Options{Dir: s.dir, Synced: s.synced})
	if err != nil {
		return err
	}
	s.nodes = nodes
	for _, load := range s.warmUp {
		if err := f.call(ctx, slices.Concat([]string{"load"}, load, []string{"--target", r.url(), "--duration", "5s", "--json", os.DevNull})...); err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
	}
	return nil
}

// keepFor stops every server that none of these comparisons needs, and frees its disk.
func (f *fleet) keepFor(comparisons []comparison) {
	needed := map[*server]bool{}
	for _, c := range comparisons {
		for _, t := range c.targets {
			needed[f.routes[t].server] = true
		}
	}
	for _, r := range f.routes {
		if s := r.server; s.nodes != nil && !needed[s] {
			s.nodes.Stop()
			s.nodes = nil
			_ = os.RemoveAll(s.dir) // the root goes at the end anyway
		}
	}
}

func (r route) url() string {
	var hosts, pids []string
	for _, p := range r.server.nodes {
		hosts, pids = append(hosts, cmp.Or(p.Other[r.listener], p.Address)), append(pids, strconv.Itoa(p.PID))
	}
	if r.oneHost {
		hosts = hosts[:1]
	}
	url := fmt.Sprintf("%s://%s?%s&pid=%s", r.scheme, strings.Join(hosts, ","), r.query, strings.Join(pids, ","))
	if r.monitored {
		url += "&monitor=" + r.server.nodes[0].Other["monitor"]
	}
	return url
}
