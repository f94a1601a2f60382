package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) functions() kind[*v1.Function] {
	return kind[*v1.Function]{
		app: a, command: "fn", noun: "function", confirms: "function", sample: "hello",
		emptyList:  &v1.FunctionList{},
		conditions: func(fn *v1.Function) []metav1.Condition { return fn.Status.Conditions },
		columns:    "NAME ENV EXECUTORTYPE MINSCALE MAXSCALE MINCPU MAXCPU MINMEMORY MAXMEMORY SECRETS CONFIGMAPS READY NAMESPACE",
		row: func(fn *v1.Function) []any {
			s, scale := fn.Spec, fn.Spec.InvokeStrategy.ExecutionStrategy
			return slices.Concat([]any{
				fn.Name, s.Environment.Name, fn.Executor(), scale.MinScale, scale.MaxScale,
			}, resourceCells(s.Resources),
				[]any{dataNames(s.Secrets), dataNames(s.ConfigMaps), ready(fn.Status.Conditions), fn.Namespace})
		},
	}
}

func dataNames(refs []v1.DataReference) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.Name
	}
	return strings.Join(names, ",")
}

func (a *app) functionCommand() *cobra.Command {
	k := a.functions()
	flatRow := func(fn wire.Function) []any { return []any{fn.Name, fn.Environment, fn.Version, fn.Ready, fn.URL} }
	return group("function|fn", "Manage and call functions",
		k.create(command("create", "Create a function", `tenon fn create --name hello --env node --code hello.js --url /hello
tenon fn create --name shop --env python --src "shop/*" --entrypoint app.main`), a.functionForm),
		k.update(command("update", "Change a function or its code", k.example("update")+" --code hello.js"), a.functionForm),
		k.create(command("run-container|runc", "Create a function from an image that serves HTTP",
			"tenon fn run-container --name web --image nginx --port 80"), a.containerForm),
		k.update(command("update-container|updatec", "Change a function that is an image",
			"tenon fn update-container --name web --image nginx:alpine"), a.containerForm),
		a.testCommand(),
		a.execCommand(),
		a.logsCommand(),
		whenNoObjects(a.describeCommand(), a.describeByAPI),
		a.withVersion(command("get", "Print a function's code", k.example("get")), a.printCode),
		k.inspect(command("getmeta", "Show a function's labels and annotations", k.example("getmeta")), func(fn *v1.Function) {
			a.printf("Name: %s\nEnvironment: %s", fn.Name, fn.Spec.Environment.Name)
			a.printMap("Labels", fn.Labels)
			a.printMap("Annotations", fn.Annotations)
		}),
		a.podsCommand(),
		a.resultCommand(), a.cancelCallCommand(), a.deadLetterCommand(), a.stateCommand(), a.toolsCommand(),
		a.publishCommand(), whenNoObjects(a.versionsCommand(), a.showVersionsByAPI), a.rollbackCommand(), a.collectVersionsCommand(),
		a.whenDirect(k.list(nil), showByAPI(a, "/functions", "NAME ENV VERSION READY URL", flatRow)),
		k.wait(),
		a.deleteFunctionCommand(),
		unsupported("run-local|runl", "`tenon serve` runs functions on this machine, and `tenon deploy --watch` follows your edits"),
	)
}

func (a *app) printCode(ctx context.Context, fn *v1.Function) error {
	if fn.Executor() == v1.ExecutorContainer {
		return fmt.Errorf("function %q is an image, and has no code of its own", fn.Name)
	}
	pkg, err := a.packageOf(ctx, fn)
	if err != nil {
		return err
	}
	if pkg.Runnable().Empty() {
		return fmt.Errorf("package %[1]q has not been built; `tenon pkg getsrc --name %[1]s` gives its source", pkg.Name)
	}
	return a.copyArchive(ctx, pkg.Runnable(), a.out)
}

func (a *app) printMap(title string, m map[string]string) {
	if len(m) > 0 {
		a.printf("%s:", title)
	}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		a.printf("  %s=%s", key, m[key])
	}
}

// packageOf returns the package that has a function's code. After a release, that package may belong to a version.
func (a *app) packageOf(ctx context.Context, fn *v1.Function) (*v1.Package, error) {
	own, err := a.packages().find(ctx, fn.Spec.Package.PackageRef.Name)
	var pinned v1.FunctionVersion
	if pin := catalog.Pin(fn); pin != "" && a.server.Get(ctx, client.ObjectKey{Namespace: fn.Namespace, Name: pin}, &pinned) == nil {
		if name := catalog.PackageOf(fn, &pinned, own); name != own.Name {
			return a.packages().find(ctx, name)
		}
	}
	return own, err
}
