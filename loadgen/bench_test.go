package loadgen

import (
	"context"
	"fmt"
	"testing"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// shortCircuit is a broker that costs nothing: Send calls the consumer's
// handler. It serves one producer and one consumer.
type shortCircuit struct {
	handlers  chan func([]byte)
	handle    func([]byte)
	confirmed func(total, failed uint64)
	total     uint64
	buffered  int
}

func (*shortCircuit) Info() driver.Info                                   { return driver.Info{Confirms: true} }
func (*shortCircuit) Spilled(context.Context) (int64, bool)               { return 0, false }
func (*shortCircuit) Close() error                                        { return nil }
func (*shortCircuit) Flush(context.Context) error                         { return nil }
func (s *shortCircuit) Buffered() int                                     { return s.buffered }
func (s *shortCircuit) Consumer(context.Context) (driver.Consumer, error) { return s, nil }

func (s *shortCircuit) Producer(_ context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	s.confirmed = confirmed
	return s, nil
}

func (s *shortCircuit) Listen(ctx context.Context, handle func([]byte)) error {
	s.handlers <- handle
	<-ctx.Done()
	return nil
}

func (s *shortCircuit) Send(_ context.Context, batch *driver.Batch) (int, error) {
	bodies := batch.Bodies
	if s.handle == nil {
		s.handle = <-s.handlers
	}
	for i, body := range bodies {
		s.buffered = len(bodies) - 1 - i
		s.handle(body)
	}
	s.total += uint64(len(bodies))
	s.confirmed(s.total, 0)
	return len(bodies), nil
}

// BenchmarkGenerator gives the cost of both ends of the generator per message:
// stamping, confirm and end-to-end histograms, and the audit.
func BenchmarkGenerator(b *testing.B) {
	for name, rate := range map[string]string{"max": "max", "paced": "200M"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			target := Target{open: func(context.Context, driver.Spec) (driver.Broker, error) {
				return &shortCircuit{handlers: make(chan func([]byte), 1)}, nil
			}}
			run := play(b, target, fmt.Sprintf("messages: %d\nstages: [{duration: 1h, rate: %s}]", b.N, rate))
			if got := countsOf(run); got != (counts{received: int64(b.N)}) {
				b.Fatalf("got %+v", got)
			}
			b.ReportMetric(1e9 / *run.Throughput, "ns/op") // without starting and stopping
		})
	}
}

func (*shortCircuit) Backlog(context.Context) (int64, bool) { return 0, false }
