package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

const usualPage = 100

// routes are those that the admin API has below a tenant, and each function below its TENON_URL.
func (e *Engine) routes() map[string]store.Handler {
	const run = "/workflows/{name}/runs/{id}"
	routes := map[string]store.Handler{
		"GET /runs":                   e.list,
		"POST /workflows/{name}/runs": e.serveStart,
		"GET " + run:                  e.get,
		"POST " + run + "/events":     e.serveSend,
		"POST " + run + "/cancel":     e.serveCancel,
		"POST " + run + "/retry":      e.serveRetry,
	}
	for pattern, handle := range routes {
		routes[pattern] = e.countingRefusals(handle)
	}
	return routes
}

func (e *Engine) countingRefusals(handle store.Handler) store.Handler {
	return func(w http.ResponseWriter, r *http.Request, owner store.Tenant) error {
		err := handle(w, r, owner)
		if err == nil {
			return nil
		}
		if t := e.served(owner); t != nil {
			store.CountRefusal(t, err)
		}
		return err
	}
}

// Routes returns a part of the admin API, by ServeMux pattern.
func (e *Engine) Routes() map[string]store.Handler {
	const tenant = " /api/tenants/{tenant}"
	routes := map[string]store.Handler{"GET" + tenant + specfile.RunsRoute: e.export}
	for pattern, handle := range e.routes() {
		routes[strings.Replace(pattern, " ", tenant, 1)] = handle
	}
	return routes
}

// refOf returns the run that a request's path names. A version or an alias after the function's name makes no difference.
func refOf(r *http.Request) store.RunRef {
	function, _, _ := strings.Cut(r.PathValue("name"), ":")
	return store.RunRef{Function: function, ID: r.PathValue("id")}
}

// readBody returns a request's body as JSON, or nil if it has none.
func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case err != nil:
		return nil, wire.Problemf(http.StatusBadRequest, "the body did not arrive whole")
	case len(body) > maxBody:
		return nil, checkValue("body", body)
	case len(body) == 0:
		return nil, nil
	case !utf8.Valid(body):
		return nil, wire.Problemf(http.StatusBadRequest, "the body is not UTF-8; send JSON")
	}
	return body, nil
}

// decode reads a request's body, if it has one. A field that there is not may be a misspelt one, and so is refused.
func decode(r *http.Request, into any) error {
	body, err := readBody(r)
	if body == nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if err == nil && decoder.InputOffset() < int64(len(body)) {
		err = errors.New("something follows its end")
	}
	if err != nil {
		return wire.Invalid("", "the body is not the JSON that this route takes: %.300v", err)
	}
	return nil
}

// respond answers with a value, unless there is an error.
func respond(w http.ResponseWriter, status int, value any, err error) error {
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(encode(value)) // if the client has gone, there is nobody to tell
	return nil
}

func (e *Engine) serveStart(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	wait, err := reply.Switch(r, "wait")
	if err != nil {
		return err
	}
	s := start{name: r.PathValue("name")}
	if err := decode(r, &s.RunRequest); err != nil {
		return err
	}
	s.ID = cmp.Or(s.ID, newKey())
	begin := func() (store.Run, error) { return e.start(r.Context(), t, s) }
	var run store.Run
	if wait {
		run, err = e.await(r.Context(), t, store.RunRef{Function: refOf(r).Function, ID: s.ID}, begin)
	} else {
		run, err = begin()
	}
	return respond(w, http.StatusOK, resultOf(run), err)
}

func (e *Engine) get(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	ctx, ref := r.Context(), refOf(r)
	wait, err := reply.Switch(r, "wait")
	if err == nil && wait {
		_, err = e.await(ctx, t, ref, func() (store.Run, error) { return e.opts.Store.FindRun(ctx, t, ref) })
	}
	if err != nil {
		return err
	}
	_, shown, err := e.whole(ctx, t, ref)
	return respond(w, http.StatusOK, shown, err)
}

func (e *Engine) serveSend(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	var event wire.RunEvent
	if err := decode(r, &event); err != nil {
		return err
	}
	run, err := e.send(r.Context(), t, refOf(r), event)
	return respond(w, http.StatusOK, resultOf(run), err)
}

func (e *Engine) serveCancel(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	run, err := e.cancel(r.Context(), t, refOf(r))
	return respond(w, http.StatusOK, resultOf(run), err)
}

func (e *Engine) serveRetry(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	live, err := reply.Switch(r, "live")
	if err != nil {
		return err
	}
	run, err := e.retry(r.Context(), t, refOf(r), live)
	return respond(w, http.StatusOK, resultOf(run), err)
}

func (e *Engine) list(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	limit, err := reply.Limit(r, usualPage)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	filter := store.RunFilter{Function: query.Get("workflow"), State: wire.RunState(query.Get("state")), Before: query.Get("cursor")}
	if filter.State != "" && !isState(filter.State) {
		return wire.BadParameter("state", "state is %.30q; choose running, waiting, succeeded, failed or cancelled", filter.State)
	}
	if filter.Before != "" && !validKey.MatchString(filter.Before) {
		return wire.BadParameter("cursor", "cursor must be that of the page before")
	}
	runs, err := e.opts.Store.Runs(r.Context(), t, filter, limit+1)
	page := wire.Page[wire.Run]{Items: []wire.Run{}}
	if len(runs) > limit {
		runs = runs[:limit]
		page.Cursor = runs[limit-1].Key
	}
	for _, run := range runs {
		page.Items = append(page.Items, summaryOf(run))
	}
	return respond(w, http.StatusOK, page, err)
}
