package spillway

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	embedded "github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// InProcess is an Opener that embeds a broker in this process, with a temporary
// directory that Close removes.
func InProcess(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	dir, info, err := newDataDir(spec)
	if err != nil {
		return nil, err
	}
	b, err := embedded.Start(embedded.Config{DataDir: dir, MemoryLimit: spec.MemoryLimit})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	info.Settings = append(info.Settings, "embedded, with no socket; the generator's CPU and RSS include the broker's")
	stop := func() error { return errors.Join(b.Close(), os.RemoveAll(dir)) }
	return open(ctx, spec, site{dial: b.Connect, stop: stop, info: info})
}

// newDataDir makes a temporary directory, and says what a report should about it.
func newDataDir(spec driver.Spec) (dir string, info driver.Info, err error) {
	if dir, err = os.MkdirTemp("", "spillway-load-"); err != nil {
		return "", info, err
	}
	info.Settings = []string{"its data in a temporary directory"}

	const tmpfsMagic = 0x01021994 // Linux; no macOS file system has this type
	var fs unix.Statfs_t
	if spec.Durability != driver.Transient && unix.Statfs(dir, &fs) == nil && fs.Type == tmpfsMagic {
		info.Shortfalls = []string{os.TempDir() + " is in memory, where a sync costs nothing: set TMPDIR to a directory on disk"}
	}
	return dir, info, nil
}
