package main

import (
	"context"
	"encoding/json"
	"fmt"
	"text/tabwriter"

	"github.com/spillway-mq/spillway/client"
)

type lsCmd struct {
	Broker brokerFlag `embed:""`
	JSON   bool       `name:"json" help:"Print a JSON array."`
}

func (*lsCmd) Help() string {
	return `The backlog counts messages that are not yet acknowledged. Published and acked count since the broker started.

Examples:

	spillway ls
	spillway ls --json --url unix:///tmp/spillway.sock`
}

func (c *lsCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		all, err := conn.Destinations(ctx)
		if err != nil {
			return err
		}
		if c.JSON {
			out := json.NewEncoder(std.out)
			out.SetIndent("", "  ")
			return out.Encode(append([]client.DestinationInfo{}, all...)) // [] and not null
		}
		table := tabwriter.NewWriter(std.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "DESTINATION\tBACKLOG\tPRODUCERS\tCONSUMERS\tPUBLISHED\tACKED")
		for _, d := range all {
			fmt.Fprintf(table, "%v\t%d\t%d\t%d\t%d\t%d\n", d.Destination, d.Backlog, d.Producers, d.Consumers, d.Published, d.Acked)
		}
		return table.Flush()
	})
}
