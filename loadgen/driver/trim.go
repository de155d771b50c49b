package driver

import (
	"context"
	"time"
)

// Trim calls drop every second until ctx ends. It is for a broker whose log
// keeps what has been consumed, and would otherwise grow with the length of a run.
func Trim(ctx context.Context, drop func()) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			drop()
		case <-ctx.Done():
			return
		}
	}
}
