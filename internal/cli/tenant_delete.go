package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/spec"
	"github.com/tenon-faas/tenon/internal/cli/suggest"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) findNamespace(ctx context.Context) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{}
	err := a.server.Get(ctx, client.ObjectKey{Name: a.namespace}, ns)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w%s", err, suggest.Hint(a.namespace, a.names(ctx, &corev1.NamespaceList{})))
	}
	return ns, err
}

func (a *app) deleteTenantCommand() *cobra.Command {
	cmd := command("delete", "Delete a tenant's namespace, and erase all that is stored for it", "tenon tenant delete -n shop --wait")
	yes := option(cmd, "yes|y", false, "do not ask")
	wait := option(cmd, "wait", false, "return once nothing is held or stored for it")
	timeout := option(cmd, "timeout", 10*time.Minute, "how long to wait, for its calls to end and then for the erasure")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if a.namespaceFlag == "" {
			return errors.New("name the tenant with -n")
		}
		var err error
		if a.server.Direct {
			err = a.deleteTenantByAPI(ctx, *yes, cmd.InOrStdin())
		} else {
			err = a.deleteNamespace(ctx, *yes, cmd.InOrStdin(), *timeout)
		}
		if err != nil {
			return err
		} else if !*wait {
			a.printf("tenant %q is being erased; `tenon tenant status -n %[1]s` shows what is left", a.namespace)
			return nil
		}
		if err := a.await(ctx, *timeout, a.remains); err != nil {
			return err
		}
		a.printf("tenant %q deleted", a.namespace)
		return nil
	})
	return cmd
}

// deleteNamespace does nothing if an earlier run has deleted it, and did not wait for the erasure.
func (a *app) deleteNamespace(ctx context.Context, yes bool, in io.Reader, timeout time.Duration) error {
	ns, err := a.findNamespace(ctx)
	if err == nil && ns.DeletionTimestamp == nil {
		return a.deleteTenant(ctx, ns, yes, in, timeout)
	}
	if left, _ := a.remains(ctx); apierrors.IsNotFound(err) && left != "" {
		return nil
	}
	return err
}

func (a *app) deleteTenant(ctx context.Context, ns *corev1.Namespace, yes bool, in io.Reader, timeout time.Duration) error {
	// Nothing is stopped for a namespace that cannot be deleted.
	if _, err := a.server.Endpoints(ctx); err != nil {
		return err
	} else if ns.Name == a.server.Home {
		return fmt.Errorf("the namespace %s is Tenon's own", ns.Name)
	} else if err := a.server.Delete(ctx, ns, client.DryRunAll); err != nil {
		return err
	}
	t, err := a.server.Tenant(ctx, ns.Name)
	if err != nil {
		return err
	}
	counts, err := spec.Count(ctx, a.server, ns.Name)
	if err != nil {
		return err
	}
	if err := a.confirmErasure(t, counts, yes, in); err != nil {
		return err
	}
	if err := a.disable(ctx, true); err != nil {
		return err
	}
	if err := a.awaitLeft(ctx, true, timeout); err != nil && ctx.Err() == nil {
		a.warnf("deleting it although it has not drained: %v", err)
	}
	return client.IgnoreNotFound(a.server.Delete(ctx, ns, client.Preconditions{UID: &ns.UID}))
}

// confirmErasure says what will go, which is what counts has and what t stores, and asks unless yes is set.
func (a *app) confirmErasure(t wire.Tenant, counts map[string]int, yes bool, in io.Reader) error {
	for kind, what := range map[string]string{
		"keys": "keys", "archives": "archives", "backlog": "async calls not yet delivered",
		"deadLetters": "dead letters", "stateKeys": "keys of state", "events": "events", "volumes": "volumes",
		"runs": "runs of workflows that have not ended", "endedRuns": "runs that have ended",
	} {
		counts[what] = t.Stores[kind]
	}
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
	a.printf("This erases the namespace %q and all in it, for good:", a.namespace)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		a.printf("  %d %s", counts[what], what)
	}
	if !yes {
		fmt.Fprint(a.errOut, "Delete it? [y/N] ")
		answer, _ := bufio.NewReader(io.LimitReader(in, 1<<10)).ReadString('\n') // no answer is a no
		if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return errors.New("nothing was deleted; answer y, or add --yes")
		}
	}
	return nil
}

// remains says what is still held or stored for the namespace, or returns "".
func (a *app) remains(ctx context.Context) (string, error) {
	t, err := a.server.Tenant(ctx, a.namespace)
	left := map[string]int{}
	maps.Copy(left, t.Holds)
	maps.Copy(left, t.Stores)
	maps.DeleteFunc(left, func(_ string, n int) bool { return n == 0 })
	if err != nil || len(left) == 0 && t.Phase == v1.PhaseNone {
		return "", err
	}
	return fmt.Sprintf("tenant %q to be erased: it still has %s", a.namespace, joinMap(left, "=")), nil
}
