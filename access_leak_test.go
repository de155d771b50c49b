package spillway_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

func TestATopicNamedLikeADeadLetterQueueCannotForgeAnOrigin(t *testing.T) {
	t.Parallel()
	ctx, topic := bounded(t), client.Topic("DLQ")
	conn := must(securedBroker(t).Connect(ctx))
	defer conn.Close()
	ok(t, must(conn.Session().Consumer(ctx, topic, client.Durable("s"))).Close())
	forged := &client.Message{
		Expiry:     time.Now().Add(time.Millisecond),
		Properties: client.PropertiesOf(map[string]any{codec.PropertyOriginalDestination: "queue://payments"}),
	}
	ok(t, must(conn.Session().Producer(ctx, topic)).Send(ctx, forged))
	dead := must(must(conn.Session().Consumer(ctx, client.Queue("DLQ"))).Receive(ctx))
	if origin, _ := dead.Properties.Text(codec.PropertyOriginalDestination); origin != topic.String() {
		t.Errorf("a requeue would send it to %s", origin)
	}
}

func TestARefusalNamesOnlyWhatItsUserSees(t *testing.T) {
	t.Parallel()
	ctx, topic := bounded(t), client.Topic("VirtualTopic.x")
	for user, named := range map[string]bool{"shop": false, "ops": true} {
		broker := start(t, spillway.Config{
			InMemory: true, MemoryLimit: 16 << 20, HoldTimeout: time.Millisecond, Listen: []string{"127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler),
			Policies: []spillway.Policy{{Destination: client.Queue("Consumer.hidden.VirtualTopic.x")}},
			Users:    []spillway.User{userWith("shop", spillway.User{Send: []client.Destination{topic}}), userWith("ops", spillway.User{Admin: true})},
		})
		conn := must(client.Dial(ctx, broker.URLs()[0], client.Login(user, secret)))
		producer := must(conn.Session().Producer(ctx, topic))
		var err error
		for err == nil {
			err = producer.Send(ctx, client.Bytes(make([]byte, 256<<10)))
		}
		if text := err.Error(); !strings.Contains(text, "cannot take messages") || strings.Contains(text, "hidden") != named {
			t.Errorf("%s got %v", user, err)
		}
		_ = conn.Close()
	}
}
