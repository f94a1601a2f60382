package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/spec"
)

func (a *app) describeCommand() *cobra.Command {
	k := a.functions()
	return k.withOne(command("describe", "Show a function, its routes, and what keeps it from answering", k.example("describe")), a.describe)
}

func (a *app) describe(ctx context.Context, fn *v1.Function) error {
	routes, err := a.routesTo(ctx, fn)
	if err != nil {
		return err
	}
	a.table("", [][]any{
		{"Name:", fn.Name}, {"Namespace:", fn.Namespace}, {"Environment:", fn.Spec.Environment.Name}, {"Executor:", fn.Executor()},
		{"Package:", fn.Spec.Package.PackageRef.Name}, {"Entry point:", fn.Spec.Package.FunctionName},
		{"Created:", age(fn.CreationTimestamp) + " ago"}, {"Labels:", joinMap(fn.Labels, "=")},
	})
	a.printConditions(fn.Status.Conditions)

	problems := a.problems(ctx, fn)
	var rows [][]any
	for _, t := range routes {
		rows = append(rows, []any{t.Name, strings.Join(methods(t), ","), a.routeURL(ctx, t), ready(t.Status.Conditions)})
		if err := a.routes().problem(t); err != nil {
			problems = append(problems, err)
		}
	}
	a.section("ROUTE METHOD URL READY", rows)
	if len(problems) > 0 {
		a.printf("\nPROBLEMS\n%v", errors.Join(problems...))
	}
	return nil
}

func (a *app) routesTo(ctx context.Context, fn *v1.Function) ([]*v1.HTTPTrigger, error) {
	return a.routes().where(ctx, func(t *v1.HTTPTrigger) bool {
		return slices.Contains(spec.FunctionNames(t.Spec.FunctionReference), fn.Name)
	})
}

// problems returns what is known to keep a function from answering, root causes first.
func (a *app) problems(ctx context.Context, fn *v1.Function) []error {
	if err := a.notTenant(ctx, fn.Namespace); err != nil {
		return []error{err} // any condition is from an earlier stay
	}
	var problems []error
	if t, err := a.server.Tenant(ctx, fn.Namespace); err == nil && t.Phase == v1.PhaseFailed {
		problems = append(problems, fmt.Errorf("tenant %q is not served: %s", fn.Namespace, state(t)))
	}
	if fn.Executor() != v1.ExecutorContainer {
		env, err := a.environments().find(ctx, fn.Spec.Environment.Name)
		problems = append(problems, err, a.environments().problem(env))
		if pkg, err := a.packages().find(ctx, fn.Spec.Package.PackageRef.Name); pkg.Status.BuildStatus == v1.BuildFailed {
			problems = append(problems, a.buildFailure(pkg))
		} else {
			problems = append(problems, err, a.packages().problem(pkg))
		}
	}
	if now, err := a.functions().find(ctx, fn.Name); err == nil {
		problems = append(problems, a.functions().problem(now))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// settle waits until the server has caught up with a function and its code, so
// that a call right after a change reaches what was changed.
func (a *app) settle(ctx context.Context, fn *v1.Function) error {
	if err := a.notTenant(ctx, fn.Namespace); err != nil {
		return err
	}
	if name := fn.Spec.Package.PackageRef.Name; name != "" {
		pkg, err := a.packages().find(ctx, name)
		if err != nil {
			return err
		}
		if err := a.awaitBuild(ctx, client.ObjectKeyFromObject(pkg)); err != nil {
			// An earlier build goes on serving, and is then worth calling.
			if pkg.Runnable().Empty() || ctx.Err() != nil {
				return err
			}
			a.warnf("%v\nCalling the last build that succeeded.", err)
		}
	}
	_, err := a.functions().awaitStatus(ctx, client.ObjectKeyFromObject(fn))
	if _, slow := errors.AsType[*timeoutError](err); slow {
		return nil // routers serve without the controller that writes statuses
	}
	return err
}

// awaitStatus returns an object once its status is about its present spec.
func (k kind[T]) awaitStatus(ctx context.Context, key client.ObjectKey) (T, error) {
	var obj T
	err := k.await(ctx, noticeTime, func(ctx context.Context) (string, error) {
		obj = k.blank()
		if err := k.server.Get(ctx, key, obj); err != nil || k.current(obj, v1.ConditionReady) != nil {
			return "", err
		}
		return fmt.Sprintf("the server to take up %s %q", k.noun, key.Name), nil
	})
	return obj, err
}
