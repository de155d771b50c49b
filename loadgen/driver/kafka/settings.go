package kafka

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	defaultBatchBytes = 1_000_000            // just under what a broker takes by default
	defaultFetchBytes = 8 << 20              // with the usual 1 MiB, a consumer falls behind one producer
	maxBatchBytes     = 64 << 20             // under the 100 MiB that a broker takes in one request
	recordRoom        = 16 << 10             // for the key, headers and framing beside the largest body
	parallelAppends   = 16                   // twice the request threads that a broker has by default
	crowdLinger       = 5 * time.Millisecond // the Java client's default

	// A producer's unconfirmed messages are bounded as in the Java client, by bytes.
	windowBytes    = 32 << 20
	recordOverhead = 200 // what the client holds for each
)

// settings is a Spec's options, with the defaults filled in.
type settings struct {
	partitions int
	replicas   int // -1 for the cluster's default
	acks       string
	linger     time.Duration
	batchBytes int
	fetchBytes int
	window     uint64 // messages
	login      sasl.Mechanism
}

func newSettings(spec driver.Spec) (s settings, err error) {
	a := spec.Address
	if err := a.CheckOptions("partitions", "replicas", "acks", "linger", "batch_bytes", "fetch_bytes", "sasl"); err != nil {
		return s, err
	}
	switch {
	case a.Path != "" && a.Path != "/":
		return s, errors.New("a Kafka target has no path; the scenario names the topics")
	case spec.Exchange != "":
		return s, errors.New("a Kafka target has no exchanges")
	case spec.Existing && a.Options["partitions"]+a.Options["replicas"] != "":
		return s, errors.New("the target parameters partitions and replicas cannot change existing topics")
	}

	var errs [7]error
	s.partitions, errs[0] = a.Count("partitions", defaultPartitions(spec))
	s.replicas, errs[1] = a.Count("replicas", -1)
	s.batchBytes, errs[2] = a.Count("batch_bytes", defaultBatchBytes)
	s.fetchBytes, errs[3] = a.Count("fetch_bytes", defaultFetchBytes)
	s.acks, errs[4] = chooseAcks(spec)
	s.linger, errs[5] = chooseLinger(spec)
	s.login, errs[6] = chooseLogin(a)
	s.batchBytes = max(s.batchBytes, int(spec.Size)+recordRoom)
	if s.batchBytes > maxBatchBytes {
		return s, fmt.Errorf("messages and batches for Kafka must be under %d MiB", maxBatchBytes>>20)
	}
	s.window = uint64(max(windowBytes/(spec.Size+recordOverhead), 1))
	return s, errors.Join(errs[:]...)
}

// defaultPartitions lets producers append and sync side by side, which a
// partition does one batch at a time, and gives competing consumers equal shares.
func defaultPartitions(spec driver.Spec) int {
	partitions := max(min(spec.Producers, parallelAppends)/max(len(spec.Destinations), 1), 1)
	if spec.Topic || spec.Consumers == 0 {
		return partitions
	}
	return (partitions + spec.Consumers - 1) / spec.Consumers * spec.Consumers
}

func chooseAcks(spec driver.Spec) (string, error) {
	switch acks := strings.ToLower(spec.Address.Options["acks"]); {
	case acks == "" && spec.Durability == driver.Transient:
		return "1", nil
	case acks == "" || acks == "all" || acks == "-1":
		return "all", nil
	case acks == "0" && spec.AwaitConfirm:
		return "", errors.New("with acks=0 there is no confirm to await")
	case acks == "0" || acks == "1":
		return acks, nil
	}
	return "", errors.New("the target parameter acks must be all, 1 or 0")
}

func chooseLinger(spec driver.Spec) (time.Duration, error) {
	text, given := spec.Address.Options["linger"]
	if !given {
		// A few producers batch by themselves, behind their requests in flight.
		// Many would swamp the broker with small requests.
		if spec.Producers > parallelAppends && !spec.AwaitConfirm {
			return crowdLinger, nil
		}
		return 0, nil
	}
	linger, err := time.ParseDuration(text)
	if err != nil || linger < 0 || linger > time.Minute {
		return 0, errors.New("the target parameter linger must be a time of at most a minute, such as 5ms")
	}
	return linger, nil
}

func chooseLogin(a driver.Address) (sasl.Mechanism, error) {
	mechanism := strings.ToLower(a.Options["sasl"])
	switch {
	case a.User == "" && a.Password == "" && mechanism == "":
		return nil, nil
	case a.User == "" || a.Password == "":
		return nil, errors.New("a SASL login needs both a user and a password")
	case mechanism == "" && a.TLS == nil:
		return nil, errors.New("without TLS, a login needs sasl=scram-sha-256, sasl=scram-sha-512, or sasl=plain, which sends the password unencrypted")
	case mechanism == "" || mechanism == "plain":
		return plain.Auth{User: a.User, Pass: a.Password}.AsMechanism(), nil
	case mechanism == "scram-sha-256":
		return scram.Auth{User: a.User, Pass: a.Password}.AsSha256Mechanism(), nil
	case mechanism == "scram-sha-512":
		return scram.Auth{User: a.User, Pass: a.Password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("the target parameter sasl must be plain, scram-sha-256 or scram-sha-512")
}

// connection returns the options that every client has.
func (s settings) connection(a driver.Address) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(a.Hosts...), kgo.ClientID("spillway-load"), kgo.DisableClientMetrics(),
		// A run is short, and its topics are new: look again soon.
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	if a.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(a.TLS))
	}
	if s.login != nil {
		opts = append(opts, kgo.SASL(s.login))
	}
	return opts
}
