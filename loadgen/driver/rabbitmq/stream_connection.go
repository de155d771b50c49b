package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"reflect"
	"strings"
	"sync"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/logs"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// silence keeps the library from writing across the generator's display.
type silence struct{}

func (silence) Info(string, ...any)  {}
func (silence) Error(string, ...any) {}
func (silence) Debug(string, ...any) {}
func (silence) Warn(string, ...any)  {}

var silenceLibrary = sync.OnceFunc(func() { logs.SetLogger(silence{}) })

// dialStream logs in. The environment then connects to each node that it has a use for.
func dialStream(ctx context.Context, address driver.Address, host string) (*stream.Environment, error) {
	silenceLibrary()
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		return nil, err
	}
	// Socket buffers of 0 are the kernel's to size; the library would fix them at 8 KiB.
	options := stream.NewEnvironmentOptions().SetMaxProducersPerClient(254).SetMaxConsumersPerClient(254).SetReadBuffer(0).SetWriteBuffer(0)
	// The library joins these into a URL as they are, and unescapes the virtual host twice.
	user, password, vhost := login(address)
	node := &stream.Broker{
		Scheme: "rabbitmq-stream", Host: strings.TrimSuffix(host, ":"+port), Port: port,
		User: url.User(user).String(), Password: url.User(password).String(), Vhost: url.PathEscape(url.QueryEscape(vhost)),
	}
	options.ConnectionParameters = []*stream.Broker{node}
	if address.TLS != nil {
		config := address.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName = name
		}
		// The library would report a bad certificate as a timeout, ten seconds later.
		trial, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", host)
		if err != nil {
			return nil, err
		}
		_ = trial.Close()
		node.Scheme = "rabbitmq-stream+tls"
		options.SetTLSConfig(config)
	}
	var environment *stream.Environment
	if err := within(ctx, func() (err error) {
		environment, err = stream.NewEnvironment(options)
		return err
	}); err != nil {
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err // without the URL, which has the password
		}
		return nil, err
	}
	return environment, nil
}

// serverVersion reads what the library learns at the login and has no method for.
func serverVersion(environment *stream.Environment) string {
	field := reflect.ValueOf(environment)
	for _, name := range []string{"locator", "client", "serverProperties"} {
		field = field.Elem().FieldByName(name)
	}
	if version := field.MapIndex(reflect.ValueOf("version")); version.IsValid() {
		return version.String()
	}
	return "of unknown version"
}
