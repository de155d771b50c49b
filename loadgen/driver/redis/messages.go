package redis

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const maxBatch = 2000

func (b *broker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	client, err := b.connect(ctx, &b.load)
	if err != nil {
		return nil, err
	}
	p := &producer{client: client, streams: b.spec.Destinations, transact: b.syncs()}
	return &driver.Batcher{Write: p.write, Confirmed: confirmed, Limit: maxBatch, Await: b.spec.AwaitConfirm}, nil
}

type producer struct {
	client   rueidis.Client
	streams  []string
	transact bool
	commands rueidis.Commands
}

func (p *producer) write(messages []driver.Message) (failed int, err error) {
	build, commands := p.client.B(), p.commands[:0]
	transact := p.transact && len(messages) > 1
	if transact {
		commands = append(commands, build.Multi().Build())
	}
	for _, m := range messages {
		// With NOMKSTREAM, a late command cannot bring back a stream that Close has removed.
		add := build.Xadd().Key(p.streams[m.Destination]).Nomkstream().Id("*").FieldValue().FieldValue(bodyField, rueidis.BinaryString(m.Body))
		if m.Key != nil {
			add = add.FieldValue(keyField, rueidis.BinaryString(m.Key))
		}
		for _, h := range m.Headers {
			add = add.FieldValue(h.Name, h.Value)
		}
		commands = append(commands, add.Build())
	}
	if transact {
		commands = append(commands, build.Exec().Build())
	}
	p.commands = commands
	results := p.client.DoMulti(context.Background(), commands...) // closing the socket ends it
	for _, result := range results {
		if err := result.Error(); err != nil && !refusal(err) {
			return 0, err
		} else if err != nil {
			failed++
		}
	}
	if !transact {
		return failed, nil
	} else if failed > 0 { // the transaction was discarded
		return len(messages), nil
	}
	ids, err := results[len(results)-1].ToArray()
	for _, id := range ids {
		if id.Error() != nil {
			failed++
		}
	}
	return failed, err
}

// refusal reports whether the server has turned a command down, for a reason that may pass.
func refusal(err error) bool {
	reply, ok := rueidis.IsRedisErr(err)
	return ok && !strings.HasPrefix(reply.Error(), "NOPERM") || rueidis.IsRedisNil(err)
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	client, err := b.connect(ctx, &b.load)
	if err != nil {
		return nil, err
	}
	group := b.groups[int(b.joined.Add(1)-1)%len(b.groups)]
	return &consumer{broker: b, client: client, group: group, name: "load-" + rand.Text()[:8]}, nil
}

type consumer struct {
	*broker
	client      rueidis.Client
	group, name string
	buffered    int
	body        []byte
}

func (c *consumer) Buffered() int { return c.buffered }

// Listen sends the acknowledgements of one read in a pipeline with the next read.
func (c *consumer) Listen(ctx context.Context, handle func([]byte)) error {
	streams := c.spec.Destinations
	// The typed builder would move a blocking read to a further connection.
	read := []string{"GROUP", c.group, c.name, "COUNT", strconv.Itoa(c.prefetch), "BLOCK", "0"}
	if !c.spec.Acked {
		read = append(read, "NOACK")
	}
	read = slices.Concat(read, []string{"STREAMS"}, streams, slices.Repeat([]string{">"}, len(streams)))
	var commands rueidis.Commands
	var ids []string
	for {
		results := c.client.DoMulti(ctx, append(commands, c.client.B().Arbitrary("XREADGROUP").Args(read...).Build())...)
		for _, result := range results {
			if err := result.Error(); err != nil {
				return err
			}
		}
		arrived, err := results[len(results)-1].AsXReadSlices()
		if err != nil {
			return err
		}
		commands = commands[:0]
		for stream, entries := range arrived {
			ids = ids[:0]
			for i, entry := range entries {
				if err := ctx.Err(); err != nil {
					return err
				}
				c.buffered = len(entries) - i - 1
				c.body = c.body[:0]
				if at := slices.IndexFunc(entry.FieldValues, func(f rueidis.XRangeFieldValue) bool { return f.Field == bodyField }); at >= 0 {
					c.body = append(c.body, entry.FieldValues[at].Value...)
				}
				handle(c.body)
				ids = append(ids, entry.ID)
			}
			if c.spec.Acked && len(ids) > 0 {
				commands = append(commands, c.client.B().Xack().Key(stream).Group(c.group).Id(ids...).Build())
			}
		}
	}
}
