package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spillway-mq/spillway/client"
)

type lsCmd struct {
	Broker brokerFlag `embed:""`
	JSON   bool       `name:"json" help:"Print a JSON array."`
}

func (*lsCmd) Help() string {
	return `The backlog counts messages that are not yet acknowledged. Delayed is the part of it that waits for a delivery time or a retry. The columns from published on count since the broker started. Durable and shared subscriptions follow in a table of their own.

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
		return printDestinations(std.out, all)
	})
}

func printDestinations(out io.Writer, all []client.DestinationInfo) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DESTINATION\tBACKLOG\tDELAYED\tPRODUCERS\tCONSUMERS\tPUBLISHED\tACKED\tDUPLICATES\tFAILED\tEXPIRED\tDEAD-LETTERED")
	for _, d := range all {
		fmt.Fprintf(table, "%v\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", d.Destination, d.Backlog, d.Delayed,
			d.Producers, d.Consumers, d.Published, d.Acked, d.Duplicates, d.Failed, d.Expired, d.DeadLettered)
	}
	heading := "\nSUBSCRIPTION\tCLIENT-ID\tTOPIC\tDURABLE\tBACKLOG\tCONSUMERS\n"
	for _, d := range all {
		for _, s := range d.Subscriptions {
			fmt.Fprintf(table, "%s%s\t%s\t%v\t%t\t%d\t%d\n", heading, cell(s.Name), cell(s.ClientID), d.Destination, s.Durable, s.Backlog, s.Consumers)
			heading = ""
		}
	}
	return table.Flush()
}

// cell keeps a client's text within its column.
func cell(text string) string { return cmp.Or(strings.ReplaceAll(printable(text), "\t", `\t`), "-") }
