package main

import (
	"context"
	"fmt"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

type backupCmd struct {
	Broker brokerFlag `embed:""`
	Dir    string     `arg:"" help:"A new or empty directory, on this machine."`
}

func (*backupCmd) Help() string {
	return `The backup holds the persistent messages that were confirmed and not acknowledged at one moment. The broker goes on working meanwhile. To restore it, serve it.

Examples:

	spillway backup /backups/monday
	spillway serve --data /backups/monday`
}

func (c *backupCmd) Run(ctx context.Context, std *streams) error {
	return c.Broker.use(ctx, func(conn *client.Connection) error {
		if err := spillway.Backup(ctx, conn, c.Dir); err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		fmt.Fprintln(std.err, "backed up to", printable(c.Dir))
		return nil
	})
}
