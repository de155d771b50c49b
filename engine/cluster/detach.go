package cluster

import (
	"context"
	"errors"
	"math"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/engine/disk"
)

// Detach turns a stopped node's directory into that of a single node, with all
// that its log holds, committed or not.
func Detach(dir disk.FS) error {
	if err := finishInstall(dir); err != nil {
		return err
	}
	d := new(detacher)
	e, err := engine.Open(engine.Config{FS: dir, Cluster: d})
	if err != nil {
		return err
	}
	return errors.Join(d.detach(), e.Close())
}

// detacher is the [engine.Cluster] of a node that is leaving it.
type detacher struct {
	log  *log
	left bool // the log's applying lock guards it
}

func (d *detacher) detach() error {
	l := d.log
	for own := l.current(); own.Applied < l.whole; own = l.current() {
		entries, err := l.storage.Entries(own.Applied+1, l.whole+1, math.MaxInt64)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := l.apply(e, false, own.Members); err != nil {
				return err
			}
		}
	}
	l.applying.Lock()
	d.left = true
	l.applying.Unlock()
	return l.replica.Checkpoint()
}

func (d *detacher) OpenLog(r *engine.Replica) (_ engine.Log, err error) {
	if r.State() == nil {
		return nil, errors.New("the data directory belongs to no cluster")
	}
	d.log, err = openLog(r, 0, 0, func() {})
	return d.log, err
}

func (d *detacher) State() ([]byte, error) {
	state, err := d.log.checkpointState()
	if d.left {
		state = nil
	}
	return state, err
}

func (*detacher) Leased() bool                                      { return false }
func (*detacher) Status() codec.ClusterStatus                       { return codec.ClusterStatus{} }
func (*detacher) Change(context.Context, codec.ClusterChange) error { return errors.ErrUnsupported }
