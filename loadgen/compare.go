package loadgen

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spillway-mq/spillway/results"
)

// Compare plays a scenario against each target in turn, for a number of rounds,
// so that whatever else the machine does falls on all of them. A run that cannot
// start has a result that says why. An interruption ends it, with the runs so far.
func Compare(ctx context.Context, s Scenario, targets []Target, rounds int, progress func(results.Progress)) ([]results.Run, error) {
	var runs []results.Run
	for round := 1; round <= rounds; round++ {
		for _, t := range targets {
			debug.FreeOSMemory() // no run pays for the garbage of the last
			run, err := Run(ctx, s, t, func(p results.Progress) {
				if progress != nil {
					p.Target = fmt.Sprintf("round %d/%d  %s", round, rounds, p.Target)
					progress(p)
				}
			})
			if err != nil && ctx.Err() != nil {
				return runs, err
			} else if err != nil {
				run = results.Run{Target: t.Name, Scenario: s.Name, NotStarted: true, Error: strings.TrimPrefix(err.Error(), t.Name+": ")}
			}
			run.Round = round
			if runs = append(runs, run); run.Interrupted {
				return runs, nil
			}
		}
	}
	return runs, nil
}
