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

	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaJVM is what kafka-server-start.sh and kafka-run-class.sh give the broker.
var kafkaJVM = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// kafkaProperties leaves Kafka's defaults but for what a single node needs, and
// for socket buffers, which the kernel then sizes as it does for the other peers.
const kafkaProperties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[2]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
listeners=OPEN://%[1]s,CONTROLLER://%[2]s%[3]s
listener.security.protocol.map=OPEN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:%[4]s
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
`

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
	libs, err := tool("kafka", "libs")
	if err != nil {
		return nil, err
	}
	p := &Peer{}
	if err := configureKafka(p, o); err != nil {
		return nil, err
	}
	classPath := []string{"-cp", filepath.Join(libs, "*")}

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
		return nil, fmt.Errorf("formatting Kafka's storage: %w\n%s", err, out)
	}

	server := exec.Command("java", slices.Concat(kafkaJVM, classPath, []string{"kafka.Kafka", "server.properties"})...)
	server.Dir = o.Dir
	if err := p.start(server, o.Dir); err != nil {
		return nil, err
	}
	if err := p.await(ctx, func() error { return pingKafka(ctx, p.Address) }); err != nil {
		return nil, err
	}
	return p, nil
}

// configureKafka chooses p's addresses and writes server.properties.
func configureKafka(p *Peer, o Options) error {
	addresses, err := freeAddresses(3)
	if err != nil {
		return err
	}
	p.Address = addresses[0]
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
		p.SecureAddress, listener = addresses[2], ",SECURE://"+addresses[2]
	}
	properties := fmt.Sprintf(kafkaProperties, p.Address, addresses[1], listener, protocol) + security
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

func pingKafka(ctx context.Context, address string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Ping(ctx)
}
