package server

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/admin/logs"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// addLogs adds what keeps functions' output, and their failures.
func (n *Node) addLogs() {
	opts := logs.Options{
		Tenant: lazyManager{n}.Tenant, Database: n.Store, Retention: n.opts.Database.Retention.Logs,
		UID: func(namespace string) string { return string(n.manager.UID(namespace)) },
	}
	opts.Shared = n.opts.Store != nil && n.opts.Store.Shared
	if n.opts.Controller.AskRouters != nil {
		opts.Gather = n.gatherFromRouters
		n.every(logs.Interval, n.gatherFromRouters)
	}
	n.logs = logs.New(opts)
	n.connections.Log = n.logs.Writer
	n.subscribe("logs", n.logs)
	n.keepFlushing(logs.Interval, n.logs.Save)
	maps.Copy(n.api, n.logs.Routes())
}

// gatherFromRouters moves the failed calls and the connections that the routers have seen into the functions' logs.
func (n *Node) gatherFromRouters(ctx context.Context) {
	// A router that does not answer keeps its failures for the next time.
	answers, _ := n.askRouters(context.WithoutCancel(ctx), Question{Failures: true})
	for _, answer := range answers {
		n.recordConnections(answer.Connections)
		for _, batch := range answer.Failures {
			t := tenant.Find(n.manager, batch.Name, types.UID(batch.UID))
			if t == nil {
				continue
			}
			for _, failure := range batch.Failures {
				n.logs.Failed(t, failure)
			}
		}
	}
}
