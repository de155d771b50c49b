package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/internal/jsonline"
)

// headerFlags is what send puts on every message.
type headerFlags struct {
	Persistent    bool           `default:"true" help:"Keep the messages across a restart of the broker (default: true)."`
	Priority      int            `default:"4" help:"0 to 9, the most urgent."`
	TTL           time.Duration  `name:"ttl" placeholder:"1m" help:"Expire a message this long after it is sent (default: never)."`
	Delay         time.Duration  `placeholder:"10s" help:"Keep a message from consumers for this long."`
	CorrelationID string         `name:"correlation-id" placeholder:"ID" help:"Ties a reply to its request."`
	ReplyTo       oneDestination `placeholder:"DEST" help:"Where replies should go."`
	Type          string         `placeholder:"NAME" help:"The application's name for this type of message."`
	Group         string         `placeholder:"NAME" help:"A group's messages go to one consumer, in order."`
	DedupKey      string         `placeholder:"KEY" help:"The broker stores only the first message with this key."`
	Properties    []string       `name:"property" short:"p" sep:"none" placeholder:"NAME[:TYPE]=VALUE" help:"A string, unless TYPE is bool, int8, int16, int32, int64, float32, float64 or bytes (in base64). May be repeated."`
}

// template returns all but the body and the times.
func (h *headerFlags) template() (client.Message, error) {
	m := client.Message{
		NonPersistent: !h.Persistent, Priority: client.PriorityOf(h.Priority), CorrelationID: h.CorrelationID,
		ReplyTo: client.Destination(h.ReplyTo), Type: h.Type, Group: h.Group, DedupKey: h.DedupKey,
	}
	switch {
	case m.Priority.Level() != h.Priority:
		return m, errors.New("--priority must be 0 to 9")
	case h.TTL < 0 || h.Delay < 0:
		return m, errors.New("--ttl and --delay cannot be negative")
	case h.TTL > 0 && h.TTL <= h.Delay:
		return m, errors.New("--ttl counts from the send, so it must be longer than --delay")
	}
	for _, text := range h.Properties {
		name, value, err := parseProperty(text)
		if err != nil {
			return m, fmt.Errorf("--property %.80q: %w", text, err)
		}
		m.Properties.Set(name, value)
	}
	_, err := codec.EncodeHeaders(nil, &m)
	return m, err
}

func (h *headerFlags) setTimes(m *client.Message) {
	if h.TTL > 0 {
		m.Expiry = time.Now().Add(h.TTL)
	}
	if h.Delay > 0 {
		m.DeliveryTime = time.Now().Add(h.Delay)
	}
}

func parseProperty(text string) (name string, value any, err error) {
	name, text, found := strings.Cut(text, "=")
	typeName := "string"
	if at := strings.LastIndex(name, ":"); at >= 0 {
		name, typeName = name[:at], name[at+1:]
	}
	if !found || name == "" {
		return "", nil, errors.New("write NAME=VALUE or NAME:TYPE=VALUE")
	}
	value, err = jsonline.ParseValue(typeName, text)
	return name, value, err
}
