package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/suggest"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/manage"
)

// noticeTime is ample for a server that runs to notice a change.
const noticeTime = 30 * time.Second

func (a *app) tenantCommand() *cobra.Command {
	return group("tenant", "Choose the namespaces that are served", a.enableCommand(),
		a.disableCommand(), a.statusCommand(), a.tenantListCommand(), a.outboundCommand(),
		a.pauseCommand(), a.resumeCommand(), a.exportCommand(), a.importCommand(), a.deleteTenantCommand())
}

func (a *app) enableCommand() *cobra.Command {
	cmd := command("enable", "Serve a namespace, creating it if need be", "tenon tenant enable -n shop --wait")
	hosts := option[[]string](cmd, "host", nil, "a host name to give it, beside those that it has; repeatable")
	wait := option(cmd, "wait", false, "return once it is served")
	timeout := option(cmd, "timeout", 6*time.Minute, "how long to wait")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if err := a.enable(ctx, *hosts); err != nil {
			return err
		}
		if *wait {
			if err := a.awaitActive(ctx, a.namespace, *timeout); err != nil {
				return err
			}
		}
		a.printf("tenant %q enabled", a.namespace)
		return nil
	})
	return cmd
}

// checkHosts returns the namespace's hosts with more added, unless another tenant has one of the new ones.
func (a *app) checkHosts(ctx context.Context, more []string) ([]string, error) {
	hosts, err := tenant.ParseHosts(strings.Join(more, ","))
	if err != nil || len(hosts) == 0 {
		return nil, err
	}
	endpoints, _ := a.server.Endpoints(ctx) // without them, the routers still keep such a host for its tenant
	for _, host := range hosts {
		if err := tenant.CheckHost(host, a.namespace, endpoints.TenantDomain); err != nil {
			return nil, err
		}
	}
	all, err := listOf[*corev1.Namespace](ctx, a.server, &corev1.NamespaceList{})
	var had []string
	for _, ns := range all {
		theirs, _ := tenant.ParseHosts(ns.Annotations[v1.AnnotationHosts]) // their record tells of a bad one
		if ns.Name == a.namespace {
			had = theirs
		} else if i := slices.IndexFunc(hosts, func(host string) bool { return slices.Contains(theirs, host) }); i >= 0 {
			return nil, fmt.Errorf("the namespace %s has the host %s; take it out of its annotation %s first",
				ns.Name, hosts[i], v1.AnnotationHosts)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(had, hosts...)))), err
}

// enable asks for the namespace to be served, and adds hosts to those that it has.
func (a *app) enable(ctx context.Context, hosts []string) error {
	if a.server.Direct {
		return a.enableByAPI(ctx, hosts)
	}
	all, err := a.checkHosts(ctx, hosts)
	if err != nil {
		return err
	}
	_, err = manage.Edit(ctx, a.server, a.namespace, func(ns *corev1.Namespace) error {
		if len(all) > 0 {
			metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationHosts, strings.Join(all, ","))
		}
		return manage.SetEnabled(ns, true)
	})
	return refusal(err)
}

func (a *app) awaitActive(ctx context.Context, namespace string, timeout time.Duration) error {
	return a.await(ctx, timeout, func(ctx context.Context) (string, error) {
		t, err := a.server.Tenant(ctx, namespace)
		if err != nil || t.Phase == v1.PhaseActive {
			return "", err
		}
		if err := refusedForWalls(t); err != nil {
			return "", err
		}
		return fmt.Sprintf("tenant %q to be served: %s", namespace, stateOf(t)), nil
	})
}

func (a *app) disableCommand() *cobra.Command {
	cmd := command("disable", "Stop serving a namespace; its objects stay", "tenon tenant disable -n shop --wait")
	purge := option(cmd, "purge", false, "stop it even if the server's --removal-strategy is track-only")
	wait := option(cmd, "wait", false, "return once nothing is held for it")
	timeout := option(cmd, "timeout", 6*time.Minute, "how long to wait")
	option(cmd, "force", false, "has no effect, since nothing of the user's is lost")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if a.namespaceFlag == "" {
			return errors.New("name the tenant with -n")
		}
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		before, _ := a.server.Tenant(asking, a.namespace) // a tenant can be disabled while Tenon is down
		for _, path := range before.Contested {
			a.warnf("on shared hosts, calls to %s now go to another tenant, also if this one returns", path)
		}
		if err := a.disable(ctx, *purge); err != nil {
			return err
		}
		if *wait {
			if err := a.awaitLeft(ctx, *purge, *timeout); err != nil {
				return err
			}
		}
		a.printf("tenant %q disabled", a.namespace)
		return nil
	})
	return cmd
}

func (a *app) disable(ctx context.Context, purge bool) error {
	if a.server.Direct {
		return a.disableByAPI(ctx, purge)
	}
	err := manage.Disable(ctx, a.server, a.namespace)
	if apierrors.IsNotFound(err) {
		a.warnf("there is no namespace %q%s", a.namespace, suggest.Hint(a.namespace, a.names(ctx, &corev1.NamespaceList{})))
	} else if err != nil {
		return err
	}
	if !purge {
		return nil
	}
	// A server that has yet to see the label go would make the record again. One
	// that is down, or does not answer, will see both changes together.
	_ = a.await(ctx, noticeTime, func(ctx context.Context) (string, error) {
		if t, err := a.server.Tenant(ctx, a.namespace); err != nil || t.Phase != v1.PhaseActive && t.Phase != v1.PhaseActivating {
			return "", err
		}
		return "the server to notice", nil
	})
	return manage.Purge(ctx, a.server, a.namespace)
}

func (a *app) awaitLeft(ctx context.Context, purge bool, timeout time.Duration) error {
	start := time.Now()
	return a.await(ctx, timeout, func(ctx context.Context) (string, error) {
		t, err := a.server.Tenant(ctx, a.namespace)
		maps.DeleteFunc(t.Holds, func(_ string, n int) bool { return n == 0 })
		switch {
		case err != nil, t.Phase == v1.PhaseNone && len(t.Holds) == 0:
			return "", err
		case t.Phase == v1.PhaseDetached && !purge:
			return "", fmt.Errorf("tenant %q is detached and keeps running, as the server's --removal-strategy is track-only; "+
				"add --purge to stop it", a.namespace)
		case t.Phase == v1.PhaseActive && time.Since(start) > noticeTime:
			return "", fmt.Errorf("namespace %q is still a tenant; does the server's --namespaces list it, "+
				"or has it been labelled again?", a.namespace)
		default:
			return fmt.Sprintf("tenant %q to leave: %s, and holds %s", a.namespace, stateOf(t), joinMap(t.Holds, "=")), nil
		}
	})
}
