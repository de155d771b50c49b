package peers

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// clusterSize is how many nodes each cluster has.
const clusterSize = 3

// Cluster is the running nodes of one broker. Clusters have no TLS and no login.
type Cluster []*Peer

// Stop kills every node.
func (c Cluster) Stop() {
	for _, p := range c {
		p.Stop()
	}
}

// newCluster returns nodes that are yet to start. Each has a free Address, and
// a free one in Other for each name. All are chosen at once, so that none repeats.
func newCluster(other ...string) (Cluster, error) {
	free, err := freeAddresses(clusterSize * (1 + len(other)))
	if err != nil {
		return nil, err
	}
	var c Cluster
	for range clusterSize {
		p := &Peer{Address: free[0], Other: map[string]string{}}
		for i, name := range other {
			p.Other[name] = free[1+i]
		}
		c, free = append(c, p), free[1+len(other):]
	}
	return c, nil
}

// start launches the nodes side by side, since none is ready without the others.
// Each gets its number, from 1, and a directory under dir. If one fails, all are stopped.
func (c Cluster) start(dir string, launch func(p *Peer, node int, dir string) error) error {
	errs := make([]error, len(c))
	var all sync.WaitGroup
	for i, p := range c {
		all.Go(func() {
			own := filepath.Join(dir, strconv.Itoa(i+1))
			if errs[i] = os.Mkdir(own, 0o700); errs[i] == nil {
				errs[i] = launch(p, i+1, own)
			}
		})
	}
	all.Wait()
	err := errors.Join(errs...)
	if err != nil {
		c.Stop()
	}
	return err
}
