//go:build interop && linux

package interop

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// This file is the Go side of Exchanges.java, which has the same values.

func samples() ([]*client.Message, error) {
	const text = "你好 😀"
	bytes := []byte{0, 1, 0xff}
	typed := map[string]any{
		"yes": true, "i8": int8(-8), "i16": int16(-16), "i32": int32(32), "i64": int64(64),
		"f32": float32(1.5), "f64": -2.25, "text": "你好 é", "empty": "",
	}
	values, mapErr := client.Map(typed)
	stream, streamErr := client.Stream(text, int16(1), int64(2), float32(1.5), bytes)
	if err := errors.Join(mapErr, streamErr); err != nil {
		return nil, err
	}
	all := []*client.Message{client.Text(text), client.Bytes(bytes), values, stream, {Kind: client.NoBody}}
	for _, m := range all {
		m.Properties, m.Priority = client.PropertiesOf(typed), client.PriorityOf(7)
		m.CorrelationID, m.Type, m.Group, m.ReplyTo = "correlation", "type", "group", client.Queue("replies")
		m.Expiry = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return all, nil
}

// content is what a sample must keep, in a form that does not depend on the order of a map.
func content(m *client.Message) []any {
	var body any = string(m.Body)
	var err error
	switch m.Kind {
	case client.MapBody:
		body, err = m.Map()
	case client.StreamBody:
		body, err = m.Stream()
	}
	return []any{m.Kind, body, err, m.Properties.Map(), m.Priority, m.NonPersistent, m.CorrelationID, m.Type, m.Group, m.ReplyTo}
}

func send(ctx context.Context, conn *client.Connection, to client.Destination, messages ...*client.Message) error {
	producer, err := conn.Session().Producer(ctx, to)
	for _, m := range messages {
		if err == nil {
			err = producer.Send(ctx, m)
		}
	}
	return err
}

func receive(ctx context.Context, conn *client.Connection, from client.Destination) (*client.Message, error) {
	consumer, err := conn.Session().Consumer(ctx, from, client.Prefetch(0))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	return consumer.Receive(ctx)
}

func sendSamples(ctx context.Context, conn *client.Connection, to client.Destination) error {
	all, err := samples()
	if err != nil {
		return err
	}
	return send(ctx, conn, to, all...)
}

// expectSamples returns the headers that Java's client chose, for it to check.
func expectSamples(ctx context.Context, conn *client.Connection, from client.Destination) (string, error) {
	all, err := samples()
	if err != nil {
		return "", err
	}
	var chosen []string
	for _, want := range all {
		got, err := receive(ctx, conn, from)
		if err != nil {
			return "", err
		}
		if !reflect.DeepEqual(content(got), content(want)) {
			return "", fmt.Errorf("got %#v, want %#v", content(got), content(want))
		}
		chosen = append(chosen, fmt.Sprint(got.ID, " ", got.Timestamp.UnixMilli(), got.Expiry.UnixMilli()))
	}
	return strings.Join(chosen, ","), nil
}

func forward(ctx context.Context, conn *client.Connection, from client.Destination) error {
	m, err := receive(ctx, conn, from)
	if err != nil {
		return err
	}
	return send(ctx, conn, client.Queue(from.Name+".next"), m)
}

func reply(ctx context.Context, conn *client.Connection, from client.Destination) error {
	m, err := receive(ctx, conn, from)
	if err != nil {
		return err
	}
	return conn.Reply(ctx, m, client.Text(string(m.Body)+"!"))
}

func ping(ctx context.Context, conn *client.Connection, to client.Destination) (string, error) {
	answer, err := conn.Request(ctx, to, client.Text("ping"))
	if err != nil {
		return "", err
	}
	return answer.Text()
}
