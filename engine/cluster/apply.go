package cluster

import (
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"
)

// applier is the line of committed entries. Raft bounds its size.
type applier struct {
	mu    sync.Mutex
	jobs  []applyJob
	woken chan struct{}
}

type applyJob struct {
	entries    []committed
	responses  []*pb.Message
	leaderTerm uint64
}

type committed struct {
	*pb.Entry
	members []member // after it
}

func (a *applier) add(job applyJob) {
	a.mu.Lock()
	a.jobs = append(a.jobs, job)
	a.mu.Unlock()
	signal(a.woken)
}

func (a *applier) take() (jobs []applyJob) {
	a.mu.Lock()
	defer a.mu.Unlock()
	jobs, a.jobs = a.jobs, nil
	return jobs
}

// applyAll has its own goroutine, so that a checkpoint or a spill delays no heartbeat.
func (s *session) applyAll() error {
	for {
		select {
		case <-s.over:
			return nil
		case <-s.applier.woken:
		}
		for _, job := range s.applier.take() {
			if err := s.apply(job); err != nil {
				return err
			}
		}
	}
}

func (s *session) apply(job applyJob) error {
	for _, e := range job.entries {
		for s.log.replica.Overfull() && !s.ended() { // the rest waits in the journal
			sleep(s.ctx, tick)
		}
		if s.ended() { // a later leader's entries do not fit an engine that has led
			return nil
		}
		own := e.GetTerm() == job.leaderTerm
		if err := s.log.apply(e.Entry, own, e.members); err != nil {
			return err
		}
		// A leader's first entry follows all that any other has committed.
		if own && s.engine.Following() {
			if err := s.log.lead(); err != nil {
				return err
			}
			s.logger.Info("this node is the leader", "term", job.leaderTerm)
			s.call(s.publishStatus)
		}
	}
	for _, m := range job.responses {
		select {
		case s.inbox <- m:
		case <-s.over:
		}
	}
	return nil
}
