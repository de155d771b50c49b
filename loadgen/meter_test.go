package loadgen

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

func TestAMeterAddsUpItsProcessesOrTellsNothing(t *testing.T) {
	child := exec.Command("sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	ours, both := newMeter(os.Getpid()), newMeter(child.Process.Pid, os.Getpid())
	own, _ := ours.rss()
	if both.sample(); both.startCPU < ours.startCPU || both.usage.PeakRSS < own*9/10 {
		t.Errorf("two processes use %+v, and one of them %d bytes", both, own)
	}
	_, _ = child.Process.Kill(), child.Wait()
	if both.stop(); both.result() != nil {
		t.Errorf("with one process gone, it tells %+v", both.result())
	}
}

func TestATargetTakesSeveralProcesses(t *testing.T) {
	got, err := parseTarget("kafka://localhost?pid=7,8,9", "")
	if err != nil || !slices.Equal(got.pids, []int{7, 8, 9}) || got.URL() != "kafka://localhost?pid=7,8,9" {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range []string{"7,7", "7,", "7,0", ""} {
		if _, err := parseTarget("kafka://localhost?pid="+bad, ""); err == nil {
			t.Errorf("it took pid=%s", bad)
		}
	}
}
