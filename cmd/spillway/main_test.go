package main

import (
	"cmp"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this test binary on PATH as "spillway". No test binds a default port.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"spillway": func() {
		for _, name := range []string{"SPILLWAY_OPENWIRE", "SPILLWAY_STOMP", "SPILLWAY_HTTP"} {
			_ = os.Setenv(name, cmp.Or(os.Getenv(name), "off"))
		}
		main()
	}})
}
