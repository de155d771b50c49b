package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/netio/admin/dashboard"
)

// endpoint returns what to answer in JSON, or nil if it has answered by itself.
type endpoint struct {
	serve      func(*request) (any, error)
	parameters string
}

// endpoints is by path and method. An http.ServeMux would answer in plain text,
// and redirect to paths that lack a host's prefix.
var endpoints = map[string]map[string]endpoint{
	"/api/v1/overview":     {"GET": {(*request).overview, ""}},
	"/api/v1/destinations": {"GET": {(*request).destinations, "filter kind sort order offset limit"}},
	"/api/v1/destination":  {"GET": {(*request).destination, "name"}, "DELETE": {(*request).delete, "name"}},
	"/api/v1/connections":  {"GET": {(*request).connections, "offset limit"}},
	"/api/v1/messages":     {"GET": {(*request).browse, "name selector offset limit"}, "POST": {(*request).send, "name"}},
	"/api/v1/body":         {"GET": {(*request).body, "name id"}},
	"/api/v1/purge":        {"POST": {(*request).purge, "name"}},
	"/api/v1/requeue":      {"POST": {(*request).requeue, "name selector"}},
	"/api/v1/subscription": {"DELETE": {(*request).unsubscribe, "subscription client_id user"}},
	"/metrics":             {"GET": {(*request).scrape, ""}},
}

var (
	files          = dashboard.Handler()
	errStopping    = codec.Errorf(codec.CodeShutdown, "the broker is shutting down")
	errSteppedDown = codec.Errorf(codec.CodeNotLeader, "the node has just changed its role; nothing was done")
)

// Handler serves everything, to those who log in.
func (s *Server) Handler() http.Handler { return s.handler(false) }

// ProbeHandler serves only health and metrics, to anyone.
func (s *Server) ProbeHandler() http.Handler { return s.handler(true) }

func (s *Server) handler(probe bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if p := recover(); p != nil {
				s.cfg.Logger.Error("an HTTP request has panicked", "panic", p, "stack", string(debug.Stack()))
				panic(http.ErrAbortHandler)
			}
		}()
		setSafetyHeaders(w.Header())
		allowTime(w, requestTimeout)
		path := "/" + strings.TrimPrefix(r.URL.Path, "/") // http.StripPrefix may have taken the slash
		if path == "/healthz" || path == "/readyz" {
			s.serveHealth(w, path == "/readyz", r.URL.Query().Has("leader"))
		} else if err := s.route(w, r, path, probe); err != nil {
			writeError(w, r, err)
			discardBody(w, r)
		}
	})
}

// discardBody briefly lets a refused client finish sending. Closing on unread
// bytes would reset the connection, and the client would never see the reason.
func discardBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		allowTime(w, time.Second)
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// allowTime bounds the reading of a request by work, and gives its answer longer.
func allowTime(w http.ResponseWriter, work time.Duration) {
	control := http.NewResponseController(w) // a host's writer may have no deadlines
	_ = control.SetReadDeadline(time.Now().Add(work + time.Second))
	_ = control.SetWriteDeadline(time.Now().Add(work + requestTimeout))
}

func (s *Server) route(w http.ResponseWriter, r *http.Request, path string, probe bool) (err error) {
	methods := endpoints[path]
	profile, isProfile := strings.CutPrefix(path, "/debug/pprof/")
	isFile := methods == nil && !isProfile && !strings.HasPrefix(path, "/api/")
	if err = s.checkHost(r); err == nil && !isFile { // a link may lead to the dashboard
		err = checkOrigin(r)
	}
	t := s.tenure.Load()
	switch {
	case err != nil:
		return err
	case probe && path != "/metrics":
		return codec.Errorf(codec.CodeNotFound, "this listener has only /healthz, /readyz and /metrics")
	case s.stopping.Load():
		return errStopping
	case t == nil:
		return codec.Errorf(codec.CodeShutdown, "the broker is still recovering")
	}

	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	defer context.AfterFunc(s.ended, cancel)()
	defer context.AfterFunc(t.over, cancel)()
	q := &request{server: s, tenure: t, ctx: ctx, w: w, http: r, woken: make(chan struct{}, 1)}
	if !probe {
		if q.access, err = logIn(ctx, t.engine, r); err != nil {
			return cmp.Or(q.interruption(), err)
		}
	}
	switch {
	case isFile:
		files.ServeHTTP(w, r)
		return nil
	case isProfile && s.cfg.Pprof:
		return q.profile(profile)
	case methods == nil:
		return codec.Errorf(codec.CodeNotFound, "there is nothing at %.80q", path)
	case t.engine.Following() && path != "/api/v1/overview" && path != "/metrics":
		refusal, _ := t.engine.DenyFollower("http", "https")
		return refusal
	}
	return q.call(methods)
}

