//go:build interop && linux

package interop

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// partner does for the Java cases what they cannot: it starts and kills brokers, and is the Go client.
type partner struct {
	tb     testing.TB
	broker *broker
	others sync.Map // the native address of each broker that a case has started, by its OpenWire address
}

func (p *partner) answer(ctx context.Context, request, argument string) (string, error) {
	address := p.broker.native
	switch request {
	case "restart":
		return "", p.broker.restart()
	case "start":
		b, err := startSpillway(ctx, p.tb, strings.Fields(argument)...)
		if err != nil {
			return "", err
		}
		p.others.Store(b.openwire, b.native)
		return b.openwire, nil
	case "memory":
		other, _ := p.others.Load(argument)
		address = other.(string)
	}

	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	conn, err := client.Dial(ctx, "spillway://"+address, client.ReconnectFor(0))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	switch queue := client.Queue(argument); request {
	case "memory":
		stats, err := conn.Stats(ctx)
		return strconv.FormatInt(stats.MemoryUsed, 10), err
	case "backlog":
		return backlog(ctx, conn, queue)
	case "send":
		return "", sendSamples(ctx, conn, queue)
	case "expect":
		return expectSamples(ctx, conn, queue)
	case "forward":
		return "", forward(ctx, conn, queue)
	case "reply":
		return "", reply(ctx, conn, queue)
	case "request":
		return ping(ctx, conn, queue)
	}
	return "", fmt.Errorf("no such request: %s", request)
}

func backlog(ctx context.Context, conn *client.Connection, queue client.Destination) (string, error) {
	all, err := conn.Destinations(ctx)
	for _, info := range all {
		if info.Destination == queue {
			return fmt.Sprint(info.Backlog), nil
		}
	}
	return "no such queue", err
}
