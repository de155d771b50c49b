package admin

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// progressInterval is how often a slow recovery is logged.
const progressInterval = 2 * time.Second

// What a broker's health may be.
const (
	statusOK           = "ok"
	statusRecovering   = "recovering"
	statusStopping     = "stopping"
	statusDiskFull     = "disk_full"
	statusStorageFault = "storage_fault"
)

type health struct {
	Status    string `json:"status"`
	Detail    string `json:"detail,omitempty"`
	*standing        // nil for a single node
}

func (s *Server) health() health {
	t := s.tenure.Load()
	if s.stopping.Load() {
		return health{Status: statusStopping, Detail: errStopping.Reason}
	} else if t == nil {
		return health{Status: statusRecovering, Detail: s.progress()}
	}
	h := health{Status: statusOK, standing: standingOf(t.engine)}
	switch storage := t.engine.Storage(); {
	case storage.Full:
		h.Status, h.Detail = statusDiskFull, storage.Cause
	case storage.Failed:
		h.Status, h.Detail = statusStorageFault, storage.Cause
	}
	return h
}

// serveHealth fails neither check for a disk's sake. A restart frees no space,
// and a broker that is not ready is cut off from the consumers that could.
func (s *Server) serveHealth(w http.ResponseWriter, readiness, onlyLeader bool) {
	h, status := s.health(), http.StatusOK
	if readiness && (h.Status == statusRecovering || h.Status == statusStopping || !h.ready(onlyLeader)) {
		status = http.StatusServiceUnavailable
	}
	writeJSON(w, status, h)
}

// recovery is how far the engine has come.
type recovery struct {
	mu       sync.Mutex
	step     string
	replayed uint64
	reporter *time.Timer // nil once it is over
}

// Recovering is part of [engine.Observer].
func (r *recovery) Recovering(step string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.step = step
}

// Replayed is part of [engine.Observer].
func (r *recovery) Replayed(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replayed += uint64(bytes)
}

func (s *Server) progress() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("%s; %s of the journal read in %v", s.step, humanize.IBytes(s.replayed), time.Since(s.started).Round(time.Millisecond))
}

func (s *Server) watchRecovery() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.step = "opening the data directory"
	s.reporter = time.AfterFunc(progressInterval, func() {
		progress := s.progress()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.reporter != nil {
			s.cfg.Logger.Info("still recovering", "progress", progress)
			s.reporter.Reset(progressInterval)
		}
	})
}

func (r *recovery) endRecovery() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reporter != nil {
		r.reporter.Stop()
		r.reporter = nil
	}
}
