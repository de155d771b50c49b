//go:build interop

package admin_test

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/spillway-mq/spillway"
)

func TestPromtoolFindsNothing(t *testing.T) {
	b := start(t, spillway.Config{DataDir: t.TempDir()})
	b.do("POST messages?name="+url.QueryEscape(`a"}\é`), "x").expect(200)
	leader, _ := startCluster(t)
	for _, probe := range []site{b.probe, leader.probe} {
		check := exec.CommandContext(b.ctx, "promtool", "check", "metrics")
		check.Stdin = strings.NewReader(probe.get("/metrics").expect(200).body)
		if out, err := check.CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("promtool, which make interop installs: %v\n%s", err, out)
		}
	}
}
