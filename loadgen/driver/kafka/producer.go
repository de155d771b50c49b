package kafka

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	requestsInFlight = 5               // to each broker: the most that idempotence allows
	deliveryTimeout  = 2 * time.Minute // as in the Java client
)

type producer struct {
	*broker
	client   *kgo.Client
	confirms *driver.Confirms
	sent     uint64
	parcels  sync.Pool
	refusal  atomic.Pointer[error] // why sending more is of no use
}

// parcel is a copy of one Batch. The client owns it until it has answered for
// every record, which it does from one goroutine at a time.
type parcel struct {
	records                 []kgo.Record
	bytes                   []byte
	first, answered, failed uint64
	promise                 func(*kgo.Record, error)
}

func (b *broker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	opts := []kgo.Opt{
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(b.linger),
		kgo.ProducerBatchMaxBytes(int32(b.batchBytes)),
		kgo.RecordDeliveryTimeout(deliveryTimeout),
		kgo.MaxBufferedRecords(math.MaxInt32), // Send keeps the window, so that its context bounds only the wait
	}
	if b.acks != "all" {
		acks := kgo.LeaderAck()
		if b.acks == "0" {
			acks, confirmed = kgo.NoAck(), func(uint64, uint64) {}
		}
		opts = append(opts, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(requestsInFlight))
	}
	client, err := b.connect(opts...)
	if err != nil {
		return nil, err
	}
	// The first message should not pay for the handshakes.
	if err := client.Ping(ctx); err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		return nil, fmt.Errorf("getting a producer id: %w", err)
	}
	_ = client.EnsureProduceConnectionIsOpen(ctx) // a broker that is down may lead none of our partitions
	p := &producer{broker: b, client: client, confirms: driver.NewConfirms(confirmed)}
	p.parcels.New = p.newParcel
	return p, nil
}

func (p *producer) newParcel() any {
	pc := &parcel{}
	pc.promise = func(r *kgo.Record, err error) {
		if err != nil {
			pc.failed++
			if permanent(err) {
				p.refusal.CompareAndSwap(nil, new(fmt.Errorf("topic %q: %w", r.Topic, err)))
			}
		}
		if pc.answered++; pc.answered == uint64(len(pc.records)) {
			p.confirms.Answer(pc.first, pc.answered, pc.failed)
			p.parcels.Put(pc)
		}
	}
	return pc
}

func (p *producer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	if !p.spec.AwaitConfirm {
		if err := p.await(ctx, p.sent-min(p.sent, p.window)); err != nil || len(batch.Bodies) == 0 {
			return 0, err
		}
		p.produce(batch, 0, len(batch.Bodies))
		return len(batch.Bodies), nil
	}
	for i := range batch.Bodies {
		p.produce(batch, i, i+1)
		if err := p.await(ctx, p.sent); err != nil {
			return i + 1, err
		}
	}
	return len(batch.Bodies), nil
}

// produce hands a copy of some of a batch's messages to the client.
func (p *producer) produce(batch *driver.Batch, from, to int) {
	pc := p.parcels.Get().(*parcel)
	pc.first, pc.answered, pc.failed = p.sent, 0, 0
	pc.bytes, pc.records = pc.bytes[:0], slices.Grow(pc.records[:0], to-from)[:to-from]
	records, promise := pc.records, pc.promise
	topic, now := p.spec.Destinations[batch.Destination], time.Now()
	for i := from; i < to; i++ {
		r := &records[i-from]
		*r = kgo.Record{Topic: topic, Timestamp: now, Value: pc.keep(batch.Bodies[i]), Headers: r.Headers[:0]}
		if batch.Keys != nil && len(batch.Keys[i]) > 0 {
			r.Key = pc.keep(batch.Keys[i])
		}
		if batch.Headers != nil {
			for _, h := range batch.Headers[i] {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: pc.keep([]byte(h.Value))})
			}
		}
	}
	p.sent += uint64(len(records))
	for i := range records {
		p.client.Produce(context.Background(), &records[i], promise)
	}
}

func (pc *parcel) keep(data []byte) []byte {
	pc.bytes = append(pc.bytes, data...)
	return pc.bytes[len(pc.bytes)-len(data):]
}

func (p *producer) Flush(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	return p.await(ctx, p.sent)
}

// await waits for the answers to the first n messages, and reports whether sending can go on.
func (p *producer) await(ctx context.Context, n uint64) error {
	if err := p.confirms.Wait(ctx, n); err != nil {
		return err
	}
	if refusal := p.refusal.Load(); refusal != nil {
		return *refusal
	}
	if p.life.Err() != nil {
		return errClosed
	}
	return nil
}
