package netio

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
)

const (
	readBufferSize = 256 << 10
	// wakeRounds is how often a loop serves its woken sockets before it must
	// look at the network again.
	wakeRounds = 8
)

// loop is one gnet event loop. It is a gnet client, to which the server hands
// accepted sockets: gnet's own acceptor stops for good when descriptors run
// out, and deletes whatever it finds at a unix socket's path.
type loop struct {
	gnet.BuiltinEventEngine
	client  *gnet.Client
	events  gnet.EventLoop // set by the first OnOpen, so before any wake
	sockets atomic.Int32
	iovecs  [256][]byte
	scratch []byte // for the input of detached sockets

	woken     WakeList[*socket]
	scheduled atomic.Bool // whether a call to Run is on its way

	life    sync.RWMutex // keeps wakes away from a closed eventfd
	stopped bool
}

// gnetDefaults guards gnet's process-wide logger, which NewClient replaces.
var gnetDefaults sync.Mutex

func startLoop(log *slog.Logger) (*loop, error) {
	gnetDefaults.Lock()
	defer gnetDefaults.Unlock()
	defer logging.SetDefaultLoggerAndFlusher(logging.GetDefaultLogger(), logging.GetDefaultFlusher())
	l := new(loop)
	var err error
	// TCPDelay only has gnet leave the option as package net has set it: no
	// delay. If gnet set it, it would leak the descriptor whenever that failed.
	l.client, err = gnet.NewClient(l, gnet.WithLogger(gnetLogger{log}), gnet.WithReadBufferCap(readBufferSize),
		gnet.WithTCPNoDelay(gnet.TCPDelay))
	if err != nil {
		return nil, err
	}
	return l, l.client.Start()
}

// stop closes the sockets that are left.
func (l *loop) stop() error {
	l.life.Lock()
	l.stopped = true
	l.life.Unlock()
	return l.client.Stop()
}

func (l *loop) OnOpen(gc gnet.Conn) ([]byte, gnet.Action) {
	if l.events == nil {
		l.events = gc.EventLoop()
	}
	gc.Context().(*socket).open(gc)
	return nil, gnet.None
}

func (l *loop) OnTraffic(gc gnet.Conn) gnet.Action {
	s := gc.Context().(*socket)
	data, _ := gc.Next(-1) // all of it, so gnet never buffers
	s.conn.receive(data)
	s.step()
	return gnet.None
}

func (l *loop) OnClose(gc gnet.Conn, cause error) gnet.Action {
	gc.Context().(*socket).onClose(cause)
	return gnet.None
}

// wake has the loop step s after the reads of its current turn, so that one
// write carries what all of them produced.
func (l *loop) wake(s *socket) {
	if l.woken.Add(&s.Wakeable) && !l.scheduled.Swap(true) {
		l.schedule()
	}
}

func (l *loop) schedule() {
	l.life.RLock()
	defer l.life.RUnlock()
	if !l.stopped {
		_ = l.events.Execute(context.Background(), l) // fails only once stopped
	}
}

// Run steps the woken sockets, on the loop.
func (l *loop) Run(context.Context) error {
	for range wakeRounds {
		l.woken.Drain((*socket).step)
		if l.woken.Empty() {
			l.scheduled.Store(false)
			if l.woken.Empty() || l.scheduled.Swap(true) {
				return nil
			}
		}
	}
	// gnet runs a task that a task has queued before it polls again.
	go l.schedule()
	return nil
}

// gnetLogger passes gnet's errors on and drops its chatter.
type gnetLogger struct{ log *slog.Logger }

func (gnetLogger) Debugf(string, ...any) {}
func (gnetLogger) Infof(string, ...any)  {}
func (gnetLogger) Warnf(string, ...any)  {}
func (g gnetLogger) Errorf(format string, args ...any) {
	g.log.Error("event loop failed", "error", fmt.Sprintf(format, args...))
}
func (g gnetLogger) Fatalf(format string, args ...any) { g.Errorf(format, args...) }
