package loadgen

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/internal/yamlfile"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

//go:embed scenarios/*.yaml
var builtins embed.FS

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
// that file, which may be an OpenMessaging Benchmark workload, along with its YAML.
func ReadScenario(name string) (Scenario, []byte, error) {
	source, err := scenarioSource(name)
	var notes []string
	if err == nil && isOMB(source) {
		source, notes, err = translateOMB(name, source)
	}
	if err != nil {
		return Scenario{}, nil, err
	}
	s, err := parseScenario(source, filepath.Dir(name))
	if err != nil {
		return Scenario{}, nil, fmt.Errorf("%s: %w", name, err)
	}
	s.Name, s.Notes = name, notes
	if !slices.Contains(Builtins(), name) {
		s.Files = append(s.Files, name)
	}
	return s, source, nil
}

func scenarioSource(name string) ([]byte, error) {
	if source, err := builtins.ReadFile("scenarios/" + name + ".yaml"); err == nil {
		return source, nil
	}
	if strings.Contains(name, "://") { // not echoed, as it may hold a password
		return nil, errors.New("a URL is not a scenario: give it with --target")
	}
	source, err := yamlfile.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in scenario (%s)", name, strings.Join(Builtins(), ", "))
	}
	return source, err
}

// scenarioFile is a scenario while it is being read.
type scenarioFile struct {
	Scenario
	dir           string // that its paths are relative to
	given         map[string]*yamlfile.Node
	subscriptions int
}

func parseScenario(source []byte, dir string) (Scenario, error) {
	f := scenarioFile{Scenario: defaultScenario(), dir: dir, given: map[string]*yamlfile.Node{}}
	fields := f.fields()
	for key, decode := range fields {
		fields[key] = func(node *yamlfile.Node) error {
			f.given[key] = node
			return decode(node)
		}
	}
	err := yamlfile.Decode(source, fields.Decode)
	if err == nil {
		err = f.reconcile()
	}
	if err == nil {
		err = f.validate()
	}
	return f.Scenario, err
}

// reconcile settles the keys that depend on one another.
func (f *scenarioFile) reconcile() error {
	for _, pair := range [][2]string{{"durability", "persistent"}, {"size", "sizes"}, {"size", "body"}, {"sizes", "body"}, {"stages", "replay"}} {
		if a, b := f.given[pair[0]], f.given[pair[1]]; a != nil && b != nil {
			return yamlfile.ErrorAt(b, "give %s or %s, not both", pair[0], pair[1])
		}
	}
	if f.usesExisting() && f.given["destinations"] == nil {
		f.Destinations = len(f.Existing.Destinations)
	}
	if f.usesExisting() && f.given["consumers"] == nil && !f.Existing.Consume {
		f.Consumers = 0
	}
	switch node := f.given["subscriptions"]; {
	case node == nil:
	case !f.Topic:
		return yamlfile.ErrorAt(node, "subscriptions needs destination: topic")
	case f.subscriptions == 0 || f.Consumers <= 1:
		f.Consumers *= f.subscriptions
	case f.subscriptions == 1: // one group whose consumers compete is a queue
		f.Topic = false
	default:
		return errors.New("several subscriptions can have only one consumer each: use one subscription, or one consumer for each")
	}
	return nil
}

