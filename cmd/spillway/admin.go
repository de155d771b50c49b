package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spillway-mq/spillway/client"
)

// adminFlags is shared by the commands that make one change and report it.
type adminFlags struct {
	Broker brokerFlag `embed:""`
	JSON   bool       `name:"json" help:"Print a JSON object."`
}

func (a adminFlags) report(std *streams, text string, fields map[string]any) error {
	if a.JSON {
		return json.NewEncoder(std.out).Encode(fields)
	}
	_, err := fmt.Fprintln(std.out, printable(text))
	return err
}

func messages(n int64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprint(n, " messages")
}

type purgeCmd struct {
	adminFlags
	Destination oneDestination `arg:"" name:"dest" help:"${dest}"`
}

func (*purgeCmd) Help() string {
	return `Messages that a consumer holds are left alone.

Examples:

	spillway purge orders`
}

func (c *purgeCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		d := client.Destination(c.Destination)
		n, err := conn.Purge(ctx, d)
		if err != nil {
			return err
		}
		return c.report(std, fmt.Sprintf("purged %s from %v", messages(n), d), map[string]any{"destination": d, "purged": n})
	})
}

type deleteCmd struct {
	adminFlags
	Destination anyDestination `arg:"" name:"dest" help:"${dest}"`
}

func (*deleteCmd) Help() string {
	return `It fails while the destination has a producer or a consumer.

Examples:

	spillway delete topic://prices.eur`
}

func (c *deleteCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		d := client.Destination(c.Destination)
		if err := conn.Delete(ctx, d); err != nil {
			return err
		}
		return c.report(std, fmt.Sprint("deleted ", d), map[string]any{"destination": d, "deleted": true})
	})
}

type requeueCmd struct {
	adminFlags
	Queue    oneDestination `arg:"" optional:"" default:"DLQ" help:"The dead-letter queue (default: DLQ)."`
	Selector string         `placeholder:"EXPR" help:"${selector}"`
}

func (*requeueCmd) Help() string {
	return `Examples:

	spillway requeue
	spillway requeue --selector "originalDestination = 'queue://orders'"`
}

func (c *requeueCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		d := client.Destination(c.Queue)
		n, err := conn.Requeue(ctx, d, c.Selector)
		if err != nil {
			return err
		}
		return c.report(std, fmt.Sprintf("requeued %s from %v", messages(n), d), map[string]any{"destination": d, "requeued": n})
	})
}

type unsubscribeCmd struct {
	adminFlags
	Name     string `arg:"" help:"The subscription, as ls shows it."`
	ClientID string `name:"client-id" placeholder:"ID" help:"The client id that the subscription was made with."`
}

func (*unsubscribeCmd) Help() string {
	return `It fails while the subscription has a consumer, or another connection has the client id.
It removes your own, or else the only one of that name that you may manage.

Examples:

	spillway unsubscribe audit --client-id billing`
}

func (c *unsubscribeCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		if err := conn.Unsubscribe(ctx, c.Name); err != nil {
			return err
		}
		return c.report(std, "unsubscribed "+c.Name, map[string]any{"subscription": c.Name, "client_id": c.ClientID, "unsubscribed": true})
	}, client.ClientID(c.ClientID))
}
