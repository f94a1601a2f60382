package server

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/erase"
	"github.com/tenon-faas/tenon/internal/store/sweep"
	"github.com/tenon-faas/tenon/internal/trigger"
)

// addErasure adds what removes a deleted namespace's data. A standalone server calls the
// Eraser itself, since it has a record of each deletion.
func (n *Node) addErasure(o ControllerOptions) {
	eraseFiles := func(ctx context.Context, namespace string, uid types.UID) error {
		err := n.eraseVolumes(ctx, namespace, uid)
		if o.EraseUnpacked != nil {
			err = errors.Join(err, o.EraseUnpacked(namespace, string(uid)))
		}
		return err
	}
	n.Eraser = &erase.Eraser{
		Tenants: lazyManager{n}, Logs: n.logs, Archives: n.collector, Store: n.Store, Meter: n.meter, Audit: n.Audit,
		Volumes: eraseFiles, UsageRetention: n.opts.Database.Retention.Usage,
	}
	if o.Storage == nil {
		n.erasures = erase.NewQueue(n.Eraser, n.opts.Log)
	}
}

// addSweeper adds what removes the store's expired rows.
func (n *Node) addSweeper(o ControllerOptions, triggers *trigger.Triggers) {
	if n.Store == nil {
		return
	}
	sweeper := &sweep.Sweeper{
		Store: n.Store, Retention: n.opts.Database.Retention, Tenants: lazyManager{n}, Client: n.opts.Client,
		DeletionsRecorded: o.Storage != nil,
	}
	n.every(sweeper.Interval(), func(ctx context.Context) {
		triggers.DropStaleCursors(ctx, n.Store)
		if err := sweeper.Sweep(ctx); err != nil && ctx.Err() == nil && n.Store.Up() { // an outage has been logged
			n.opts.Log.Warn("some expired rows are left for the next sweep", "error", err)
		}
	})
}
