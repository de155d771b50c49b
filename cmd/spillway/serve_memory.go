package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spillway-mq/spillway"
)

// runtimeAllowance is what the Go runtime may use beyond the memory limit
// before it collects garbage harder.
const runtimeAllowance = 16 << 20

// returnIdleMemory gives the system what a burst has left behind, until ctx
// ends. An idle Go program would keep that for minutes. It is not part of the
// broker, since a collection is the business of whoever owns the process.
func returnIdleMemory(ctx context.Context, broker *spillway.Broker) {
	const (
		interval = 2 * time.Second
		busyCPU  = interval / 50
		worthIt  = 4 << 20
	)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var leastSlack int64
	var cpu, cpuAtLook time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		before := cpu
		if cpu = cpuTime(); cpu-before > busyCPU || cpu-cpuAtLook < busyCPU {
			continue // still at work, or nothing has happened
		}
		if slack := memorySlack(broker); slack < leastSlack+worthIt {
			leastSlack = min(leastSlack, slack)
		} else {
			runtime.GC() // buffer pools take two collections to empty
			debug.FreeOSMemory()
			leastSlack = memorySlack(broker)
		}
		cpuAtLook = cpuTime()
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// memorySlack returns how much more the runtime holds than the broker accounts
// for.
func memorySlack(broker *spillway.Broker) int64 {
	stats := broker.Stats()
	var held runtime.MemStats
	runtime.ReadMemStats(&held)
	return int64(held.Sys-held.HeapReleased) - stats.MemoryUsed
}
