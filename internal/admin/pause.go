package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// unlessPaused refuses to change a paused tenant, since its final export would lack the change.
func (o Options) unlessPaused(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("tenant")
		if o.Tenancy.Manager != nil && changesExport(r) && tenant.IsPaused(o.Tenancy.Manager().Namespace(name)) {
			const format = "tenant %q is paused, as for a move, so nothing of it can be changed; `tenon tenant resume -n %[1]s` ends that"
			reply.Problem(w, wire.Problemf(http.StatusConflict, format, name).WithCode(wire.CodePaused))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// changesExport reports whether a request may change what an export of its tenant has. A call is the router's to refuse.
// To cancel a release is allowed, since a pause waits for those in progress.
func changesExport(r *http.Request) bool {
	_, below, found := strings.Cut(r.Pattern, tenantPath+"/")
	resource, _, _ := strings.Cut(strings.TrimPrefix(below, "functions/{name}/"), "/")
	exempt := slices.Contains([]string{"call", "keys", "credentials", "token", "import"}, resource) || strings.HasSuffix(below, "/cancel")
	return found && changes(r) && !exempt
}

// awaitPause returns the tenant's ledger once nothing runs for it or, without paused, once every router has resumed it.
func (a api) awaitPause(ctx context.Context, name string, paused bool) (found wire.Tenant, err error) {
	goal, want := "resumed", wire.Pause("")
	if paused {
		goal, want = "paused", wire.Paused
	}
	reached := waitUntil(ctx, tenantWait, func() bool {
		found, err = a.Ledger.Tenant(ctx, name)
		return err == nil && found.Pause == want
	})
	if reached || err != nil {
		return found, err
	}
	return found, wire.Problemf(http.StatusGatewayTimeout,
		"tenant %q has yet to be %s; GET /api/tenants/%[1]s shows what it holds", name, goal)
}
