package async

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// The most that a function's spec can give a call's policy.
const (
	mostAttempts = 20
	longestAge   = 168 * time.Hour
)

// export writes a line of JSON for each call, without its caller's credentials.
func (q *Queue) export(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	return q.writeCalls(w, r, t, envelopeOf)
}

// exportWithCredentials is export for an export that has the tenant's secrets.
func (q *Queue) exportWithCredentials(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	return q.writeCalls(w, r, t, func(c store.Call) *wire.Envelope { return decode[wire.Envelope](c.Request) })
}

func (q *Queue) writeCalls(w http.ResponseWriter, r *http.Request, t store.Tenant, envelope func(store.Call) *wire.Envelope) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	lines := json.NewEncoder(w)
	return q.opts.Store.EachCall(r.Context(), t, func(c store.Call) error {
		return lines.Encode(wire.ExportedCall{CallResult: resultOf(c), Envelope: envelope(c)})
	})
}

// Restore returns an exported call as the store takes it, and whether the export has left out its caller's credentials.
// An export is anybody's to write, so the call gets no more than the tenant's own function could have given it.
func Restore(exported wire.ExportedCall) (c store.Call, lacksCredentials bool, err error) {
	id, ok := parseID(exported.ID)
	switch {
	case !ok:
		return c, false, fmt.Errorf("%.50q is no call's id", exported.ID)
	case len(validation.IsDNS1123Subdomain(exported.Function)) > 0:
		return c, false, fmt.Errorf("%.70q is no function's name", exported.Function)
	case !slices.Contains([]store.State{store.Queued, store.Running, store.Succeeded, store.Failed}, exported.State):
		return c, false, fmt.Errorf("%.20q is no state of a call", exported.State)
	case exported.EnqueuedAt.Unix() <= 0 || exported.State.Ended() && exported.EndedAt.Unix() <= 0:
		return c, false, errors.New("the call lacks one of its times")
	}
	c = store.Call{
		ID: id, Function: exported.Function, State: exported.State, Attempts: min(max(exported.Attempts, 0), mostAttempts),
		Reason:   fmt.Sprintf("%.500s", strings.ReplaceAll(exported.Reason, "\x00", "")),
		Accepted: exported.EnqueuedAt, Due: exported.EnqueuedAt,
	}
	switch {
	case c.State.Ended():
		c.Ended = exported.EndedAt
	case c.State == store.Running: // The attempt stays behind, so it does not count.
		c.State = store.Queued
		c.Attempts = max(c.Attempts-1, 0)
	case exported.NextAttemptAt.After(c.Due):
		c.Due = exported.NextAttemptAt
	}
	if r := exported.Reply; r != nil {
		body := append([]byte(r.Body), r.Binary...)
		c.Reply = encode(storedReply{Status: r.Status, ContentType: r.ContentType, Body: body, Truncated: r.Truncated}.excerpt())
	}
	if exported.Envelope == nil { // It has succeeded, or could not be read.
		return c, false, nil
	}
	e := decode[Envelope](encode(exported.Envelope))
	if e == nil || e.Function != c.Function || e.Path != "" && e.Path[0] != '/' {
		return c, false, errors.New("the call's envelope is not one that Tenon has written")
	}
	e.Depth = max(e.Depth, 0)
	e.Policy.MaxAttempts = min(e.Policy.MaxAttempts, mostAttempts)
	e.Policy.MaxAge.Duration = min(e.Policy.MaxAge.Duration, longestAge)
	e.EnqueueTime = cmp.Or(e.EnqueueTime, c.Accepted)
	if latest := c.Accepted.Add(wire.LongestWait); e.NotBefore.After(latest) {
		e.NotBefore = latest
	}
	for _, name := range credentialHeaders() {
		if e.Headers.Get(name) == hidden {
			e.Headers.Del(name)
			lacksCredentials = true
		}
	}
	c.Request = encode(e)
	return c, lacksCredentials, nil
}
