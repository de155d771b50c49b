package main

import (
	"os"
	"path/filepath"
	"testing"
)

// serveFrom restarts the broker on another directory.
func (sh *shell) serveFrom(dir string) {
	sh.Helper()
	data := filepath.Join(sh.dir, defaultDataDir)
	sh.ok(os.RemoveAll(data))
	sh.ok(os.Rename(filepath.Join(sh.dir, dir), data))
	sh.serve()
}

func TestBackupIsADirectoryToServe(t *testing.T) {
	sh, lines := newShell(t), numberedLines(100_000)
	sh.run(lines, "send", "orders")
	sh.run("", "backup", "copy")
	sh.fails(sh.start(nil, nil, "backup", "copy"), exitFailure, "copy is not empty")
	sh.run("", "send", "orders", "too late")
	sh.killBroker()
	sh.serveFrom("copy")
	sh.drain(lines)
}
