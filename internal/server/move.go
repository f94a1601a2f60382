package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/admin/export"
	"github.com/tenon-faas/tenon/internal/admin/importer"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/base/watch"
	"github.com/tenon-faas/tenon/internal/code/project"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/view"
	"github.com/tenon-faas/tenon/internal/trigger/async"
	"github.com/tenon-faas/tenon/internal/trigger/workflow"
	"github.com/tenon-faas/tenon/internal/wire"
)

// seeTimeout is ample for every router to see an object.
const seeTimeout = time.Minute

func (n *Node) exportParts() export.Parts {
	return export.Parts{
		Store: n.Store, Volumes: n.Volumes, Keys: n.KeysOf,
		IsAdmin: func(r *http.Request) bool { return admin.IdentityOf(r).Scope == sign.AllNamespaces },
		Credentials: func(namespace string) []string {
			return tenant.NameCredentials(cmp.Or(n.manager.Namespace(namespace), &corev1.Namespace{}).Annotations)
		},
		Describe: func(ctx context.Context, namespace string) wire.Tenant {
			t, _ := ledger{n}.Tenant(ctx, namespace) // With a router that does not answer, it is not known to be paused.
			t.TenantSettings = n.manager.Settings(n.manager.Namespace(namespace))
			return t
		},
	}
}

func (n *Node) newImporter(o ControllerOptions) *importer.Importer {
	return &importer.Importer{Options: importer.Options{
		Client: n.opts.Client, Store: n.Store, Archives: n.Archives, Volumes: n.Volumes,
		NewSpool: func() (importer.Spool, error) { return n.Archives.NewLargeSpool() },
		Limits:   n.opts.Limits, CountsObjects: o.Storage != nil,
		RestoreCall: async.Restore, RestoreRun: workflow.Restore, UseOwnImages: n.useOwnImages, AwaitSeen: n.awaitSeen,
	}}
}

// useOwnImages knows the environment that a deploy has made by its name, and by those of its images.
func (n *Node) useOwnImages(ctx context.Context, env *v1.Environment) error {
	language, ok := project.LanguageNamed(env.Name)
	if !ok || language.Image == "" || !strings.Contains(env.Spec.Runtime.Image, "/"+language.Image) {
		return nil
	}
	runtime, builder, err := n.images(ctx, env.Name)
	if err != nil {
		return err
	}
	env.Spec.Runtime.Image = runtime
	if strings.Contains(env.Spec.Builder.Image, "/"+language.Builder) {
		env.Spec.Builder.Image = builder
	}
	return nil
}

// awaitSeen returns once this node and every router have the object that is named for each kind. Watches keep the order of writes.
func (n *Node) awaitSeen(ctx context.Context, namespace string, names map[string]string) error {
	if len(names) == 0 {
		return nil
	}
	q := Question{Namespace: namespace, Expect: names}
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, seeTimeout, true, func(ctx context.Context) (bool, error) {
		own, ownErr := n.Answer(ctx, q)
		answers, err := n.askRouters(ctx, q)
		seen := ownErr == nil && err == nil && len(own.Unseen) == 0
		for _, answer := range answers {
			seen = seen && len(answer.Unseen) == 0
		}
		return seen, nil
	})
	if err != nil {
		return fmt.Errorf("a router has yet to see the new objects: %w", err)
	}
	return nil
}

// unseen returns the kinds of which this node has yet to see the object that is named.
// It looks only at kinds that decide where a call goes, or which versions are kept.
func (n *Node) unseen(ctx context.Context, namespace string, names map[string]string) (kinds []string, err error) {
	t := n.manager.Tenant(namespace)
	if t == nil {
		return nil, tenant.ErrEnded
	}
	viewers := map[string]func(context.Context, *view.Hub, *tenant.Tenant, string) (bool, error){
		"Function": sees[v1.Function], "FunctionVersion": sees[v1.FunctionVersion],
		"FunctionAlias": sees[v1.FunctionAlias], "HTTPTrigger": sees[v1.HTTPTrigger],
	}
	if n.opts.Controller != nil {
		viewers["Environment"] = sees[v1.Environment]
		viewers["Package"] = sees[v1.Package]
		viewers["TimeTrigger"] = sees[v1.TimeTrigger]
		viewers["KubernetesWatchTrigger"] = sees[v1.KubernetesWatchTrigger]
		viewers["MessageQueueTrigger"] = sees[v1.MessageQueueTrigger]
		viewers["CanaryConfig"] = sees[v1.CanaryConfig]
	}
	for kind, name := range names {
		if viewers[kind] == nil {
			continue
		}
		seen, err := viewers[kind](ctx, n.hub, t, name)
		if err != nil {
			return nil, err
		}
		if !seen {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

func sees[T any, P watch.Object[T]](ctx context.Context, hub *view.Hub, t *tenant.Tenant, name string) (bool, error) {
	objects, err := view.Open[T, P](ctx, hub, t)
	return err == nil && objects.Get(name) != nil, err
}
