package loadgen

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timer sleeps to within tens of microseconds. In an idle process time.Sleep
// rounds up to a millisecond, which would count as the target's latency.
type timer struct {
	fd   int
	file *os.File // the same descriptor, read through the runtime's poller
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &timer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep takes a positive duration, since zero would disarm the timer.
func (t *timer) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

func (t *timer) close() { t.file.Close() }
