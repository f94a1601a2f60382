package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// mostReports bounds those of one request.
const mostReports = 32

// An asker is the instance that a request to TENON_URL is from.
type asker struct {
	tenant *tenant.Tenant
	name   string // its function's, perhaps with a version
	// leaving says that the tenant, or this router, is about to stop running anything.
	leaving bool
}

type askerKey struct{}

func askerOf(r *http.Request) asker { return r.Context().Value(askerKey{}).(asker) }

// ServeFunction answers a request to TENON_URL. It is router.Options.Workflows.
func (e *Engine) ServeFunction(w http.ResponseWriter, r *http.Request, t *tenant.Tenant, caller invoke.Caller, leaving bool) {
	ctx := context.WithValue(r.Context(), askerKey{}, asker{t, caller.Function, leaving})
	http.StripPrefix(caller.Base, e.gateway).ServeHTTP(w, r.WithContext(ctx))
}

func (e *Engine) newGateway() *http.ServeMux {
	routes := e.routes()
	routes["POST /runs"] = e.countingRefusals(e.startOwn)
	routes["POST /runs/report"] = e.serveReport
	routes["POST /runs/reports"] = e.serveReports
	mux := http.NewServeMux()
	for pattern, handle := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r, store.Of(askerOf(r).tenant)); err != nil {
				reply.Problem(w, store.Problem(err))
			}
		})
	}
	return mux
}

// startOwn starts a run for a workflow that has been called as any function is. The body is the input.
// Anyone may have made that call, so the answer tells nothing of a run that had the id before.
func (e *Engine) startOwn(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	input, err := readBody(r)
	if err != nil {
		return err
	}
	if input != nil && !json.Valid(input) {
		return wire.Problemf(http.StatusBadRequest, "the body is the workflow's input, and is not JSON")
	}
	// The id of an async call has a slash.
	id := strings.Replace(r.URL.Query().Get("id"), "asyncinv/", "async-", 1)
	run, err := e.start(r.Context(), t, start{RunRequest: wire.RunRequest{ID: id, Input: input}, name: askerOf(r).name, outside: true})
	return respond(w, http.StatusAccepted, map[string]string{"id": run.ID, "workflow": run.Function}, err)
}

func (e *Engine) serveReport(w http.ResponseWriter, r *http.Request, owner store.Tenant) error {
	body, err := readBody(r)
	if err != nil {
		return err
	}
	var said report
	if err := json.Unmarshal(body, &said); err != nil {
		return wire.Invalid("", "the report cannot be read: %.300v", err)
	}
	answered, err := e.hear(r, owner, said, len(body))
	return respond(w, http.StatusOK, answered, err)
}

// serveReports takes the reports of several runs at once, which share a request and as a rule a commit.
func (e *Engine) serveReports(w http.ResponseWriter, r *http.Request, owner store.Tenant) error {
	body, err := readBody(r)
	if err != nil {
		return err
	}
	var said []report
	if err := json.Unmarshal(body, &said); err != nil {
		return wire.Invalid("", "the reports cannot be read: %.300v", err)
	} else if len(said) > mostReports {
		return wire.Invalid("", "a request may have %d reports; send the others in another", mostReports)
	}
	answers := make([]answer, len(said))
	var hearing errgroup.Group
	for i := range said {
		hearing.Go(func() (err error) {
			answers[i], err = e.hear(r, owner, said[i], len(body)/len(said))
			return err
		})
	}
	return respond(w, http.StatusOK, answers, hearing.Wait())
}

func (e *Engine) hear(r *http.Request, owner store.Tenant, said report, size int) (answer, error) {
	from := askerOf(r)
	function, _, _ := strings.Cut(from.name, ":")
	var answered answer
	// A step's work is done, so it is recorded even if its instance has hung up.
	_, err := e.change(context.WithoutCancel(r.Context()), owner, parseClaim(function, said.Claim), size, func(j journal) error {
		answered = j.hear(said, from.leaving)
		return nil
	})
	if errors.Is(err, store.ErrClaimLost) {
		return answer{Stop: true}, nil
	}
	return answered, err
}
