package peers

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaJVM is what kafka-server-start.sh and kafka-run-class.sh give the broker.
var kafkaJVM = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// kafkaProperties leaves Kafka's defaults but for what the number of nodes needs,
// and for socket buffers, which the kernel then sizes as it does for the other peers.
const kafkaProperties = `process.roles=broker,controller
node.id=%[1]d
controller.quorum.voters=%[2]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
log.dirs=data
default.replication.factor=%[3]d
min.insync.replicas=%[4]d
offsets.topic.replication.factor=%[3]d
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=%[3]d
transaction.state.log.min.isr=%[4]d
group.initial.rebalance.delay.ms=0
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
replica.socket.receive.buffer.bytes=-1
`

const kafkaListeners = `listeners=OPEN://%s,CONTROLLER://%s%s
listener.security.protocol.map=OPEN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:%s
`

// kafkaReplicaFetch lets a follower take as much at once as the load generator's
// consumers do. By default it takes one batch, and syncs for each.
const kafkaReplicaFetch = "replica.fetch.max.bytes=8388608\n"

const kafkaTLS = `listener.name.secure.ssl.keystore.type=PEM
listener.name.secure.ssl.keystore.location=keystore.pem
`

const kafkaSASL = `listener.name.secure.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// Kafka starts one KRaft node. Its login works with PLAIN, SCRAM-SHA-256 and
// SCRAM-SHA-512. Syncing is a setting of each topic, so Synced changes nothing.
func Kafka(ctx context.Context, o Options) (*Peer, error) {
	addresses, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	p := &Peer{Address: addresses[0], Other: map[string]string{"controller": addresses[1]}}
	if o.CertFile != "" || o.User != "" {
		p.SecureAddress = addresses[2]
	}
	if err := startKafka(ctx, Cluster{p}, 1, o); err != nil {
		return nil, err
	}
	return p, nil
}

// KafkaCluster starts three KRaft nodes, each both broker and controller. A topic
// has three replicas by default, with min.insync.replicas=2.
func KafkaCluster(ctx context.Context, o Options) (Cluster, error) {
	c, err := newCluster("controller")
	if err != nil {
		return nil, err
	}
	return c, c.start(o.Dir, func(_ *Peer, node int, dir string) error { return startKafka(ctx, c, node, Options{Dir: dir}) })
}

// startKafka starts one node of c, numbered from 1, and waits until it knows all the others.
func startKafka(ctx context.Context, c Cluster, node int, o Options) error {
	libs, err := tool("kafka", "libs")
	if err != nil {
		return err
	}
	if err := configureKafka(c, node, o); err != nil {
		return err
	}
	p, classPath := c[node-1], []string{"-cp", filepath.Join(libs, "*")}

	format := exec.CommandContext(ctx, "java", slices.Concat(classPath, []string{
		"-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", "c3BpbGx3YXkta2Fma2EtMQ", "--config", "server.properties",
	})...)
	if o.User != "" {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			format.Args = append(format.Args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, o.User, o.Password))
		}
	}
	format.Dir = o.Dir
	if out, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, out)
	}

	server := exec.Command("java", slices.Concat(kafkaJVM, classPath, []string{"kafka.Kafka", "server.properties"})...)
	server.Dir = o.Dir
	if err := p.start(server, o.Dir); err != nil {
		return err
	}
	return p.await(ctx, func() error { return kafkaKnows(ctx, p.Address, len(c)) })
}

// configureKafka writes server.properties.
func configureKafka(c Cluster, node int, o Options) error {
	p := c[node-1]
	protocol, listener, security := "PLAINTEXT", "", ""
	if o.CertFile != "" {
		if err := writeKafkaKeystore(o); err != nil {
			return err
		}
		protocol, security = "SSL", kafkaTLS
	}
	if o.User != "" {
		protocol, security = "SASL_"+protocol, security+fmt.Sprintf(kafkaSASL, o.User, o.Password)
	}
	if security != "" {
		listener = ",SECURE://" + p.SecureAddress
	}
	var voters []string
	for i, voter := range c {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, voter.Other["controller"]))
	}
	properties := fmt.Sprintf(kafkaProperties, node, strings.Join(voters, ","), len(c), len(c)/2+1) + kafkaReplicaFetch +
		fmt.Sprintf(kafkaListeners, p.Address, p.Other["controller"], listener, protocol) + security
	return os.WriteFile(filepath.Join(o.Dir, "server.properties"), []byte(properties), 0o600)
}

// writeKafkaKeystore puts the key, in PKCS #8, and its certificates in one file.
func writeKafkaKeystore(o Options) error {
	pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return err
	}
	store := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	for _, certificate := range pair.Certificate {
		store = append(store, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
	}
	return os.WriteFile(filepath.Join(o.Dir, "keystore.pem"), store, 0o600)
}

func kafkaKnows(ctx context.Context, address string, brokers int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		return err
	}
	defer client.Close()
	known, err := kadm.NewClient(client).ListBrokers(ctx)
	if err == nil && len(known) != brokers {
		return fmt.Errorf("%d of %d brokers have joined", len(known), brokers)
	}
	return err
}
