package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spillway-mq/spillway/client"
)

// brokerFlag is shared by the commands that are clients.
type brokerFlag struct {
	URL string `name:"url" env:"SPILLWAY_URL" default:"${url}" help:"The broker: spillway://HOST:PORT or unix:///PATH."`
}

// use runs f on a connection. If f succeeds, closing must too. It never
// reconnects: a script wants to hear at once that the broker has gone.
func (b brokerFlag) use(ctx context.Context, f func(*client.Connection) error, options ...client.ConnectionOption) error {
	conn, err := client.Dial(ctx, b.URL, append(options, client.ReconnectFor(0))...)
	switch {
	case errors.Is(err, client.ErrInvalidURL):
		return withStatus(exitUsage, err)
	case errors.Is(err, client.ErrInUse):
		return fmt.Errorf("%w; stop that client first", err)
	case err != nil:
		return fmt.Errorf("%w; start one with \"spillway serve\", or name another with --url", err)
	}
	if err := f(conn); err != nil {
		_ = conn.Close()
		return err
	}
	return conn.Close()
}
