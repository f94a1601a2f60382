package server

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// identify knows keys, and the platform's own tokens.
func (n *Node) identify(ctx context.Context, token string) (wire.Identity, error) {
	if key := n.Keys.Use(token); key != nil {
		return wire.Identity{Scope: key.Namespace, Role: key.Role, Key: key.Name, Valid: key.Valid}, nil
	}
	if key := n.Keys.UseAdmin(token); key != nil {
		return wire.Identity{Scope: sign.AllNamespaces, Role: key.Role, Key: key.Name, Valid: key.Valid}, nil
	}
	return n.opts.Tokens(ctx, token)
}

// isHome reports whether the admin keys in that very namespace work.
func (n *Node) isHome(namespace string, uid types.UID) bool {
	c := n.opts.Controller
	return c != nil && namespace == c.Namespace && n.manager.UID(namespace) == uid && n.noWalls() == nil
}

// tenancyAPI returns what the API's routes of tenants, keys and secrets work with.
func (n *Node) tenancyAPI(o ControllerOptions) admin.Tenancy {
	return admin.Tenancy{
		Manager: func() *tenant.Manager { return n.manager },
		Keys:    n.Keys, Home: o.Namespace, NoWalls: n.noWalls, Trusted: !n.opts.Walled(), Ungranted: o.Ungranted,
	}
}

// KeysOf returns a tenant's keys, without any of an earlier namespace of its name.
func (n *Node) KeysOf(namespace string) []*v1.TenantKey {
	if n.noWalls() != nil {
		return nil
	}
	uid := n.manager.UID(namespace)
	return slices.DeleteFunc(n.Keys.List(namespace), func(k *v1.TenantKey) bool {
		return k.Spec.NamespaceUID != uid || k.DeletionTimestamp != nil
	})
}

func (n *Node) keysChanged(namespace string) {
	if c := n.opts.Controller; c != nil && c.Access != nil {
		c.Access.Changed(namespace)
	}
}
