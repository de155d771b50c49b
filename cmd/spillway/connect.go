package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// brokerFlag is shared by the commands that are clients.
type brokerFlag struct {
	URL string `name:"url" env:"SPILLWAY_URL" default:"${url}" help:"The broker: spillway[s]://HOST:PORT or unix:///PATH. SPILLWAY_USER and SPILLWAY_PASSWORD log in."`
}

// use runs f on a connection. If f succeeds, closing must too. It never
// reconnects: a script wants to hear at once that the broker has gone.
func (b brokerFlag) use(ctx context.Context, f func(*client.Connection) error, options ...client.ConnectionOption) error {
	login := client.Login(os.Getenv("SPILLWAY_USER"), os.Getenv("SPILLWAY_PASSWORD")) // as flags, ps would show them
	conn, err := client.Dial(ctx, b.URL, append(options, login, client.ReconnectFor(0))...)
	refusal, _ := errors.AsType[*codec.Error](err)
	switch {
	case errors.Is(err, client.ErrInvalidURL):
		return withStatus(exitUsage, err)
	case errors.Is(err, client.ErrInUse):
		return fmt.Errorf("%w; stop that client first", err)
	case errors.Is(err, client.ErrLogin):
		return fmt.Errorf("%w; check SPILLWAY_USER and SPILLWAY_PASSWORD, or the login in --url", err)
	case errors.Is(err, client.ErrTLS):
		return fmt.Errorf("%w; --url takes spillways://HOST:PORT?ca=FILE&cert=FILE&key=FILE, or spillway:// for no TLS", err)
	case refusal != nil && refusal.Code == codec.CodeProtocol:
		return fmt.Errorf("%w; check the port in --url, and use spillways:// for TLS", err)
	case refusal != nil: // a broker is there
		return err
	case err != nil:
		return fmt.Errorf("%w; start one with \"spillway serve\", or name another with --url", err)
	}
	if err := f(conn); err != nil {
		_ = conn.Close()
		return err
	}
	return conn.Close()
}
