package loadgen

import (
	"github.com/shirou/gopsutil/v4/process"

	"github.com/spillway-mq/spillway/results"
)

// meter measures what some processes use together during a run. It tells
// nothing unless it can read them all, since a part would pass for the whole.
type meter struct {
	processes []*process.Process // none if they are unknown
	startCPU  float64
	usage     results.Usage
}

func newMeter(pids ...int) *meter {
	m := &meter{}
	for _, pid := range pids {
		p, err := process.NewProcess(int32(pid))
		if err != nil {
			return &meter{}
		}
		m.processes = append(m.processes, p)
	}
	m.startCPU = m.mark()
	return m
}

func (m *meter) cpuSeconds() (total float64, known bool) {
	for _, p := range m.processes {
		times, err := p.Times()
		if err != nil {
			return 0, false
		}
		total += times.User + times.System
	}
	return total, len(m.processes) > 0
}

func (m *meter) rss() (total int64, known bool) {
	for _, p := range m.processes {
		memory, err := p.MemoryInfo()
		if err != nil {
			return 0, false
		}
		total += int64(memory.RSS)
	}
	return total, len(m.processes) > 0
}

// mark reads the CPU time at the start or the end, and gives up if it cannot.
func (m *meter) mark() float64 {
	used, known := m.cpuSeconds()
	if !known {
		m.processes = nil
	}
	return used
}

func (m *meter) sample() {
	rss, _ := m.rss()
	m.usage.PeakRSS = max(m.usage.PeakRSS, rss)
}

func (m *meter) stop() { m.usage.CPUSeconds = m.mark() - m.startCPU }

// result is nil unless the processes could be read from start to stop.
func (m *meter) result() *results.Usage {
	if m.processes == nil || m.usage.PeakRSS == 0 {
		return nil
	}
	return &m.usage
}
