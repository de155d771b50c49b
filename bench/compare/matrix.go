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

// length is how long a comparison runs.
type length int

const (
	timed   length = iota // each round for the duration given
	counted               // each round until its messages are drained
	once                  // it has a shape of its own, and is long
)

type comparison struct {
	name    string
	args    []string
	targets []target
	length  length
}

var matrix = []comparison{
	{"throughput-100B", []string{"throughput"}, transient, timed},
	{"throughput-1KiB", []string{"throughput", "--size", "1KiB"}, transient, timed},
	{"durable-100B", []string{"durable"}, synced, timed},
	{"durable-1KiB", []string{"durable", "--size", "1KiB"}, synced, timed},
	// Kafka as it is usually run, with no sync, beside Spillway with one.
	{"stored-100B", []string{"durable", "--durability", "stored"}, []target{spillway, kafka}, timed},
	{"sync-send", []string{"sync-send"}, synced, timed},
	{"fan-out", []string{"fan-out"}, transient, timed},
	{"latency", []string{"latency"}, transient, timed},
	{"latency-durable", []string{"latency", "--rate", "10k", "--persistent=true"}, synced, timed},
	// One driver and one protocol on both.
	{"stomp-throughput", []string{"throughput"}, []target{spillwaySTOMP, activeMQ}, timed},
	{"stomp-durable", []string{"durable"}, []target{spillwaySTOMP, activeMQSynced}, timed},
	{"stomp-sync-send", []string{"sync-send"}, []target{spillwaySTOMP, activeMQSynced}, timed},
	{"flash-sale", []string{"flash-sale"}, synced, once},
	// A tenth of the scenario's own size, which would take the slower peers minutes.
	{"backlog", []string{"backlog", "--messages", "500k"}, synced, counted},
	// Three nodes of each on this one machine. It comes last, when the single nodes have stopped.
	{"cluster-durable", []string{"durable"}, []target{spillwayCluster, kafkaCluster, quorumCluster, jetStreamCluster}, timed},
}
