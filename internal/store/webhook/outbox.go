package webhook

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// quotaUnique outlasts any month, so that a quota is reported once in each.
	quotaUnique = 32 * 24 * time.Hour
	// maxUnstored bounds the failures of tenants that wait for a store that is down.
	maxUnstored = 10_000
)

// An Outbox puts events into the store.
type Outbox struct {
	Store     *store.Store
	Tenants   tenant.Lookup
	Retention time.Duration

	mu       sync.Mutex         // guards the fields below
	failing  map[types.UID]bool // the tenants whose present failure has been noted
	unstored []failure
}

// A failure is a tenant.failed on its way to the store.
type failure struct {
	owner   store.Tenant
	webhook store.Webhook
}

// newWebhook returns the webhook of an event. Events of one tenant and type that have the same subject have the same ID.
func (o *Outbox) newWebhook(t store.Tenant, eventType, subject string, data any) store.Webhook {
	event := wire.Webhook[any]{Type: eventType, Timestamp: time.Now().UTC(), Tenant: t.Name, TenantUID: t.UID, Data: data}
	payload, _ := json.Marshal(event) // the data are plain structs
	sum := sha256.Sum256([]byte(t.UID + " " + eventType + " " + subject))
	return store.Webhook{ID: fmt.Sprintf("msg_%x", sum[:16]), Payload: payload, Lifetime: o.Retention}
}

// add stores a webhook, unless its tenant has been deleted.
func (o *Outbox) add(ctx context.Context, t store.Tenant, w store.Webhook) error {
	if !tenant.Present(o.Tenants, t.Name, types.UID(t.UID)) {
		return nil
	}
	return o.Store.AddWebhook(ctx, t, w)
}

// ReleaseEnded queues release.ended. It may be repeated, and the receiver then sees one ID.
func (o *Outbox) ReleaseEnded(ctx context.Context, t *tenant.Tenant, r wire.Release) error {
	data := wire.ReleaseEnded{ID: r.ID, Function: r.Function, State: r.State, Rollback: r.Rollback, Version: r.Version, URL: r.URL}
	owner := store.Of(t)
	return o.add(ctx, owner, o.newWebhook(owner, wire.EventReleaseEnded, r.Function+" "+r.ID, data))
}

// QuotaMet queues quota.met, once for each tenant, limit and month, however many processes call it.
func (o *Outbox) QuotaMet(ctx context.Context, t *tenant.Tenant, limit int64, month time.Time) error {
	data := wire.QuotaMet{Quota: "max-monthly-calls", Limit: limit, Month: month.UTC().Format("2006-01")}
	owner := store.Of(t)
	w := o.newWebhook(owner, wire.EventQuotaMet, fmt.Sprintln(data.Quota, data.Limit, data.Month), data)
	w.Unique = quotaUnique
	return o.add(ctx, owner, w)
}

// CallDead returns a call.dead, for the store to commit with its dead letter. A call that is redriven may die again, as a new event.
func (o *Outbox) CallDead(t store.Tenant, data wire.CallDead) store.Webhook {
	return o.newWebhook(t, wire.EventCallDead, rand.Text(), data)
}

// RunFailed returns a run.failed, for the store to commit with the run. A run that is retried may fail again, as a new event.
func (o *Outbox) RunFailed(t store.Tenant, r store.Run) store.Webhook {
	return o.newWebhook(t, wire.EventRunFailed, rand.Text(), wire.RunFailure{ID: r.ID, Workflow: r.Function, Version: r.Version})
}

// Observe notes a tenant.failed at a tenant's first failed attempt, for Flush to store. It does not block.
// A crash before that loses no lasting failure, since the next process meets it again.
func (o *Outbox) Observe(t *tenant.Tenant, phase v1.Phase, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case phase == v1.PhaseActive || phase == v1.PhaseDetached || phase == v1.PhaseNone:
		delete(o.failing, t.UID)
	case phase == v1.PhaseFailed && !o.failing[t.UID] && len(o.unstored) < maxUnstored:
		if o.failing == nil {
			o.failing = map[types.UID]bool{}
		}
		o.failing[t.UID] = true
		owner := store.Of(t)
		data := wire.TenantFailed{Cause: fmt.Sprintf("%.1000v", cause)}
		o.unstored = append(o.unstored, failure{owner, o.newWebhook(owner, wire.EventTenantFailed, rand.Text(), data)})
	}
}

// Flush stores what Observe has noted. After an error, that is still to be stored.
func (o *Outbox) Flush(ctx context.Context) error {
	o.mu.Lock()
	failures := o.unstored
	o.unstored = nil
	o.mu.Unlock()
	for i, f := range failures {
		if err := o.add(ctx, f.owner, f.webhook); err != nil {
			o.mu.Lock()
			o.unstored = append(o.unstored, failures[i:]...)
			o.mu.Unlock()
			return err
		}
	}
	return nil
}
