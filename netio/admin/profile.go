package admin

import (
	"cmp"
	"fmt"
	"io"
	"runtime/pprof"
	"runtime/trace"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const maxProfileSeconds = 300

// profile answers as net/http/pprof does, whose import would put these paths,
// with no login, on a host's http.DefaultServeMux.
func (q *request) profile(name string) error {
	q.query = q.http.URL.Query()
	seconds, badSeconds := q.number("seconds", 30, 1, maxProfileSeconds)
	debug, badDebug := q.number("debug", 0, 0, 2)
	if err := cmp.Or(q.access.CheckAdmin("read profiles"), badSeconds, badDebug); err != nil {
		return err
	}
	q.w.Header().Set("Content-Type", "application/octet-stream")
	if name == "" || debug > 0 {
		q.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	}
	switch p := pprof.Lookup(name); {
	case name == "profile":
		return q.record(seconds, pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		return q.record(seconds, trace.Start, trace.Stop)
	case p != nil:
		_ = p.WriteTo(q.w, debug) // the client has left
	case name == "":
		list := "profile\ntrace\n"
		for _, p := range pprof.Profiles() {
			list += fmt.Sprintln(p.Name())
		}
		_, _ = io.WriteString(q.w, list)
	default:
		return codec.Errorf(codec.CodeNotFound, "there is no profile named %.40q", name)
	}
	return nil
}

func (q *request) record(seconds int, start func(io.Writer) error, stop func()) error {
	duration := time.Duration(seconds) * time.Second
	allowTime(q.w, duration)
	if err := start(q.w); err != nil {
		return codec.Errorf(codec.CodeInUse, "%v", err)
	}
	defer stop()
	select {
	case <-time.After(duration):
	case <-q.http.Context().Done():
	case <-q.server.ended.Done():
	}
	return nil
}
