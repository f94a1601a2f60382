package async

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

const usualPage, largestPage = 100, reply.MaxLimit

// Routes returns a part of the admin API, by ServeMux pattern.
func (q *Queue) Routes() map[string]store.Handler {
	const tenant = "/api/tenants/{tenant}"
	return map[string]store.Handler{
		"GET " + tenant + "/async":      q.export,
		"GET " + tenant + "/async/{id}": q.result,

		"DELETE " + tenant + "/async/{id}": q.cancel,

		"GET " + tenant + "/export/calls": q.exportWithCredentials,

		"GET " + tenant + "/dlq":      q.list,
		"GET " + tenant + "/dlq/{id}": q.show,

		"GET " + tenant + "/functions/{name}/awaited-versions": q.listAwaitedVersions,

		"POST " + tenant + "/dlq/redrive": func(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
			return q.change(w, r, t, q.opts.Store.Redrive)
		},
		"POST " + tenant + "/dlq/purge": func(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
			return q.change(w, r, t, q.opts.Store.Purge)
		},
	}
}

func (q *Queue) result(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	result, err := q.Result(r.Context(), t, r.PathValue("id"), true)
	if err == nil {
		reply.JSON(w, http.StatusOK, result)
	}
	return err
}

func (q *Queue) cancel(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	err := q.Cancel(r.Context(), t, r.PathValue("id"))
	if errors.Is(err, store.ErrCallBegun) {
		return wire.Problemf(http.StatusConflict, "%v", err)
	} else if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (q *Queue) list(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	limit, err := reply.Limit(r, usualPage)
	if err != nil {
		return err
	}
	var after store.Call
	if cursor := r.FormValue("cursor"); cursor != "" {
		var ended int64
		_, err := fmt.Sscanf(cursor, "%d-%s", &ended, &after.ID)
		if _, ok := parseID(after.ID); err != nil || !ok {
			return wire.BadParameter("cursor", "cursor must be that of the page before")
		}
		after.Ended = time.UnixMilli(ended)
	}
	calls, err := q.opts.Store.DeadLetters(r.Context(), t, after, limit+1)
	if err != nil {
		return err
	}
	page := wire.Page[wire.DeadLetter]{Items: []wire.DeadLetter{}}
	if len(calls) > limit {
		calls = calls[:limit]
		page.Cursor = fmt.Sprintf("%d-%s", calls[limit-1].Ended.UnixMilli(), calls[limit-1].ID)
	}
	for _, c := range calls {
		page.Items = append(page.Items, deadLetterOf(t, c))
	}
	reply.JSON(w, http.StatusOK, page)
	return nil
}

func (q *Queue) show(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	c, err := q.find(r.Context(), t, r.PathValue("id"))
	if err == nil && c.State != store.Failed {
		reply.Fail(w, http.StatusNotFound, "the call is no dead letter: its state is %s", c.State)
	} else if err == nil {
		reply.JSON(w, http.StatusOK, deadLetterOf(t, c))
	}
	return err
}

// A deadLetterChange redrives or purges dead letters, and returns how many it has found.
type deadLetterChange func(ctx context.Context, t store.Tenant, ids []string) (int, error)

// change applies a change to the dead letters that are named by id, or with all=true to those that there are now.
func (q *Queue) change(w http.ResponseWriter, r *http.Request, t store.Tenant, apply deadLetterChange) error {
	query := r.URL.Query()
	all := query.Get("all") == "true"
	if all == query.Has("id") {
		return wire.BadParameter("id", "give either id or all=true")
	}
	var total int
	var err error
	if all {
		total, err = q.changeAll(r.Context(), t, apply)
	} else {
		total, err = apply(r.Context(), t, storedIDs(query["id"]))
	}
	if err != nil {
		return err
	}
	reply.JSON(w, http.StatusOK, wire.Count{Count: total})
	return nil
}

// storedIDs returns IDs as the store has them. It leaves out those that no call can have.
func storedIDs(given []string) []string {
	var ids []string
	for _, id := range given {
		if stored, ok := parseID(id); ok {
			ids = append(ids, stored)
		}
	}
	return ids
}

// changeAll goes through the dead letters a page at a time. It leaves those that
// have died since it began, or it would redrive a failing call for ever.
func (q *Queue) changeAll(ctx context.Context, t store.Tenant, apply deadLetterChange) (int, error) {
	began, err := q.opts.Store.Now(ctx)
	if err != nil {
		return 0, err
	}
	var total int
	var last store.Call
	for {
		calls, err := q.opts.Store.DeadLetters(ctx, t, last, largestPage)
		if err != nil {
			return total, err
		}
		var ids []string
		for _, c := range calls {
			if !c.Ended.After(began) {
				ids = append(ids, c.ID)
			}
		}
		n, err := apply(ctx, t, ids)
		total += n
		if err != nil || len(ids) < largestPage {
			return total, err
		}
		last = calls[len(calls)-1]
	}
}
