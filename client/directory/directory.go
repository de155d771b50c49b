// Package directory looks up connection factories and destinations by name in a
// YAML file, as JNDI does for Java programs, so that a deployment can change
// them without a rebuild.
//
//	connection_factories:
//	  shop:
//	    url: spillway://127.0.0.1:7420
//	    client_id: billing    # optional
//	    reconnect_for: 30s    # optional; 0 never reconnects
//	destinations:
//	  orders: queue://orders.eu
package directory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/yamlfile"
)

// ErrUnknownName means that the file has no entry of that name.
var ErrUnknownName = errors.New("unknown name")

// Directory holds a file's names, whose letter case matters. It is safe for
// concurrent use.
type Directory struct {
	path         string
	factories    map[string]factory
	destinations map[string]client.Destination
}

type factory struct {
	url     string
	options []client.ConnectionOption
}

// Load reads a file. An unknown key or a bad value is an error with its line.
func Load(path string) (*Directory, error) {
	d := &Directory{path, map[string]factory{}, map[string]client.Destination{}}
	err := yamlfile.Load(path, yamlfile.Fields{
		"connection_factories": yamlfile.Named(d.decodeFactory),
		"destinations":         yamlfile.Named(d.decodeDestination),
	}.Decode)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Directory) decodeFactory(name string, node *yamlfile.Node) error {
	var f factory
	err := yamlfile.Fields{
		"url":           yamlfile.Scalar(&f.url, yamlfile.Text),
		"client_id":     option(&f, yamlfile.Text, client.ClientID),
		"reconnect_for": option(&f, yamlfile.Duration, client.ReconnectFor),
	}.Decode(node)
	if err == nil && f.url == "" {
		err = yamlfile.ErrorAt(node, "connection factory %q needs a url", name)
	}
	d.factories[name] = f
	return err
}

// option decodes a value into one of f's options.
func option[T any](f *factory, parse func(string) (T, error), with func(T) client.ConnectionOption) yamlfile.Decoder {
	return func(node *yamlfile.Node) error {
		var value T
		err := yamlfile.Scalar(&value, parse)(node)
		f.options = append(f.options, with(value))
		return err
	}
}

func (d *Directory) decodeDestination(name string, node *yamlfile.Node) error {
	var destination client.Destination
	err := yamlfile.Scalar(&destination, client.ParseDestination)(node)
	d.destinations[name] = destination
	return err
}

// Dial connects as the named connection factory says. Options given here
// override the file's.
func (d *Directory) Dial(ctx context.Context, name string, options ...client.ConnectionOption) (*client.Connection, error) {
	f, err := lookup(d.path, "connection factory", d.factories, name)
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(ctx, f.url, slices.Concat(f.options, options)...)
	if err != nil {
		return nil, fmt.Errorf("connection factory %q in %s: %w", name, d.path, err)
	}
	return conn, nil
}

// Destination returns the queue or topic that name stands for.
func (d *Directory) Destination(name string) (client.Destination, error) {
	return lookup(d.path, "destination", d.destinations, name)
}

func lookup[T any](path, what string, entries map[string]T, name string) (T, error) {
	entry, found := entries[name]
	if !found {
		return entry, fmt.Errorf("%w: %s has no %s %q, only %q", ErrUnknownName, path, what, name, slices.Sorted(maps.Keys(entries)))
	}
	return entry, nil
}
