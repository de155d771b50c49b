package main

import (
	"errors"
	"slices"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/yamlfile"
)

// decodeUser reads an entry of the config file's users. Its errors quote nothing,
// since one slip can put a password in any key or value near it.
func (c *serveCmd) decodeUser(node *yamlfile.Node) error {
	var u spillway.User
	err := yamlfile.Fields{
		"name":     yamlfile.Scalar(&u.Name, yamlfile.Text),
		"password": yamlfile.Scalar(&u.PasswordHash, parsePasswordHash),
		"send":     rightDecoder("send", &u.Send),
		"receive":  rightDecoder("receive", &u.Receive),
		"manage":   rightDecoder("manage", &u.Manage),
		"admin":    yamlfile.Scalar(&u.Admin, parseAdmin),
	}.DecodeSecret(node)
	switch {
	case err != nil:
		return err
	case u.Validate() != nil: // all but the name has been checked
		return yamlfile.ErrorAt(node, "a user needs a name, which is short and printable")
	case slices.ContainsFunc(c.users, func(other spillway.User) bool { return other.Name == u.Name }):
		return yamlfile.ErrorAt(node, "an earlier user has the same name")
	}
	c.users = append(c.users, u)
	return nil
}

func parsePasswordHash(text string) (string, error) {
	if u := (spillway.User{Name: "any", PasswordHash: text}); text == "" || u.Validate() != nil {
		return "", errors.New(`the password must be a hash, as "spillway passwd" prints it`)
	}
	return text, nil
}

func parseAdmin(text string) (bool, error) {
	admin, err := yamlfile.Bool(text)
	if err != nil {
		err = errors.New("admin must be true or false")
	}
	return admin, err
}

// rightDecoder reads one destination, or a list of them.
func rightDecoder(right string, into *[]client.Destination) yamlfile.Decoder {
	one := yamlfile.Scalar(new(any), func(text string) (any, error) {
		d, err := client.ParseDestination(text)
		if err != nil || d.Kind.IsTemporary() {
			return nil, errors.New(right + ` takes queues and topics, such as ["queue://orders.>", "topic://prices"]`)
		}
		*into = append(*into, d)
		return nil, nil
	})
	return func(node *yamlfile.Node) error {
		if yamlfile.IsScalar(node) && node.Value != "" {
			return one(node)
		}
		return yamlfile.List(right, one)(node)
	}
}
