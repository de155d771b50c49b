package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/spillway-mq/spillway/internal/yamlfile"
)

// setting is a flag whose value has come from the config file.
type setting struct {
	flag     *kong.Flag
	node     *yamlfile.Node
	replaced reflect.Value
}

func (s setting) undo() { s.flag.Target.Set(s.replaced) }

// loadConfig sets the flags that neither the command line nor the environment
// has given. The keys come from the flags, so no flag can be left without one.
func (c *serveCmd) loadConfig(command *kong.Context) error {
	settings := map[string]setting{}
	var passwordless *yamlfile.Node
	fields := yamlfile.Fields{
		"destinations": yamlfile.List("destinations", c.decodePolicy),
		"users": yamlfile.List("users", func(node *yamlfile.Node) error {
			err := c.decodeUser(node)
			if err == nil && c.users[len(c.users)-1].PasswordHash == "" {
				passwordless = cmp.Or(passwordless, node)
			}
			return err
		}),
	}
	for _, flag := range command.Selected().Flags {
		key := yamlfile.Key(flag.Name)
		if key == "config" || key == "check" {
			continue
		}
		fields[key] = func(node *yamlfile.Node) error {
			value := reflect.New(flag.Target.Type()).Elem()
			err := flagDecoder(flag, value)(node)
			if err == nil && !isGiven(command, flag) {
				settings[key] = setting{flag, node, reflect.ValueOf(flag.Target.Interface())}
				flag.Target.Set(value)
			}
			return err
		}
	}
	decode := func(root *yamlfile.Node) error {
		if slices.ContainsFunc(root.Content, isSecretKey) {
			return fields.DecodeSecret(root)
		}
		return fields.Decode(root)
	}
	if err := yamlfile.Load(c.Config, decode); err != nil {
		return err
	}
	if passwordless != nil && c.TLSClientCA == "" {
		return fmt.Errorf("%s: %w", c.Config, yamlfile.ErrorAt(passwordless,
			`this user could never log in: add a password from "spillway passwd", or accept client certificates with --tls-client-ca`))
	}
	// These two make one choice, which a flag for either takes from the file.
	data, hasData := settings["data"]
	inMemory, hasInMemory := settings["in_memory"]
	if hasData && !hasInMemory && c.InMemory {
		data.undo()
	} else if hasInMemory && !hasData && c.Data != "" {
		inMemory.undo()
	}
	return c.blame(settings)
}

// isSecretKey also passes a key that a slip has joined to its value.
func isSecretKey(node *yamlfile.Node) bool {
	return strings.HasPrefix(yamlfile.Key(node.Value), "cluster_secret")
}

// blame validates c. An error gets the line of the last setting that has a part in it.
func (c *serveCmd) blame(settings map[string]setting) error {
	err := c.validate()
	if err == nil {
		return nil
	}
	lastFirst := func(a, b setting) int { return b.node.Line - a.node.Line }
	for _, s := range slices.SortedFunc(maps.Values(settings), lastFirst) {
		s.undo()
		if without := c.validate(); without == nil || without.Error() != err.Error() {
			return fmt.Errorf("%s: %w", c.Config, yamlfile.ErrorAt(s.node, "%w", err))
		}
	}
	return err
}

func isGiven(command *kong.Context, flag *kong.Flag) bool {
	return slices.ContainsFunc(command.Path, func(p *kong.Path) bool { return p.Flag == flag }) ||
		slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" })
}

// flagDecoder reads a value for flag into value. A flag that may be repeated
// also takes a list.
func flagDecoder(flag *kong.Flag, value reflect.Value) yamlfile.Decoder {
	switch field := value.Addr().Interface().(type) {
	case *bool:
		return yamlfile.Scalar(field, yamlfile.Bool)
	case *time.Duration:
		return yamlfile.Scalar(field, yamlfile.Duration)
	}
	one := yamlfile.Scalar(new(any), func(text string) (any, error) {
		if text == "" {
			return nil, errors.New(yamlfile.Key(flag.Name) + " needs a value")
		}
		if flag.Enum != "" {
			if text = strings.ToLower(text); !flag.EnumMap()[text] {
				return nil, fmt.Errorf("%q is not one of %s", text, strings.Join(flag.EnumSlice(), ", "))
			}
		}
		scanner := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: text})
		return nil, flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: scanner}, value)
	})
	return func(node *yamlfile.Node) error {
		if flag.IsSlice() && yamlfile.IsList(node) {
			return yamlfile.List(flag.Name, one)(node)
		}
		return one(node)
	}
}
