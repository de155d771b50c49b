package loadgen

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spillway-mq/spillway/internal/yamlfile"
)

// Stage is a span of time over which the rate goes in a straight line from From
// to To. Either both are Max or neither is. Steps, spikes and curves are series of these.
type Stage struct {
	Name     string
	Duration time.Duration
	From, To Rate
}

func (s Stage) validate() error {
	switch {
	case s.Duration <= 0 || s.Duration > maxDuration:
		return errors.New("it needs a duration, above zero and at most 720h")
	case (s.From == Max) != (s.To == Max):
		return errors.New("a ramp needs a number at both ends, not max")
	case max(s.From, s.To) > maxRate:
		return fmt.Errorf("a rate must be at most %d, or max", maxRate)
	}
	return nil
}

const unsetRate Rate = -2

// maxParts is the most steps or spikes in a stage.
const maxParts = 10_000

// stageEntry is an entry of a file's stages.
type stageEntry struct {
	Stage
	steps      int
	spike      Stage
	spikeEvery time.Duration
}

func (s *Scenario) decodeStage(node *yamlfile.Node, number int) error {
	e := stageEntry{Stage: Stage{Name: fmt.Sprint("stage ", number), From: unsetRate, To: unsetRate}, spike: Stage{From: unsetRate}}
	err := yamlfile.Fields{
		"name":     yamlfile.Scalar(&e.Name, yamlfile.Text),
		"duration": yamlfile.Scalar(&e.Duration, yamlfile.Duration),
		"rate":     yamlfile.Scalar(&e.From, parseRate),
		"ramp_to":  yamlfile.Scalar(&e.To, parseRate),
		"steps":    yamlfile.Scalar(&e.steps, parseInt),
		"spike": yamlfile.Fields{
			"rate":     yamlfile.Scalar(&e.spike.From, parseRate),
			"duration": yamlfile.Scalar(&e.spike.Duration, yamlfile.Duration),
			"every":    yamlfile.Scalar(&e.spikeEvery, yamlfile.Duration),
		}.Decode,
	}.Decode(node)
	if err != nil {
		return err
	}
	continues := e.From == unsetRate && e.To != unsetRate && len(s.Stages) > 0
	if continues {
		e.From = s.Stages[len(s.Stages)-1].To
	}
	if e.From == unsetRate {
		return yamlfile.ErrorAt(node, "stage %q needs a rate", e.Name)
	}
	if e.To == unsetRate {
		e.To = e.From
	}
	parts, err := e.expand(continues)
	if err != nil {
		return yamlfile.ErrorAt(node, "stage %q: %w", e.Name, err)
	}
	if s.Stages = append(s.Stages, parts...); len(s.Stages) > maxStages {
		return yamlfile.ErrorAt(node, "stages, steps and spikes must be at most %d together", maxStages)
	}
	return nil
}

func (e stageEntry) expand(continues bool) ([]Stage, error) {
	spiked := e.spike != Stage{From: unsetRate} || e.spikeEvery != 0
	switch err := e.validate(); {
	case err != nil:
		return nil, err
	case spiked && (e.steps != 0 || e.From != e.To):
		return nil, errors.New("a spike needs a steady rate around it, with no ramp_to or steps")
	case spiked:
		return e.spikes()
	case e.steps == 0:
		return []Stage{e.Stage}, nil
	case e.steps < 2 || e.steps > maxParts || e.From == e.To:
		return nil, fmt.Errorf("steps must be from 2 to %d, and needs ramp_to", maxParts)
	}
	return e.stairs(continues), nil
}

// stairs ends on To. It starts on From, unless the previous stage has just held that.
func (e stageEntry) stairs(continues bool) (parts []Stage) {
	n, rises := time.Duration(e.steps), e.steps-1
	if continues {
		rises++
	}
	for i := range n {
		rate := e.To - scale(e.To-e.From, float64(n-1-i)/float64(rises))
		parts = append(parts, Stage{fmt.Sprintf("%s, step %d", e.Name, int(i+1)), (e.Duration + i) / n, rate, rate})
	}
	return parts
}

// spikes puts one in the middle of each period.
func (e stageEntry) spikes() (parts []Stage, err error) {
	spike, period := e.spike, cmp.Or(e.spikeEvery, e.Duration)
	spike.Name, spike.To = e.Name+", spike", spike.From
	switch {
	case spike.From == unsetRate || spike.Duration == 0:
		return nil, errors.New("a spike needs a rate and a duration")
	case spike.Duration >= period || period > e.Duration || e.Duration/period > maxParts:
		return nil, fmt.Errorf("a spike must be shorter than its period, of which the stage must hold from 1 to %d", maxParts)
	}
	var played time.Duration
	calmUntil := func(end time.Duration) {
		if end > played {
			parts = append(parts, Stage{e.Name, end - played, e.From, e.To})
		}
	}
	for start := (period - spike.Duration) / 2; start+spike.Duration <= e.Duration; start += period {
		calmUntil(start)
		parts, played = append(parts, spike), start+spike.Duration
	}
	calmUntil(e.Duration)
	return parts, spike.validate()
}

// decodeReplay reads a curve, whose path is relative to dir.
func (s *Scenario) decodeReplay(node *yamlfile.Node, dir string) error {
	var path, column string
	factor, speed := 1.0, 1.0
	err := yamlfile.Fields{
		"file":   yamlfile.Scalar(&path, yamlfile.Text),
		"column": yamlfile.Scalar(&column, yamlfile.Text),
		"scale":  yamlfile.Scalar(&factor, parseFactor),
		"speed":  yamlfile.Scalar(&speed, parseFactor),
	}.Decode(node)
	if err != nil {
		return err
	}
	if path == "" {
		return yamlfile.ErrorAt(node, "replay needs a file")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	s.Files = append(s.Files, path)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		s.Stages, err = readCurve(path, file, column, factor, speed)
	}
	if err != nil {
		return yamlfile.ErrorAt(node, "%w", err)
	}
	return nil
}

func (s Stage) floods() bool { return s.From == Max }