func (q *request) call(methods map[string]endpoint) (err error) {
	to, ok := methods[q.http.Method]
	if !ok {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		q.w.Header().Set("Allow", allowed)
		writeJSON(q.w, http.StatusMethodNotAllowed, failureOf(codec.Errorf(codec.CodeProtocol, "this path takes only %s", allowed)))
		return nil
	}
	// A selector that is misspelt or badly encoded must not come to mean every message.
	if q.query, err = url.ParseQuery(q.http.URL.RawQuery); err != nil {
		return codec.Errorf(codec.CodeProtocol, "the query is not URL-encoded: %v", err)
	}
	for key, values := range q.query {
		if !slices.Contains(strings.Fields(to.parameters), key) || len(values) > 1 {
			return codec.Errorf(codec.CodeProtocol, "the parameter %.40q is unknown or repeated; this request takes [%s]", key, to.parameters)
		}
	}
	slots := q.server.changing
	if q.http.Method == http.MethodGet {
		slots = q.server.reading
	} else if q.http.ContentLength != 0 && !strings.HasSuffix(q.http.URL.Path, "messages") {
		return codec.Errorf(codec.CodeProtocol, "this request takes no body; its parameters go in the query")
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-q.ctx.Done():
		return cmp.Or[error](q.interruption(), codec.Errorf(codec.CodeLimit, "the broker is busy with %d other requests", cap(slots)))
	}
	defer q.unreserve()
	answer, err := to.serve(q)
	if slots == q.server.changing {
		q.census.expire()
	}
	if err == nil && answer != nil {
		writeJSON(q.w, http.StatusOK, answer)
	}
	return err
}

func writeJSON(w http.ResponseWriter, status int, answer any) {
	var body bytes.Buffer
	_ = json.NewEncoder(&body).Encode(answer) // every answer has a JSON form
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(body.Len())) // so that a flush completes it
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the client has left
}

func failureOf(err *codec.Error) any {
	failure := map[string]any{"code": err.Code, "reason": err.Reason}
	if err.Leader != "" {
		failure["leader"] = err.Leader
	}
	return map[string]any{"error": failure}
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	failure, status := codec.AsError(err), http.StatusInternalServerError
	switch failure.Code {
	case codec.CodeProtocol, codec.CodeDestination, codec.CodeInvalidMessage, codec.CodeSelector:
		status = http.StatusBadRequest
	case codec.CodeLogin:
		status = http.StatusUnauthorized
		// A browser would hold the dashboard's request behind a prompt, as if the broker were silent.
		if r.Header.Get("X-Requested-With") == "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="Spillway", charset="UTF-8"`)
		}
	case codec.CodeDenied:
		status = http.StatusForbidden
	case codec.CodeNotFound:
		status = http.StatusNotFound
	case codec.CodeInUse:
		status = http.StatusConflict
	case codec.CodeTooLarge:
		status = http.StatusRequestEntityTooLarge
	case codec.CodeLimit, codec.CodeFull, codec.CodeTimeout, codec.CodeShutdown, codec.CodeRolledBack, codec.CodeNotLeader:
		status = http.StatusServiceUnavailable
	case codeUnconfirmed:
		status = http.StatusGatewayTimeout
	case codec.CodeStorage:
		status = http.StatusInsufficientStorage
	}
	writeJSON(w, status, failureOf(failure))
}
