package spillway

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
)

// Report is what [Check] or [Repair] found.
type Report = engine.Report

// Check verifies a data directory that no broker is using, and changes nothing.
// Damage is in the report; an error means that the check could not be made.
func Check(ctx context.Context, dir string) (*Report, error) {
	from, err := openExisting(dir)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	return engine.Check(ctx, from)
}

// Repair is [Check], and also makes into, which must be new or empty, a data
// directory of all that can be read. If it fails, it leaves nothing behind.
func Repair(ctx context.Context, dir, into string) (report *Report, err error) {
	from, err := openExisting(dir)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	err = fillDir(into, func(to disk.FS) (err error) {
		report, err = engine.Repair(ctx, from, to)
		return err
	})
	return report, err
}

// openExisting leaves no trace if path is not a data directory.
func openExisting(path string) (*disk.Dir, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return engine.IsDataFile(e.Name()) }) {
		return nil, fmt.Errorf("%s is not a data directory: it has no manifest, journal or spill file", path)
	}
	return disk.OpenDir(path)
}
