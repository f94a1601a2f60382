package async

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/store"
)

// AwaitedVersions returns the versions of a function that its calls were accepted for, if those wait, run or can be redriven,
// and those of its runs. It reads each such call, since the store does not look into them.
func (q *Queue) AwaitedVersions(ctx context.Context, t store.Tenant, function string) ([]string, error) {
	awaited := map[string]bool{}
	ofRuns, err := q.opts.Store.RunVersions(ctx, t, function)
	if errors.Is(err, store.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, version := range ofRuns {
		awaited[version] = true
	}
	err = q.opts.Store.EachRequest(ctx, t, function, func(request []byte) {
		if e := decode[struct{ FunctionVersion string }](request); e != nil && e.FunctionVersion != "" {
			awaited[e.FunctionVersion] = true
		}
	})
	return slices.Sorted(maps.Keys(awaited)), err
}

func (q *Queue) listAwaitedVersions(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	names, err := q.AwaitedVersions(r.Context(), t, r.PathValue("name"))
	if err == nil {
		reply.JSON(w, http.StatusOK, append([]string{}, names...))
	}
	return err
}

// lacksVersion reports whether a call is for a version, or an alias, that does not exist.
func (s *tenantState) lacksVersion(e *Envelope) bool {
	if e.FunctionVersion == "" {
		return false
	}
	name := s.functions.Pick(lease.Key{Function: e.Function, Version: e.FunctionVersion}.Name())
	picked := lease.KeyOf("", name).Version
	v := s.functions.Version(s.functions.Functions.Get(e.Function), picked)
	if isAlias := picked != e.FunctionVersion; isAlias { // only a message's dead letter names one
		return v == nil
	}
	return v == nil || !e.wasAcceptedFor(v)
}

// wasAcceptedFor tells the call's version from a later one of the same name.
func (e *Envelope) wasAcceptedFor(v *v1.FunctionVersion) bool {
	if e.FunctionVersionUID != "" {
		return e.FunctionVersionUID == v.UID
	}
	return v.CreationTimestamp.Time.Before(e.EnqueueTime.Add(noticeTime)) // which allows for two machines' clocks
}

// withoutVersion returns a claimed call as a dead letter, since no other code may have it.
func withoutVersion(c store.Call, e *Envelope) store.Call {
	text := fmt.Appendf(nil, "the call was accepted for %s, which has been deleted; to have other code run it, send it again",
		e.FunctionVersion)
	c.Reply = encode(storedReply{Status: http.StatusNotFound, ContentType: "text/plain", Body: text})
	return unattempted(c, reasonVersionDeleted)
}
