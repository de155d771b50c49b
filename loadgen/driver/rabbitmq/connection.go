package rabbitmq

import (
	"context"
	"fmt"
	"net"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// connection is an AMQP connection and the socket beneath it.
type connection struct {
	*amqp.Connection
	socket *socket
}

func dial(ctx context.Context, address driver.Address, host string) (*connection, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: newSocket(conn)}
	user, password, vhost := login(address)
	// The login stays out of the URL, which errors may quote.
	where := url.URL{Scheme: "amqp", Host: host}
	if address.TLS != nil {
		where.Scheme = "amqps"
	}
	if err := within(ctx, func() (err error) {
		c.Connection, err = amqp.DialConfig(where.String(), amqp.Config{
			SASL:            []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}},
			Vhost:           vhost,
			TLSClientConfig: address.TLS.Clone(),
			Dial:            func(string, string) (net.Conn, error) { return c.socket, nil },
		})
		return err
	}); err != nil {
		_ = c.socket.Close()
		return nil, err
	}
	return c, nil
}

// briefly runs use on a channel of its own, since a refusal closes the channel.
func (c *connection) briefly(use func(*amqp.Channel) error) error {
	channel, err := c.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return use(channel)
}

// hangUp says goodbye, so that the last acknowledgements count.
func (c *connection) hangUp() {
	c.socket.full.Store(nil)
	_ = patiently(c.Close)
	_ = c.socket.Close()
}

// watch calls fail with the reason once channel has closed.
func watch(channel *amqp.Channel, fail func(error)) {
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	go func() {
		reason := <-closed
		if reason == nil {
			reason = amqp.ErrClosed
		}
		fail(fmt.Errorf("RabbitMQ closed the channel: %w", reason))
	}()
}
