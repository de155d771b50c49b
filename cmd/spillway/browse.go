package main

import (
	"context"

	"github.com/spillway-mq/spillway/client"
)

type browseCmd struct {
	Broker brokerFlag     `embed:""`
	Queue  anyDestination `arg:"" help:"queue://NAME, or its bare name."`
	readFlags
}

func (*browseCmd) Help() string {
	return `Examples:

	spillway browse orders --count 10
	spillway browse DLQ --json --selector "originalDestination = 'queue://orders'"`
}

func (c *browseCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		p, printed := newPrinter(std.out, c.JSON), count(0)
		for m, err := range conn.Browse(ctx, client.Destination(c.Queue), client.Selector(c.Selector), client.Borrow()) {
			if err != nil {
				_ = p.flush()
				return err
			}
			if !c.wants(printed) {
				break
			}
			p.print(m)
			if printed++; p.unflushed >= flushEvery {
				if err := p.flush(); err != nil {
					return err
				}
			}
		}
		return p.flush()
	})
}
