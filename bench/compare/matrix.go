package main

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
	spillwayCluster
	kafkaCluster
	quorumCluster
	jetStreamCluster
)

// Each broker takes part in the form that gives what the scenario asks for.
var (
	transient = []target{spillway, nats, kafka, stream, classic, redis, jetStream, activeMQ}
	synced    = []target{spillway, kafka, quorum, redisSynced, jetStreamSynced, activeMQSynced}
)

type comparison struct {
	name    string
	args    []string
	targets []target
	once    bool // it has a shape or a size of its own, and is long
}

var matrix = []comparison{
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
	// Three nodes of each on this one machine. It comes last, when the single nodes have stopped.
	{"cluster-durable", []string{"durable"}, []target{spillwayCluster, kafkaCluster, quorumCluster, jetStreamCluster}, false},
}
