//go:build !linux

package loadgen

import "time"

// timer is the runtime's own, whose waits on kqueue are not rounded to milliseconds.
type timer struct{}

func newTimer() (*timer, error) { return &timer{}, nil }

func (*timer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*timer) close() {}
