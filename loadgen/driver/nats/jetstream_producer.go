package nats

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// batching is how messages that are sent together are published.
type batching string

const (
	plain       batching = "pipelined publishes"    // each has an acknowledgement
	fastBatch   batching = "fast-ingest batches"    // they share one
	atomicBatch batching = "atomic publish batches" // they share one, and a sync
)

const (
	// These stay within the server's default limits: 1,000 messages in an atomic
	// batch, 50 such batches at a time, and 100,000 messages queued for a stream.
	maxAtomic, maxStaged, maxQueued = 1000, 40, 80_000

	maxBatch = 4000

	// replyPoll is how often a publisher with no answer looks for an error of its connection.
	replyPoll = time.Second

	// leastAtomic is about where staging a batch costs less than a sync for each message.
	leastAtomic = 4
)

func (b *jetStream) chooseBatching() batching {
	s := b.streams[0]
	syncs := s.Storage == jetstream.FileStorage && (b.sync.Always || b.sync == syncSetting{} && b.spec.Durability == driver.Synced)
	switch {
	case len(b.streams) > 1: // a batch cannot span them
	case syncs && s.AllowAtomicPublish:
		return atomicBatch
	case s.AllowBatchPublish:
		return fastBatch
	}
	return plain
}

func (b *jetStream) batchLimit() int {
	const queuedBytes = 100 << 20 // the server's default limit is 128 MiB
	limit := min(maxQueued, int(queuedBytes/(b.spec.Size+128))) / max(b.spec.Producers, 1)
	if b.batching == atomicBatch {
		limit = min(limit, maxAtomic)
	}
	return min(max(limit, 1), maxBatch)
}

func (b *jetStream) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.connectToLeader(ctx, b.spec.Address, b.clusters[b.streams[0].Name])
	if err != nil {
		return nil, err
	}
	p := &publisher{jetStream: b, conn: conn, inbox: nats.NewInbox(), message: nats.NewMsg("")}
	if p.replies, err = conn.SubscribeSync(p.inbox + ".>"); err != nil {
		return nil, err
	}
	return &driver.Batcher{Write: p.write, Confirmed: confirmed, Limit: b.batchLimit(), Await: b.spec.AwaitConfirm}, nil
}

// publisher speaks the batch protocols itself, since nats.go does not.
type publisher struct {
	*jetStream
	conn    *nats.Conn
	inbox   string
	replies *nats.Subscription
	message *nats.Msg
	batches int
}

// reply is an acknowledgement or, if it has a type, news of a fast batch.
type reply struct {
	Type   string
	Stream string
	Count  int
	Error  *jetstream.APIError
}

func (p *publisher) write(messages []driver.Message) (failed int, err error) {
	kind, n := p.batching, len(messages)
	if n == 1 || kind == atomicBatch && n < leastAtomic {
		kind = plain
	}
	if kind == atomicBatch {
		p.staging <- struct{}{}
		defer func() { <-p.staging }()
	}
	p.batches++
	id := strings.TrimPrefix(p.inbox, nats.InboxPrefix) + strconv.Itoa(p.batches)
	prefix := p.inbox + "." + id + "."
	for i, m := range messages {
		fill(p.message, m.Body, m.Key, m.Headers)
		p.message.Subject = p.spec.Destinations[m.Destination]
		p.mark(kind, id, prefix, i+1, n)
		if err := p.conn.PublishMsg(p.message); err != nil {
			return 0, err
		}
	}
	for left := n; left > 0; left-- {
		r, err := p.next(prefix)
		switch {
		case err != nil:
			return 0, err
		case kind == fastBatch: // which ends at its first failure, and keeps what came before
			return n - r.Count, nil
		case kind == atomicBatch && r.Error != nil:
			return n, nil
		case kind == atomicBatch:
			return 0, nil
		case r.Error != nil:
			failed++
		}
	}
	return failed, nil
}

// mark makes the message number sequence, from 1, of a batch of n.
func (p *publisher) mark(kind batching, id, prefix string, sequence, n int) {
	m := p.message
	switch kind {
	case plain:
		m.Reply = prefix + "ack"
	case fastBatch:
		operation := "1" // append
		switch sequence {
		case 1:
			operation = "0" // start
		case n:
			operation = "2" // commit
		}
		m.Reply = prefix + "500.fail." + strconv.Itoa(sequence) + "." + operation + ".$FI"
	case atomicBatch:
		m.Header.Set("Nats-Batch-Id", id)
		m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(sequence))
		if m.Reply = ""; sequence == n {
			m.Header.Set("Nats-Batch-Commit", "1")
			m.Reply = prefix + "ack"
		}
	}
}

// next returns the next acknowledgement under prefix.
func (p *publisher) next(prefix string) (reply, error) {
	for {
		m, err := p.replies.NextMsg(replyPoll)
		if errors.Is(err, nats.ErrTimeout) {
			if err = p.conn.LastError(); err == nil { // such as a forbidden subject
				continue
			}
		}
		if err != nil {
			return reply{}, err
		}
		var r reply
		if !strings.HasPrefix(m.Subject, prefix) {
			continue // about the rest of a batch that has failed
		}
		if err := json.Unmarshal(m.Data, &r); err != nil || r.Type == "" && r.Stream == "" && r.Error == nil {
			return r, jetstream.ErrInvalidJSAck
		}
		if r.Type == "" {
			return r, nil
		}
	}
}
