package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin/logs"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// askTimeout bounds the wait for the routers' answers.
	askTimeout = 5 * time.Second
	// countTimeout bounds the wait for a store that may be down.
	countTimeout = 2 * time.Second
)

// A Question is what the controller asks each router.
type Question struct {
	Namespace string `json:"namespace"` // with Stats, "" means all
	// Expect names an object of each of some kinds, and asks which of those have yet to be seen.
	Expect map[string]string `json:"expect,omitempty"`
	// With none of these, it asks for Phase, Paused and Holds.
	Stats    bool `json:"stats"`
	Failures bool `json:"failures,omitempty"` // since it last asked
	Flush    bool `json:"flush,omitempty"`    // only that usage be written
}

// An Answer is what one router says.
type Answer struct {
	Phase    v1.Phase        `json:"phase,omitempty"`
	Paused   bool            `json:"paused,omitempty"`
	Unseen   []string        `json:"unseen,omitempty"`
	Holds    map[string]int  `json:"holds,omitempty"`
	Stats    []usage.Stats   `json:"stats,omitempty"`
	Failures []logs.Failures `json:"failures,omitempty"`
	// Connections come with the Failures.
	Connections []outbound.Batch `json:"connections,omitempty"`
}

// Answer answers for this node.
func (n *Node) Answer(ctx context.Context, q Question) (Answer, error) {
	switch {
	case q.Stats:
		return Answer{Stats: n.Router.Stats(q.Namespace)}, nil
	case q.Failures:
		return Answer{Failures: n.failures.Take(), Connections: n.connectionEvents.Take()}, nil
	case q.Flush:
		return Answer{}, n.meter.Flush(ctx)
	case len(q.Expect) > 0:
		unseen, err := n.unseen(ctx, q.Namespace, q.Expect)
		return Answer{Unseen: unseen}, err
	}
	// The pause is read first, so that whatever has begun before it is in the counts.
	a := Answer{Phase: n.manager.Status(q.Namespace).Phase, Paused: n.manager.Paused(q.Namespace)}
	a.Holds = n.manager.Holds(q.Namespace)
	for _, holds := range n.holders {
		addCounts(a.Holds, holds(q.Namespace))
	}
	return a, nil
}

// routerStats returns each router's counts for a tenant, or with "" for all, by
// holder ID. With an error, some routers' are missing.
func (n *Node) routerStats(ctx context.Context, namespace string) (map[string][]usage.Stats, error) {
	if n.Router != nil {
		return map[string][]usage.Stats{n.opts.Router.Holder.ID: n.Router.Stats(namespace)}, nil
	}
	answers, err := n.askRouters(ctx, Question{Namespace: namespace, Stats: true})
	stats := map[string][]usage.Stats{}
	for id, a := range answers {
		stats[id] = a.Stats
	}
	return stats, err
}

// askRouters asks the routers of other nodes.
func (n *Node) askRouters(ctx context.Context, q Question) (map[string]Answer, error) {
	if n.opts.Controller.AskRouters == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return n.opts.Controller.AskRouters(ctx, q)
}

// ledger is the admin.Ledger of the controller and all routers together.
type ledger struct{ *Node }

func (l ledger) Tenant(ctx context.Context, namespace string) (wire.Tenant, error) {
	t := l.manager.Status(namespace).OnWire()
	q := Question{Namespace: namespace}
	own, err := l.Answer(ctx, q)
	if err != nil {
		return t, err
	}
	t.Holds = own.Holds
	t.Stores = l.stores(ctx, namespace)
	t.Contested = l.routes.Contested(namespace)
	for _, failure := range l.Certificates.Failures(ctx, namespace) {
		t.CertificateProblems = append(t.CertificateProblems, failure.String())
	}
	answers, err := l.askRouters(ctx, q)
	if err != nil {
		return t, fmt.Errorf("cannot count what the routers hold: %w", err)
	}
	t.Pause = pauseOf(own, answers)
	if t.Pause == wire.Paused && l.opts.HasPredecessor != nil && l.opts.HasPredecessor() {
		t.Pause = wire.Pausing // one of its calls may yet write
	}
	// A tenant has not joined, or left, until it has in every router.
	for _, a := range answers {
		addCounts(t.Holds, a.Holds)
		switch served := a.Phase == v1.PhaseActive || a.Phase == v1.PhaseDetached; {
		case t.Phase == v1.PhaseActive && !served:
			t.Phase = v1.PhaseActivating
		case t.Phase == v1.PhaseNone && a.Phase != v1.PhaseNone:
			t.Phase = v1.PhaseDraining
		}
	}
	return t, nil
}

// stores counts what is stored for a namespace, tenant or not. What cannot be counted
// is marked as "uncounted", so that the ledger neither fails nor seems to be empty.
func (l ledger) stores(ctx context.Context, namespace string) map[string]int {
	uid := l.manager.UID(namespace)
	stores := map[string]int{"namespaces": 0, "keys": len(l.Keys.List(namespace))}
	if uid != "" {
		stores["namespaces"] = 1
	}
	archives, archiveBytes, err := l.Archives.Stores(ctx, namespace)
	stores["archives"] = archives
	stores["archiveBytes"] = int(archiveBytes)
	if err != nil {
		stores["uncounted"]++
	}
	counting, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	rows, err := l.Store.Stores(counting, namespace, string(uid))
	addCounts(stores, rows)
	if err != nil && !errors.Is(err, store.ErrNone) {
		stores["uncounted"]++
	}
	counting, cancel = context.WithTimeout(ctx, countTimeout)
	defer cancel()
	volumes, volumeBytes, err := l.countVolumes(counting, namespace, uid)
	stores["volumes"] = volumes
	stores["volumeBytes"] = int(volumeBytes)
	if err != nil {
		stores["uncounted"]++
	}
	if storage := l.opts.Controller.Storage; storage != nil {
		addCounts(stores, storage.Stores(namespace, uid))
	}
	return stores
}

func addCounts(sum, more map[string]int) {
	for kind, n := range more {
		sum[kind] += n
	}
}
