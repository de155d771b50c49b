package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
)

// A snapshot's files have a prefix until they replace the others. A marker says
// how far that has got, so that a start after a crash finishes it.
const (
	incomingPrefix = "incoming-"
	markerRemoving = "install-removing"
	markerRenaming = "install-renaming"
)

// incoming is the part of a directory that has the prefix.
type incoming struct{ disk.FS }

func (d incoming) Create(name string) (disk.File, error) { return d.FS.Create(incomingPrefix + name) }
func (d incoming) Open(name string) (disk.File, error)   { return d.FS.Open(incomingPrefix + name) }
func (d incoming) Remove(name string) error              { return d.FS.Remove(incomingPrefix + name) }
func (d incoming) Path(name string) string               { return d.FS.Path(incomingPrefix + name) }

func (d incoming) Rename(from, to string) error {
	return d.FS.Rename(incomingPrefix+from, incomingPrefix+to)
}

func (d incoming) List() (names []string, err error) {
	all, err := d.FS.List()
	for _, name := range all {
		if name, ok := strings.CutPrefix(name, incomingPrefix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func discardIncoming(dir disk.FS) error {
	names, err := incoming{dir}.List()
	for _, name := range names {
		err = cmp.Or(err, incoming{dir}.Remove(name))
	}
	return err
}

// beginInstall is the step after which the snapshot counts.
func beginInstall(dir disk.FS) error {
	marker, err := dir.Create(markerRemoving)
	if err != nil {
		return err
	}
	return cmp.Or(marker.Close(), dir.Sync())
}

// finishInstall completes an install that has begun, and drops one that has not.
func finishInstall(dir disk.FS) error {
	names, err := dir.List()
	removing := slices.Contains(names, markerRemoving)
	if err != nil || !removing && !slices.Contains(names, markerRenaming) {
		return cmp.Or(err, discardIncoming(dir))
	}
	steps := []func() error{dir.Sync} // the last process may not have got to that
	if removing {
		for _, name := range names {
			if engine.OwnsFile(name) {
				steps = append(steps, func() error { return dir.Remove(name) })
			}
		}
		steps = append(steps, dir.Sync, func() error { return dir.Rename(markerRemoving, markerRenaming) }, dir.Sync)
	}
	for _, name := range names {
		if final, ok := strings.CutPrefix(name, incomingPrefix); ok {
			steps = append(steps, func() error { return dir.Rename(name, final) })
		}
	}
	for _, step := range append(steps, dir.Sync, func() error { return dir.Remove(markerRenaming) }, dir.Sync) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
