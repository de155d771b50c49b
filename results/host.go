package results

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"
)

// Host is where the generator ran. Nothing in it names the machine.
type Host struct {
	OS        string `json:"os"`
	Release   string `json:"os_release,omitempty"`
	Arch      string `json:"arch"`
	CPUModel  string `json:"cpu_model,omitempty"`
	CPUs      int    `json:"cpus"`
	Memory    int64  `json:"memory_bytes,omitempty"`
	GoVersion string `json:"go"`
}

func thisHost() Host {
	h := Host{OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), GoVersion: runtime.Version()}
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		h.CPUModel = cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		h.Memory = int64(memory.Total)
	}
	if platform, _, version, err := host.PlatformInformation(); err == nil {
		h.Release = strings.TrimSpace(platform + " " + version)
	}
	return h
}

func (h Host) describe() string {
	text := plural(h.CPUs, "core")
	if h.CPUModel != "" {
		text += " of " + h.CPUModel
	}
	if h.Memory > 0 {
		text += ", " + byteCount(h.Memory) + " of memory"
	}
	return strings.TrimSpace(fmt.Sprintf("%s, %s/%s %s", text, h.OS, h.Arch, h.Release))
}
