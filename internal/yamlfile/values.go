package yamlfile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Fields has the keys that a mapping may have, in lower case with underscores.
type Fields map[string]Decoder

// Key returns the form of a name that [Fields] uses.
func Key(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// Decode is a [Decoder] of a mapping.
func (f Fields) Decode(mapping *Node) error { return f.decode(mapping, strconv.Quote) }

// DecodeSecret is Decode for a mapping that may hold a secret, of which a slip can make a key.
func (f Fields) DecodeSecret(mapping *Node) error {
	return f.decode(mapping, func(string) string { return "(not shown, as it may be a secret)" })
}

func (f Fields) decode(mapping *Node, show func(key string) string) error {
	known := func() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }
	if !isNull(mapping) && mapping.Kind != yaml.MappingNode {
		return ErrorAt(mapping, `expected "key: value" lines with these keys: %s`, known())
	}
	return eachPair(mapping, Key, func(key, value *Node) error {
		decode := f[Key(key.Value)]
		if decode == nil {
			return ErrorAt(key, "unknown key %s; the keys here are %s", show(key.Value), known())
		}
		return decode(value)
	})
}

// Named decodes a mapping whose keys are names of the user's choice.
func Named(entry func(name string, value *Node) error) Decoder {
	return func(mapping *Node) error {
		if !isNull(mapping) && mapping.Kind != yaml.MappingNode {
			return ErrorAt(mapping, `expected "name: value" lines`)
		}
		return eachPair(mapping, func(name string) string { return name }, func(key, value *Node) error {
			if key.Value == "" {
				return ErrorAt(key, "expected a name")
			}
			return entry(key.Value, value)
		})
	}
}

func eachPair(mapping *Node, identity func(string) string, visit func(key, value *Node) error) error {
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := resolve(pair[0])
		name := identity(key.Value)
		if seen[name] {
			return ErrorAt(key, "%s is given twice", name)
		}
		seen[name] = true
		if err := visit(key, resolve(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// List decodes a sequence. Its errors call it name.
func List(name string, item Decoder) Decoder {
	return func(list *Node) error {
		if !isNull(list) && !IsList(list) {
			return ErrorAt(list, `%s must be a list, with "- " before each entry`, name)
		}
		for _, node := range list.Content {
			if err := item(resolve(node)); err != nil {
				return err
			}
		}
		return nil
	}
}

// Scalar decodes a single value into field. A null is the empty text.
func Scalar[T any](field *T, parse func(string) (T, error)) Decoder {
	return func(node *Node) (err error) {
		if !IsScalar(node) {
			return ErrorAt(node, "expected a single value")
		}
		text := strings.TrimSpace(node.Value)
		if isNull(node) {
			text = ""
		}
		if *field, err = parse(text); err != nil {
			return ErrorAt(node, "%w", err)
		}
		return nil
	}
}

// IsScalar reports whether node is a single value.
func IsScalar(node *Node) bool { return node.Kind == yaml.ScalarNode }

// IsList reports whether node is a sequence.
func IsList(node *Node) bool { return node.Kind == yaml.SequenceNode }

func isNull(node *Node) bool { return IsScalar(node) && node.Tag == "!!null" }

func resolve(node *Node) *Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Text takes any value as it is.
func Text(text string) (string, error) { return text, nil }

// Bool reads true, false, yes, no, on or off.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// Either reads one of two words, and reports whether it is the second.
func Either(first, second string) func(string) (bool, error) {
	return func(text string) (bool, error) {
		if Key(text) != Key(first) && Key(text) != Key(second) {
			return false, fmt.Errorf("%q is neither %s nor %s", text, first, second)
		}
		return Key(text) == Key(second), nil
	}
}

// Duration reads one that is not negative.
func Duration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration like 500ms, 10s or 1m30s", text)
	}
	return d, nil
}
