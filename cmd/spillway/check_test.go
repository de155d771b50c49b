package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestCheckNamesDamageAndRepairSalvagesTheRest(t *testing.T) {
	sh := newShell(t)
	for _, body := range []string{"first", "doomed", "last"} {
		sh.run("", "send", "orders", body)
	}
	check := func(args ...string) *child {
		return sh.start(nil, nil, append([]string{"check", defaultDataDir}, args...)...)
	}
	expect := func(c *child, pattern string) {
		t.Helper()
		if !regexp.MustCompile(pattern).Match(c.stdout.Bytes()) {
			t.Fatalf("%v printed %q, want %q", c.Args, &c.stdout, pattern)
		}
	}
	damage := func(name, text string) {
		path := filepath.Join(sh.dir, defaultDataDir, name)
		b, err := os.ReadFile(path)
		sh.ok(err)
		b[bytes.Index(b, []byte(text))]++
		sh.ok(os.WriteFile(path, b, 0o600))
	}
	sh.fails(check(), exitFailure, "in use")
	sh.fails(sh.start(nil, nil, "check", "nowhere"), exitFailure, "no such file")
	sh.fails(sh.start(nil, nil, "check", "."), exitFailure, "not a data directory")
	sh.killBroker()
	c := check()
	sh.succeeds(c)
	expect(c, `queue://orders +3 +0\nNo damage`)

	damage("manifest-b", "SPW")
	c = check()
	sh.fails(c, exitFailure, "a broker will start on it")
	expect(c, `manifest-b is damaged at offset 0: .*a start mends it`)

	damage("journal-0000000000000001", "doomed")
	c = check()
	sh.fails(c, exitFailure, "--repair COPY")
	expect(c, `journal-0000000000000001 is damaged at offset \d+: .*queue://orders loses 1\n`)
	sh.fails(sh.start(nil, nil, "serve", "--listen", sh.url), exitFailure, `run "spillway check ./spillway-data"`)
	sh.fails(check("--repair", defaultDataDir), exitFailure, "not empty")
	c = check("--repair", "copy")
	sh.succeeds(c)
	expect(c, `queue://orders +2 +1\n`)
	sh.serveFrom("copy")
	sh.drain("first\nlast\n")
}
