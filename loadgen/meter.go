package loadgen

import (
	"github.com/shirou/gopsutil/v4/process"

	"github.com/spillway-mq/spillway/results"
)

// meter measures what a process uses during a run.
type meter struct {
	process  *process.Process // nil if it is unknown or could not be read
	startCPU float64
	usage    results.Usage
}

// newMeter takes 0 for an unknown process.
func newMeter(pid int) *meter {
	m := &meter{}
	if pid != 0 {
		m.process, _ = process.NewProcess(int32(pid))
		m.startCPU = m.cpuSeconds()
	}
	return m
}

func (m *meter) cpuSeconds() float64 {
	if m.process != nil {
		if times, err := m.process.Times(); err == nil {
			return times.User + times.System
		}
	}
	m.process = nil
	return 0
}

func (m *meter) sample() {
	if m.process != nil {
		if memory, err := m.process.MemoryInfo(); err == nil {
			m.usage.PeakRSS = max(m.usage.PeakRSS, int64(memory.RSS))
		}
	}
}

func (m *meter) stop() { m.usage.CPUSeconds = m.cpuSeconds() - m.startCPU }

// result is nil unless the process could be read from start to stop.
func (m *meter) result() *results.Usage {
	if m.process == nil || m.usage.PeakRSS == 0 {
		return nil
	}
	return &m.usage
}
