package loadgen

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed scenarios/*.yaml
var builtins embed.FS

const maxFileSize = 1 << 20

// Builtins lists the names of the built-in scenarios.
func Builtins() []string {
	entries, _ := builtins.ReadDir("scenarios") // embedded, so it cannot fail
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// ReadScenario returns the built-in scenario of that name, or else the one in
// that file, along with its YAML.
func ReadScenario(name string) (Scenario, []byte, error) {
	source, err := scenarioSource(name)
	if err != nil {
		return Scenario{}, nil, err
	}
	s, err := parseScenario(source)
	if err != nil {
		return Scenario{}, nil, fmt.Errorf("%s: %w", name, err)
	}
	s.Name = name
	return s, source, nil
}

func scenarioSource(name string) ([]byte, error) {
	if source, err := builtins.ReadFile("scenarios/" + name + ".yaml"); err == nil {
		return source, nil
	}
	if strings.Contains(name, "://") { // not echoed, as it may hold a password
		return nil, errors.New("a URL is not a scenario: give it with --target")
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in scenario (%s)", name, strings.Join(Builtins(), ", "))
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(source) > maxFileSize {
		return nil, fmt.Errorf("%s: a scenario file must be at most 1MiB", name)
	}
	return source, err
}

func parseScenario(source []byte) (Scenario, error) {
	s := defaultScenario()
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for found := false; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return s, s.validate()
		} else if err != nil {
			return s, explainSyntax(err, source)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if found {
			return s, errorAt(root, "a second YAML document: a file holds one scenario")
		}
		found = true
		if err := s.fields().decode(root); err != nil {
			return s, err
		}
	}
}

// pasted matches what a file picks up from an editor or a web page, and the
// YAML parser rejects without naming.
var pasted = regexp.MustCompile("(?m)^ *\t|\u00a0|^```")

func explainSyntax(err error, source []byte) error {
	at := pasted.FindIndex(source)
	if at == nil {
		return err
	}
	line := 1 + bytes.Count(source[:at[0]], []byte("\n"))
	return fmt.Errorf("%w (line %d has %+q: YAML takes no tab to indent, no-break space or code fence)", err, line, source[at[0]:at[1]])
}

func (s *Scenario) fields() fields {
	return fields{
		"description":           scalar(&s.Description, parseText),
		"destination":           scalar(&s.Topic, parseIsTopic),
		"size":                  scalar(&s.Size, ParseBytes),
		"persistent":            scalar(&s.Persistent, parseBool),
		"producers":             scalar(&s.Producers, parseInt),
		"await_confirm":         scalar(&s.AwaitConfirm, parseBool),
		"stages":                s.decodeStages,
		"messages":              scalar(&s.Messages, ParseCount),
		"in_flight":             scalar(&s.InFlight, ParseBytes),
		"consumers":             scalar(&s.Consumers, parseInt),
		"consumer_rate":         scalar(&s.ConsumerRate, parseRate),
		"consume_after_sending": scalar(&s.ConsumeAfter, parseBool),
		"memory_limit":          scalar(&s.MemoryLimit, ParseBytes),
		"warmup":                scalar(&s.Warmup, parseDuration),
		"patience":              scalar(&s.Patience, parseDuration),
		"drain_limit":           scalar(&s.DrainLimit, parseDuration),
		"thresholds": fields{
			"p99":         scalar(&s.Thresholds.P99, parseDuration),
			"p999":        scalar(&s.Thresholds.P999, parseDuration),
			"confirm_p99": scalar(&s.Thresholds.ConfirmP99, parseDuration),
			"drain":       scalar(&s.Thresholds.Drain, parseDuration),
			"backlog":     scalar(&s.Thresholds.Backlog, ParseCount),
		}.decode,
	}
}

func (s *Scenario) decodeStages(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return errorAt(list, `stages must be a list, with "- " before each stage`)
	}
	const unset Rate = -2
	for i, node := range list.Content {
		stage := Stage{Name: fmt.Sprint("stage ", i+1), From: unset, To: unset}
		err := fields{
			"name":     scalar(&stage.Name, parseText),
			"duration": scalar(&stage.Duration, parseDuration),
			"rate":     scalar(&stage.From, parseRate),
			"ramp_to":  scalar(&stage.To, parseRate),
		}.decode(node)
		if err != nil {
			return err
		}
		if stage.From == unset && stage.To != unset && i > 0 {
			stage.From = s.Stages[i-1].To
		}
		if stage.From == unset {
			return errorAt(node, "stage %q needs a rate", stage.Name)
		}
		if stage.To == unset {
			stage.To = stage.From
		}
		if err := stage.validate(); err != nil {
			return errorAt(node, "stage %q: %w", stage.Name, err)
		}
		s.Stages = append(s.Stages, stage)
	}
	return nil
}

// fields decodes a YAML mapping. It stands in for struct tags so that keys may
// come in any letter case, and errors give a line and no Go type.
type fields map[string]func(*yaml.Node) error

func (f fields) decode(mapping *yaml.Node) error {
	mapping = resolve(mapping)
	known := func() string { return strings.Join(slices.Sorted(maps.Keys(f)), ", ") }
	if isNull(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return errorAt(mapping, `expected "key: value" lines with these keys: %s`, known())
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := strings.ReplaceAll(strings.ToLower(pair[0].Value), "-", "_")
		if f[key] == nil {
			return errorAt(pair[0], "unknown key %q; the keys here are %s", pair[0].Value, known())
		}
		if seen[key] {
			return errorAt(pair[0], "%s is given twice", key)
		}
		seen[key] = true
		if err := f[key](resolve(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func scalar[T any](field *T, parse func(string) (T, error)) func(*yaml.Node) error {
	return func(node *yaml.Node) (err error) {
		if node.Kind != yaml.ScalarNode {
			return errorAt(node, "expected a single value")
		}
		if *field, err = parse(strings.TrimSpace(node.Value)); err != nil {
			return errorAt(node, "%w", err)
		}
		return nil
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

func parseText(text string) (string, error) { return text, nil }

func parseInt(text string) (int, error) {
	n, err := ParseCount(text)
	return int(n), err
}

func parseRate(text string) (r Rate, err error) {
	err = r.UnmarshalText([]byte(text))
	return r, err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parseIsTopic(text string) (bool, error) {
	kind := strings.ToLower(text)
	if kind != "queue" && kind != "topic" {
		return false, fmt.Errorf("%q is neither queue nor topic", text)
	}
	return kind == "topic", nil
}
