package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"github.com/spillway-mq/spillway/results"
)

const (
	searchStart     Rate = 10_000 // where the scenario has no rate
	searchFloor     Rate = 10
	searchStride         = 4
	searchPrecision      = 1.05
)

// Trial is one run of a search.
type Trial struct {
	Rate Rate
	Run  results.Run
}

// Held reports whether the target took all of the rate within the thresholds.
func (t Trial) Held() bool {
	return t.Run.Error == "" && !t.Run.Interrupted && len(t.Run.Failures) == 0 && t.Run.Unsent == 0 && shortfall(t.Run.Stages) == ""
}

// Outcome says in one line how the trial ended.
func (t Trial) Outcome() string {
	if behind := shortfall(t.Run.Stages); behind != "" && t.Run.Error == "" && len(t.Run.Failures) == 0 && !t.Run.Interrupted {
		return "FELL SHORT: " + behind
	}
	return t.Run.Verdict()
}

// Search looks for the highest peak rate at which a scenario holds its
// thresholds, to within 5%, and tells tried of each run. It returns the best
// trial, or the last if none held. An interruption ends it early.
func Search(ctx context.Context, s Scenario, t Target, progress func(results.Progress), tried func(Trial)) (Trial, error) {
	if err := s.Searchable(); err != nil {
		return Trial{}, err
	}
	// A trial that is this far behind has failed already.
	limits := s.Thresholds
	s.Patience = min(s.Patience, max(limits.P99, limits.P999, limits.ConfirmP99, time.Second))
	if limits.P99 > 0 {
		s.DrainLimit = min(s.DrainLimit, 2*max(limits.P99, s.Patience))
	}
	return bisect(cmp.Or(s.peak(), searchStart), func(rate Rate) (Trial, error) {
		debug.FreeOSMemory()
		scaled, err := s.With(Overrides{Rate: &rate})
		if err != nil {
			return Trial{}, err
		}
		scaled.ConsumerRate = s.ConsumerRate // what consumers can do does not depend on the load
		run, err := Run(ctx, scaled, t, progress)
		if err != nil {
			return Trial{}, fmt.Errorf("at %v/s: %w", rate, err)
		}
		tried(Trial{rate, run})
		return Trial{rate, run}, nil
	})
}

// Searchable returns an error unless the scenario says what a rate must hold.
func (s Scenario) Searchable() error {
	if t := s.Thresholds; t.P99 == 0 && t.P999 == 0 && t.ConfirmP99 == 0 {
		return errors.New("a search needs a latency to hold: give --max-p99, or a threshold on p99, p999 or confirm_p99")
	}
	if s.Messages > 0 { // a few messages fit in any buffer, so every rate would hold
		return errors.New("a search needs each trial to last its duration: set --messages 0")
	}
	return nil
}

func bisect(rate Rate, try func(Rate) (Trial, error)) (best Trial, _ error) {
	var held, broke Rate
	for {
		trial, err := try(rate)
		if err != nil {
			return best, err
		}
		if trial.Held() || held == 0 {
			best = trial
		}
		if trial.Held() {
			held = rate
		} else {
			broke = rate
		}
		switch {
		case trial.Run.Interrupted:
			return best, errors.New("interrupted")
		case held == maxRate, held == 0 && broke <= searchFloor, held > 0 && broke > 0 && float64(broke) <= max(float64(held)*searchPrecision, float64(held+1)):
			return best, nil
		case broke == 0:
			rate = min(rate*searchStride, maxRate)
		case held == 0:
			rate = max(rate/searchStride, searchFloor)
		default:
			rate = max(Rate(math.Sqrt(float64(held)*float64(broke))), held+1)
		}
	}
}
