package console

import (
	"context"

	"github.com/tenon-faas/tenon/internal/admin/history"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A limitRow is one of the table of limits, beside its use.
type limitRow struct {
	Name   string   `json:"name"`
	Limits string   `json:"limits"`
	Bytes  bool     `json:"bytes"`
	Limit  float64  `json:"limit"`          // 0 for none
	Used   *float64 `json:"used,omitempty"` // nil if Tenon does not measure it
}

func (c *Console) limits(ctx context.Context, t *tenant.Tenant, page *tenantPage) (rows []limitRow) {
	running := c.opts.Running(t.Name)
	used := map[string]float64{
		"max-instances": float64(len(running.Instances) - running.Asleep + running.Starting),
		"max-warm":      float64(running.Warm),
		"max-inflight":  float64(page.inflight),
		"rate-limit":    float64(c.last(1, t.Name, "").Calls) / history.Step.Seconds() / float64(max(page.routers, 1)),
	}
	if calls, err := c.opts.MonthCalls(ctx, t); err == nil {
		used["max-monthly-calls"] = float64(calls)
	}
	for limit, kind := range map[string]string{
		"max-objects": "objects", "max-archive-bytes": "archiveBytes", "max-backlog": "backlog", "max-queue-bytes": "queueBytes",
		"max-state-keys": "stateKeys", "max-state-bytes": "stateBytes", "max-log-bytes": "savedLogBytes", "max-runs": "runs",
	} {
		if n, counted := page.Stores[kind]; counted && page.Stores["uncounted"] == 0 {
			used[limit] = float64(n)
		}
	}
	limits := t.Info().InEffect()
	for _, s := range limits.Table() {
		row := limitRow{Name: s.Name, Limits: s.Subject(), Bytes: s.Type() == "size", Limit: float64(*s.Limit)}
		if n, measured := used[s.Name]; measured {
			row.Used = &n
		}
		rows = append(rows, row)
	}
	return rows
}