func (f *scenarioFile) fields() yamlfile.Fields {
	s, entries := &f.Scenario, 0
	return yamlfile.Fields{
		"description":  yamlfile.Scalar(&s.Description, yamlfile.Text),
		"destination":  yamlfile.Scalar(&s.Topic, yamlfile.Either("queue", "topic")),
		"destinations": yamlfile.Scalar(&s.Destinations, parseInt),
		"partitions":   yamlfile.Scalar(&s.Partitions, parseInt),
		"skew":         yamlfile.Scalar(&s.Skew, parseFactor),
		"existing": yamlfile.Fields{
			"destinations": s.decodeExistingNames,
			"exchange":     yamlfile.Scalar(&s.Existing.Exchange, yamlfile.Text),
			"group":        yamlfile.Scalar(&s.Existing.Group, yamlfile.Text),
			"consume":      yamlfile.Scalar(&s.Existing.Consume, yamlfile.Bool),
		}.Decode,
		"durability": yamlfile.Scalar(&s.Durability, parseDurability),
		"persistent": yamlfile.Scalar(&s.Durability, parsePersistent),
		"acked":      yamlfile.Scalar(&s.Acked, yamlfile.Bool),

		"size":      yamlfile.Scalar(&s.Sizes, parseOneSize),
		"sizes":     s.decodeSizes,
		"keys":      yamlfile.Scalar(&s.Keys, oneOf(NoKeys, RoundRobinKeys, RandomKeys)),
		"key_count": yamlfile.Scalar(&s.KeyCount, parseInt),
		"body":      decodeTemplate(&s.Body),
		"key":       decodeTemplate(&s.Key),
		"headers": yamlfile.Named(func(name string, value *yamlfile.Node) error {
			s.Headers = append(s.Headers, driver.Header{Name: name})
			return decodeTemplate(&s.Headers[len(s.Headers)-1].Value)(value)
		}),

		"producers":     yamlfile.Scalar(&s.Producers, parseInt),
		"await_confirm": yamlfile.Scalar(&s.AwaitConfirm, yamlfile.Bool),
		"stages": yamlfile.List("stages", func(node *yamlfile.Node) error {
			entries++
			return s.decodeStage(node, entries)
		}),
		"replay":    func(node *yamlfile.Node) error { return s.decodeReplay(node, f.dir) },
		"arrivals":  yamlfile.Scalar(&s.Poisson, yamlfile.Either("even", "poisson")),
		"messages":  yamlfile.Scalar(&s.Messages, ParseCount),
		"in_flight": yamlfile.Scalar(&s.InFlight, ParseBytes),

		"consumers":     yamlfile.Scalar(&s.Consumers, parseInt),
		"subscriptions": yamlfile.Scalar(&f.subscriptions, parseInt),
		"consumer_rate": yamlfile.Scalar(&s.ConsumerRate, parseRate),
		"consumer_work": yamlfile.Scalar(&s.ConsumerWork, yamlfile.Duration),
		"consumer_outage": yamlfile.Fields{
			"at":       yamlfile.Scalar(&s.Outage.At, yamlfile.Duration),
			"duration": yamlfile.Scalar(&s.Outage.Duration, yamlfile.Duration),
		}.Decode,
		"consume_after_sending": yamlfile.Scalar(&s.ConsumeAfter, yamlfile.Bool),

		"memory_limit": yamlfile.Scalar(&s.MemoryLimit, ParseBytes),
		"warmup":       yamlfile.Scalar(&s.Warmup, yamlfile.Duration),
		"patience":     yamlfile.Scalar(&s.Patience, yamlfile.Duration),
		"drain_limit":  yamlfile.Scalar(&s.DrainLimit, yamlfile.Duration),
		"thresholds": yamlfile.Fields{
			"p99":         yamlfile.Scalar(&s.Thresholds.P99, yamlfile.Duration),
			"p999":        yamlfile.Scalar(&s.Thresholds.P999, yamlfile.Duration),
			"confirm_p99": yamlfile.Scalar(&s.Thresholds.ConfirmP99, yamlfile.Duration),
			"drain":       yamlfile.Scalar(&s.Thresholds.Drain, yamlfile.Duration),
			"backlog":     yamlfile.Scalar(&s.Thresholds.Backlog, ParseCount),
			"loss":        yamlfile.Scalar(&s.Thresholds.Loss, parseAllowance),
			"refused":     yamlfile.Scalar(&s.Thresholds.Refused, parseAllowance),
		}.Decode,
		"limits": yamlfile.Fields{
			"backlog": yamlfile.Scalar(&s.Limits.Backlog, parseLimit),
			"errors":  yamlfile.Scalar(&s.Limits.Errors, parseLimit),
		}.Decode,
	}
}

// decodeExistingNames takes a list, or one name alone.
func (s *Scenario) decodeExistingNames(node *yamlfile.Node) error {
	add := func(node *yamlfile.Node) error {
		var name string
		err := yamlfile.Scalar(&name, yamlfile.Text)(node)
		s.Existing.Destinations = append(s.Existing.Destinations, name)
		return err
	}
	if yamlfile.IsScalar(node) {
		return add(node)
	}
	return yamlfile.List("destinations", add)(node)
}

func (s *Scenario) decodeSizes(list *yamlfile.Node) error {
	s.Sizes = nil
	return yamlfile.List("sizes", func(node *yamlfile.Node) error {
		size := Size{Weight: 1}
		err := yamlfile.Fields{
			"size":   yamlfile.Scalar(&size.Bytes, ParseBytes),
			"weight": yamlfile.Scalar(&size.Weight, func(text string) (float64, error) { return parseFactor(strings.TrimSuffix(text, "%")) }),
		}.Decode(node)
		if size.Weight > 0 {
			s.Sizes = append(s.Sizes, size)
		}
		return err
	})(list)
}

func decodeTemplate(field *string) yamlfile.Decoder {
	return func(node *yamlfile.Node) error {
		if !yamlfile.IsScalar(node) {
			return yamlfile.ErrorAt(node, "a template is text: put it in single quotes, or on indented lines after |")
		}
		return yamlfile.Scalar(field, func(text string) (string, error) {
			_, err := parseTemplate(text)
			return text, err
		})(node)
	}
}

var parseDurability = oneOf(driver.Synced, driver.Stored, driver.Transient)

func parsePersistent(text string) (driver.Durability, error) {
	persistent, err := yamlfile.Bool(text)
	return durabilityOf(persistent), err
}

func parseOneSize(text string) ([]Size, error) {
	n, err := ParseBytes(text)
	return []Size{{n, 1}}, err
}

// oneOf reads the name of one of the choices.
func oneOf[T fmt.Stringer](choices ...T) func(string) (T, error) {
	return func(text string) (none T, _ error) {
		var names []string
		for _, choice := range choices {
			if yamlfile.Key(text) == yamlfile.Key(choice.String()) {
				return choice, nil
			}
			names = append(names, choice.String())
		}
		return none, fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}
}
