package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this test binary on PATH as "spillway".
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"spillway": main}) }
