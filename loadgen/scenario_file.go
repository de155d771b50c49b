package loadgen

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spillway-mq/spillway/internal/yamlfile"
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
	source, err := yamlfile.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in scenario (%s)", name, strings.Join(Builtins(), ", "))
	}
	return source, err
}

func parseScenario(source []byte) (Scenario, error) {
	s := defaultScenario()
	if err := yamlfile.Decode(source, s.fields().Decode); err != nil {
		return s, err
	}
	return s, s.validate()
}

func (s *Scenario) fields() yamlfile.Fields {
	return yamlfile.Fields{
		"description":           yamlfile.Scalar(&s.Description, yamlfile.Text),
		"destination":           yamlfile.Scalar(&s.Topic, yamlfile.Either("queue", "topic")),
		"size":                  yamlfile.Scalar(&s.Size, ParseBytes),
		"persistent":            yamlfile.Scalar(&s.Persistent, yamlfile.Bool),
		"producers":             yamlfile.Scalar(&s.Producers, parseInt),
		"await_confirm":         yamlfile.Scalar(&s.AwaitConfirm, yamlfile.Bool),
		"stages":                yamlfile.List("stages", s.decodeStage),
		"messages":              yamlfile.Scalar(&s.Messages, ParseCount),
		"in_flight":             yamlfile.Scalar(&s.InFlight, ParseBytes),
		"consumers":             yamlfile.Scalar(&s.Consumers, parseInt),
		"consumer_rate":         yamlfile.Scalar(&s.ConsumerRate, parseRate),
		"consume_after_sending": yamlfile.Scalar(&s.ConsumeAfter, yamlfile.Bool),
		"memory_limit":          yamlfile.Scalar(&s.MemoryLimit, ParseBytes),
		"warmup":                yamlfile.Scalar(&s.Warmup, yamlfile.Duration),
		"patience":              yamlfile.Scalar(&s.Patience, yamlfile.Duration),
		"drain_limit":           yamlfile.Scalar(&s.DrainLimit, yamlfile.Duration),
		"thresholds": yamlfile.Fields{
			"p99":         yamlfile.Scalar(&s.Thresholds.P99, yamlfile.Duration),
			"p999":        yamlfile.Scalar(&s.Thresholds.P999, yamlfile.Duration),
			"confirm_p99": yamlfile.Scalar(&s.Thresholds.ConfirmP99, yamlfile.Duration),
			"drain":       yamlfile.Scalar(&s.Thresholds.Drain, yamlfile.Duration),
			"backlog":     yamlfile.Scalar(&s.Thresholds.Backlog, ParseCount),
		}.Decode,
	}
}

func (s *Scenario) decodeStage(node *yamlfile.Node) error {
	const unset Rate = -2
	i := len(s.Stages)
	stage := Stage{Name: fmt.Sprint("stage ", i+1), From: unset, To: unset}
	err := yamlfile.Fields{
		"name":     yamlfile.Scalar(&stage.Name, yamlfile.Text),
		"duration": yamlfile.Scalar(&stage.Duration, yamlfile.Duration),
		"rate":     yamlfile.Scalar(&stage.From, parseRate),
		"ramp_to":  yamlfile.Scalar(&stage.To, parseRate),
	}.Decode(node)
	if err != nil {
		return err
	}
	if stage.From == unset && stage.To != unset && i > 0 {
		stage.From = s.Stages[i-1].To
	}
	if stage.From == unset {
		return yamlfile.ErrorAt(node, "stage %q needs a rate", stage.Name)
	}
	if stage.To == unset {
		stage.To = stage.From
	}
	if err := stage.validate(); err != nil {
		return yamlfile.ErrorAt(node, "stage %q: %w", stage.Name, err)
	}
	s.Stages = append(s.Stages, stage)
	return nil
}

func parseInt(text string) (int, error) {
	n, err := ParseCount(text)
	return int(n), err
}

func parseRate(text string) (r Rate, err error) {
	err = r.UnmarshalText([]byte(text))
	return r, err
}
