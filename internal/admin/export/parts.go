package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/executor/volume"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

// The patterns of the routes that exist only for exports.
const (
	InventoryPattern = tenantRoutes + specfile.InventoryRoute
	PositionsPattern = tenantRoutes + specfile.PositionsRoute
	VolumePattern    = tenantRoutes + specfile.VolumesRoute + "{name}"
)

// Parts serves the parts of an export that no other route gives.
type Parts struct {
	Store   *store.Store
	Volumes volume.Keeper // nil if the backend has none
	// Describe returns a namespace's settings, and how far its pause has come.
	Describe func(ctx context.Context, namespace string) wire.Tenant
	// Credentials names a namespace's.
	Credentials func(namespace string) []string
	Keys        func(namespace string) []*v1.TenantKey
	// IsAdmin reports whether a request is from somebody who may list keys.
	IsAdmin func(*http.Request) bool
}

// Routes returns a part of the admin API, by ServeMux pattern.
func (p Parts) Routes() map[string]store.Handler {
	return map[string]store.Handler{InventoryPattern: p.inventory, PositionsPattern: p.positions, VolumePattern: p.volume}
}

func (p Parts) inventory(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	found := p.Describe(r.Context(), t.Name)
	inventory := wire.Inventory{
		Paused: found.Pause == wire.Paused,
		Setup:  wire.Setup{Limits: found.Limits, Hosts: found.Hosts, Egress: found.Egress, Credentials: p.Credentials(t.Name)},
	}
	for _, key := range p.Keys(t.Name) {
		name := ""
		if p.IsAdmin(r) {
			name = key.Name
		}
		inventory.Setup.Keys = append(inventory.Setup.Keys, strings.TrimSpace(fmt.Sprintf("%s (%s)", name, key.Spec.Role)))
	}
	slices.Sort(inventory.Setup.Keys)
	var volumes []volume.Info
	var err error
	if p.Volumes != nil {
		volumes, err = p.Volumes.List(r.Context(), volume.Owner{Name: t.Name, UID: t.UID})
	}
	inventory.VolumesHidden = condition.IsProblem(err)
	if err != nil && !inventory.VolumesHidden {
		return err
	}
	for _, v := range volumes {
		inventory.Volumes = append(inventory.Volumes, v.Name)
	}
	reply.JSON(w, http.StatusOK, inventory)
	return nil
}

func (p Parts) positions(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	lines := json.NewEncoder(w)
	err := p.Store.EachUsedVersions(r.Context(), t, func(u store.UsedVersions) error {
		return lines.Encode(wire.Position{Keyspace: u.Keyspace, Retired: u.Highest})
	})
	if err != nil {
		return err
	}
	return p.Store.EachPosition(r.Context(), t, func(at store.Position) error {
		return lines.Encode(wire.Position{Topic: at.Topic, Trigger: at.Reader, Passed: at.Passed, Head: at.Head})
	})
}

func (p Parts) volume(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	ref := volume.Ref{Owner: volume.Owner{Name: t.Name, UID: t.UID}, Name: r.PathValue("name")}
	missing := wire.Problemf(http.StatusNotFound, "%s has no volume %.70q; `tenon volume list` shows those that it has", t.Name, ref.Name)
	if p.Volumes == nil || len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return missing
	}
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Trailer", wire.TrailerMissing)
	result, err := p.Volumes.Do(r.Context(), ref, volume.Operation{Action: volume.Export}, nil, w)
	if errors.Is(err, volume.ErrNotFound) {
		return missing
	}
	if result.TooDeep {
		w.Header().Set(wire.TrailerMissing, "its directories that are nested too deeply")
	}
	return err
}
