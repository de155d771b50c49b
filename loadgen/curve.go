package loadgen

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spillway-mq/spillway/loadgen/internal/curve"
)

// readCurve turns a CSV of time and rate into stages that go in straight lines
// from each row to the next. Rates are multiplied by scale, and times divided by
// speed. column may be empty if the file has only one column of rates.
func readCurve(name string, r io.Reader, column string, scale, speed float64) ([]Stage, error) {
	if !(scale > 0 && speed > 0) {
		return nil, errors.New("scale and speed must be above zero")
	}
	points, err := curve.Read(r, column)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if length := points[len(points)-1].At; float64(length)/speed > float64(maxDuration) {
		return nil, fmt.Errorf("%s: it spans %v, and a run lasts at most 720h; raise the speed", name, length)
	}
	at := func(p curve.Point) time.Duration { return time.Duration(float64(p.At) / speed) }
	rate := func(p curve.Point) Rate { return Rate(math.Round(min(p.Rate*scale, maxRate+1))) }
	var stages []Stage
	for i, p := range points[1:] {
		stage := Stage{Name: "replay", Duration: at(p) - at(points[i]), From: rate(points[i]), To: rate(p)}
		if stage.Duration == 0 {
			continue
		}
		if err := stage.validate(); err != nil {
			return nil, fmt.Errorf("%s: at %v: %w", name, p.At, err)
		}
		stages = append(stages, stage)
	}
	return stages, nil
}
