package server

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// addOutbound adds what makes connections by name. The controller has the records, so a cluster's router keeps its events for that.
func (n *Node) addOutbound() {
	opts := outbound.Options{Key: n.opts.Key, Report: n.connections.Add}
	if n.opts.Controller == nil {
		opts.InRouter, opts.Inside, opts.Report = true, n.opts.Router.Inside, n.connectionEvents.Add
	}
	n.Outbound = outbound.New(opts)
	if opts.InRouter {
		n.holders = append(n.holders, n.Outbound.Holds)
	} else {
		n.holders = append(n.holders, n.connections.Holds)
	}
}

// recordConnections takes in what a router has kept.
func (n *Node) recordConnections(batches []outbound.Batch) {
	for _, batch := range batches {
		if t := tenant.Find(n.manager, batch.Name, types.UID(batch.UID)); t != nil {
			for _, event := range batch.Events {
				n.connections.Add(t, event)
			}
		}
	}
}

func (n *Node) outboundHosts(ctx context.Context, namespace string) []wire.OutboundHost {
	if n.opts.Controller.AskRouters != nil {
		n.gatherFromRouters(ctx)
	}
	return n.connections.Hosts(namespace)
}

// A Tunnel is a pod's request for a connection.
type Tunnel struct {
	Caller  invoke.Caller
	Address string
	Egress  string // narrows the tenant's rules, unless it is empty
	IsBuild bool
}

// ServeTunnel makes a connection as a pod's proxy, and returns when that has ended, or ctx has.
func (n *Node) ServeTunnel(ctx context.Context, w http.ResponseWriter, asked Tunnel) {
	t := lazyManager{n}.Tenant(asked.Caller.Namespace)
	if t == nil || !n.opts.Walled() {
		http.Error(w, "tenon: the namespace is not a tenant behind walls", http.StatusForbidden)
		return
	}
	release := n.Router.Hold(t.Name)
	if release == nil {
		t.Refused("connections")
		http.Error(w, "tenon: the tenant has its share of the router's connections; close some", http.StatusTooManyRequests)
		return
	}
	defer release()
	from := outbound.Source{Tenant: t, Instance: asked.Caller.Instance, IsBuild: asked.IsBuild}
	if !asked.IsBuild {
		from.Function = asked.Caller.Function
	}
	if asked.Egress != "" {
		rules, _ := egress.Parse(asked.Egress) // after an error they allow nothing
		from.Narrowed = &rules
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.Context(), cancel)()
	n.Outbound.ServeTunnel(ctx, w, from, asked.Address)
}
